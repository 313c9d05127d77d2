#pragma once

#include "rush/cuda/device/matmul.h"

namespace rush::cuda {

/// For what cuBLASLt does not take, which is chiefly integers. A block makes one square tile of the result.
template <class T>
__global__ void __launch_bounds__(kProductTile* kProductTile)
    plain_product(const __grid_constant__ PlainProductArguments arguments) {
  __shared__ T left[kProductTile][kProductTile];
  __shared__ T right[kProductTile][kProductTile];
  const int y = static_cast<int>(threadIdx.x) / kProductTile;
  const int x = static_cast<int>(threadIdx.x) % kProductTile;
  for (int64_t tile = blockIdx.x; tile < arguments.tiles; tile += gridDim.x) {
    const int64_t strip = arguments.column_tiles.divide(tile);
    const int64_t batch = arguments.row_tiles.divide(strip);
    const int64_t row = (strip - batch * arguments.row_tiles.value) * kProductTile + y;
    const int64_t column = (tile - strip * arguments.column_tiles.value) * kProductTile + x;
    const auto element = [&](const PlainProductArguments::Factor& factor, int64_t i, int64_t j) {
      return static_cast<const T*>(
          factor.data)[batch * factor.batch_stride + i * factor.row_stride + j * factor.column_stride];
    };
    T sum = 0;
    for (int64_t start = 0; start < arguments.k; start += kProductTile) {
      left[y][x] = row < arguments.m && start + x < arguments.k ? element(arguments.a, row, start + x) : T(0);
      right[y][x] = start + y < arguments.k && column < arguments.n ? element(arguments.b, start + y, column) : T(0);
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kProductTile; ++i) sum = sum + left[y][i] * right[i][x];
      __syncthreads();
    }
    if (row < arguments.m && column < arguments.n)
      static_cast<T*>(arguments.c)[(batch * arguments.m + row) * arguments.n + column] = sum;
  }
}

}  // namespace rush::cuda
