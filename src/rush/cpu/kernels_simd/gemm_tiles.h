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

inline constexpr int64_t kCacheLine = 64;

/// A tile's loop over the depth takes this many steps at a time,
inline constexpr int kUnrolledSteps = 4;
/// and fetches a cache line for every four that a panel has in them.
inline constexpr int kFetchesPerUnrolled =
    divide_up(int64_t{kUnrolledSteps} * kTileVectors * kVectorBytes, 4 * kCacheLine);

constexpr int64_t fetches_in_tile(int64_t depth) { return depth / kUnrolledSteps * kFetchesPerUnrolled; }

/// The next strip's height. The last two share their rows, as a tile of one or two rows leaves the multipliers idle.
constexpr int64_t strip_height(int64_t rows_left, int64_t most) {
  return rows_left <= most ? rows_left : rows_left < 2 * most ? (rows_left + 1) / 2 : most;
}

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
  RunTable runs = {};  // If it has starts, it replaces a.
  // While it works, the tile fetches into the second-level cache from here on, in steps of this many bytes.
  const char* fetch = nullptr;
  int64_t fetch_step = 0;
};

/// Covers any number of rows with tiles, downwards from `tile`.
template <class T>
void multiply_panel(Tile<T> tile, int64_t rows, int64_t vectors);

/// See GemmKernels. With kPairs, each float of a and b stands for a pair of bfloat16.
template <class T, bool kPairs = false>
void multiply_packed(const Gemm& product, const RunTable& runs, const Upcoming& upcoming);

}  // namespace rush::cpu::RUSH_ISA
