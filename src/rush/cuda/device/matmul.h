#pragma once

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

inline constexpr int kProductTile = 16;

/// c = a b, for batches of matrices with any strides. c is packed.
struct PlainProductArguments {
  struct Factor {
    const void* data;
    int64_t batch_stride;
    int64_t row_stride;
    int64_t column_stride;
  };

  Factor a;
  Factor b;
  void* c;
  int64_t m, n, k;
  int64_t tiles;
  Divisor row_tiles;
  Divisor column_tiles;
};

}  // namespace rush::cuda
