#pragma once

#include "rush/cuda/device/sampling.h"

namespace rush::cuda {

template <class T>
__global__ void check_weights(const __grid_constant__ WeightBounds bounds) {
  for (int64_t row = grid_index(); row < bounds.rows; row += grid_size()) {
    const auto largest = bounds.highest.load<T>(row);
    bounds.errors.check(bounds.lowest.load<T>(row) >= 0 && std::isfinite(largest),
                        "probability tensor contains either `inf`, `nan` or element < 0");
    bounds.errors.check(largest > 0, "invalid multinomial distribution (sum of probabilities <= 0)");
  }
}

}  // namespace rush::cuda
