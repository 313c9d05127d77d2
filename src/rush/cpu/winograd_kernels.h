#pragma once

// The single-threaded loops under winograd.cpp. Vectors run along the channels, of which there is a multiple of 16.

#include <cstdint>

#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// A transformed square has 4x4 components.
inline constexpr int kComponents = 16;

/// Small squares of channel vectors, whose cells are numbered in row-major order.
struct Squares {
  // Cell c of square s is at data + s * stride + cells[c],
  float* data = nullptr;
  const int64_t* cells = nullptr;
  int64_t stride = 0;
  // or, for the pixels of an image, at places[s * cells in a square + c] + offset.
  float* const* places = nullptr;
  int64_t offset = 0;
};

struct WinogradKernels {
  /// Adds an optional bias. The two that give final results return false if one is not finite.
  using Transform = bool (*)(const Squares& target, const Squares& source, int64_t squares, int64_t channels,
                             const float* bias);

  int64_t panel_width;
  Transform spread_filters;    // From 3x3 to components.
  Transform spread_inputs;     // From 4x4.
  Transform spread_gradients;  // From 2x2.
  Transform gather_outputs;    // From components to 2x2.
  Transform gather_filters;    // To 3x3.

  /// A batch of float32 products, where b is panels that follow one another, and the rows of c are packed.
  /// If the addend is set, it is c.
  void (*multiply_panels)(const Gemm& product);
};

RUSH_DECLARE_PER_ISA(const WinogradKernels& winograd_kernels();)

}  // namespace rush::cpu
