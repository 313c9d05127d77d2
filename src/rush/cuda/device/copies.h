#pragma once

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

inline constexpr int kTileSize = 32;
inline constexpr int kTileRowsAtOnce = 8;

/// Matrices whose rows are packed in the target, and whose columns are packed in the source. Strides count elements.
struct TransposeArguments {
  void* target;
  const void* source;
  int64_t rows;
  int64_t columns;
  int64_t target_row_stride;
  int64_t source_column_stride;
  Divisor tiles_across;
  Divisor tiles_down;
  int64_t tile_count;
  Indexer<2> matrices;
};

}  // namespace rush::cuda
