#pragma once

// The single-threaded, typed pieces that gemm() arranges. T below is the compute type: float for the half types.

#include <cstdint>

#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

inline constexpr int kTileRows = 6;
/// add_dot_products() takes columns in groups of this many, and sums any left over in another order.
inline constexpr int kDotColumns = 4;
inline constexpr int kMostSmallDepth = 32;

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t at_most(int64_t value, int64_t limit) { return value < limit ? value : limit; }

/// Memory that is needed next: `runs` runs of `run_bytes`, each `stride_bytes` after the last.
struct Upcoming {
  const char* data = nullptr;
  int64_t runs = 0;
  int64_t run_bytes = 0;
  int64_t stride_bytes = 0;
};

/// sums += a @ b, where a and sums hold T and have packed rows.
struct ThinProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  InputMatrix a;
  InputMatrix b;
  OutputMatrix sums;
};

struct GemmKernels {
  int64_t lanes;        // Of T in a vector.
  int64_t panel_width;  // The columns of a register tile.

  /// Copies a matrix as T into panels that are `width` wide, one after another. The width is a multiple of `lanes`,
  /// and each row ends with zeros up to such a multiple.
  void (*pack)(void* panels, int64_t width, const InputMatrix& source, int64_t rows, int64_t columns);

  /// One product, all in T. Its b came from pack(), with b.row_stride as the width. The rows of c are packed, and the
  /// addend's column stride is 0 or 1. Meanwhile, fetches `upcoming` into the cache.
  void (*multiply_packed)(const Gemm& product, const Upcoming& upcoming);

  /// For a b whose columns are packed.
  void (*add_dot_products)(const ThinProduct& product);
  /// For a b whose rows are packed. The rows of sums have room for whole vectors.
  void (*add_scaled_rows)(const ThinProduct& product);

  /// Stores the product's result, given a @ b in T as the total of `parts` batches of `sums`, whose rows are packed.
  void (*finish)(const Gemm& product, const InputMatrix& sums, int64_t parts);

  /// Some of the batches of a product with k <= kMostSmallDepth, with no set-up. Null for the half types.
  void (*multiply_small)(const Gemm& product, int64_t first_batch, int64_t end_batch);
};

RUSH_DECLARE_PER_ISA(const GemmKernels& gemm_kernels(DType dtype);)

}  // namespace rush::cpu
