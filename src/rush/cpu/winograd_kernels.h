#pragma once

// The single-threaded loops under winograd.cpp. Vectors run along the channels, of which there is a multiple of 16.

#include <cstdint>

#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// A transformed square has 4x4 components.
inline constexpr int kComponents = 16;

/// Small squares of channel vectors. Cell c of square s, in row-major order, is at data + start(s) + cells[c].
struct Squares {
  float* data;
  const int64_t* cells;
  int64_t stride;                   // From the start of one square to the next,
  const int64_t* starts = nullptr;  // unless the starts are listed.

  float* at(int64_t square) const { return data + (starts != nullptr ? starts[square] : square * stride); }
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

  /// A batch of float32 products, where n is at most panel_width and the rows of b and c are packed.
  /// If the addend is set, it is c.
  void (*multiply_panels)(const Gemm& product);
};

RUSH_DECLARE_PER_ISA(const WinogradKernels& winograd_kernels();)

}  // namespace rush::cpu
