#pragma once

// The register tiles under gemm(), for kernels that arrange their own blocks.

#include <cstdint>

#include "rush/cpu/gemm_kernels.h"
#include "rush/cpu/simd/vec.h"

/// An array lives in registers only if every loop over it is unrolled.
#define RUSH_UNROLLED_FOR _Pragma("GCC unroll 16") for

namespace rush::cpu::RUSH_ISA {

/// With kTileRows, as many sums as leave registers for a row of b and an element of a: 12 of 16, or 24 of 32.
#if RUSH_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int kTileVectors = 4;
#else
inline constexpr int kTileVectors = 2;
#endif

template <class T>
inline constexpr int64_t kPanelWidth = int64_t{kTileVectors} * Vec<T>::size;

/// c = activation(alpha * a @ b + beta * addend), where the rows of b and c are up to kTileVectors whole vectors.
template <class T>
struct Tile {
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const T* b;
  int64_t b_row_stride;
  T* c;
  int64_t c_row_stride;
  const T* addend = nullptr;
  int64_t addend_row_stride = 0;
  int64_t addend_column_stride = 1;  // Or 0.
  T alpha = 1;
  T beta = 1;
  Activation activation = Activation::None;
};

/// Covers any number of rows with tiles, downwards from `tile`.
template <class T>
void multiply_panel(Tile<T> tile, int64_t rows, int64_t vectors);

}  // namespace rush::cpu::RUSH_ISA
