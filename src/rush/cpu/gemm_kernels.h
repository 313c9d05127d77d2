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
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

/// The size of the fewest equal pieces that are multiples of `unit` and no larger than about `most`.
constexpr int64_t even_piece(int64_t total, int64_t most, int64_t unit) {
  return round_up(total <= most ? total : divide_up(total, divide_up(total, most)), unit);
}

/// Rows that a RowSource has located: run r of row i starts at starts[r * stride + i].
struct RunTable {
  const void* const* starts = nullptr;
  int64_t stride = 0;
  int64_t run_length = 0;
  int64_t skipped = 0;  // Of the first run.
};

/// Memory that is needed next: `runs` runs of `run_bytes`, each `stride_bytes` after the last.
struct Upcoming {
  const char* data = nullptr;
  int64_t runs = 0;
  int64_t run_bytes = 0;
  int64_t stride_bytes = 0;
};

/// Asks for all of it at once. A copy of many short runs would wait for a few lines at a time.
inline void fetch_now(Upcoming memory) {
  for (; memory.runs > 0; --memory.runs, memory.data += memory.stride_bytes) {
    for (int64_t offset = 0; offset < memory.run_bytes; offset += 64) __builtin_prefetch(memory.data + offset, 0, 2);
  }
}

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
  /// addend's column stride is 0 or 1. `runs` replace a if they have starts. Meanwhile, fetches `upcoming` into the
  /// cache.
  void (*multiply_packed)(const Gemm& product, const RunTable& runs, const Upcoming& upcoming);

  /// For a b whose columns are packed.
  void (*add_dot_products)(const ThinProduct& product);
  /// For a b whose rows are packed. The rows of sums have room for whole vectors.
  void (*add_scaled_rows)(const ThinProduct& product);

  /// Stores the product's result, given a @ b in T as the total of `parts` batches of `sums`, whose rows are packed.
  void (*finish)(const Gemm& product, const InputMatrix& sums, int64_t parts);

  /// Some of the batches of a product with k <= kMostSmallDepth, with no set-up and no wide result.
  void (*multiply_small)(const Gemm& product, int64_t first_batch, int64_t end_batch);
};

// Note [Pairs of bfloat16]
// AVX512-BF16 multiplies two neighbours along k and adds both to a float32 sum, in the time of one multiply-add. Such
// a pair takes the room of a float, so a product of pairs is laid out as a float32 product of half the depth. An odd
// depth ends with a zero. The instruction takes subnormal numbers as zero.
struct PairKernels {
  // As pack(), with the width in pairs. Those of a lie along its rows, and make one panel.
  decltype(GemmKernels::pack) pack_a;
  decltype(GemmKernels::pack) pack_b;
  decltype(GemmKernels::multiply_packed) multiply_packed;
};

RUSH_DECLARE_PER_ISA(const GemmKernels& gemm_kernels(DType dtype);
                     /// Null where the processor has nothing faster than float32.
                     const PairKernels* pair_kernels();)

}  // namespace rush::cpu
