#pragma once

#include "rush/cuda/device/copies.h"

namespace rush::cuda {

/// Goes through shared memory, so that both the reads and the writes of a warp are neighbours.
template <class T>
__global__ void __launch_bounds__(kTileSize* kTileRowsAtOnce) transpose(const __grid_constant__ TransposeArguments a) {
  __shared__ T tile[kTileSize][kTileSize + 1];  // The odd width spreads a column over the banks.
  const int lane = lane_index();
  for (int64_t index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
    const int64_t band = a.tiles_across.divide(index);
    const int64_t matrix = a.tiles_down.divide(band);
    const int64_t first_column = (index - band * a.tiles_across.value) * kTileSize;
    const int64_t first_row = (band - matrix * a.tiles_down.value) * kTileSize;
    const auto offsets = a.matrices.offsets(matrix);
    T* target = static_cast<T*>(a.target) + offsets[0] + first_row * a.target_row_stride + first_column;
    const T* source = static_cast<const T*>(a.source) + offsets[1] + first_column * a.source_column_stride + first_row;
#pragma unroll
    for (int step = 0; step < kTileSize; step += kTileRowsAtOnce) {
      const int column = warp_index() + step;
      if (first_column + column < a.columns && first_row + lane < a.rows) {
        tile[column][lane] = source[column * a.source_column_stride + lane];
      }
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kTileSize; step += kTileRowsAtOnce) {
      const int row = warp_index() + step;
      if (first_row + row < a.rows && first_column + lane < a.columns) {
        target[row * a.target_row_stride + lane] = tile[lane][row];
      }
    }
    __syncthreads();
  }
}

}  // namespace rush::cuda
