#pragma once

#include "rush/cuda/device/masking.h"

namespace rush::cuda {

__global__ void compact_mask(const __grid_constant__ MaskArguments arguments) {
  for (int64_t stretch = grid_index() / kWarpSize; stretch * kMaskStretch < arguments.count;
       stretch += grid_size() / kWarpSize) {
    const bool counts = arguments.positions == nullptr;
    const int64_t begin = stretch * kMaskStretch;
    int64_t found = counts || stretch == 0 ? 0 : arguments.stretch_ends[stretch - 1];
    // All the loads come first, since each ballot would wait for its own.
    uint32_t own = 0;
#pragma unroll 8
    for (int step = 0; step < kMaskStretch / kWarpSize; ++step) {
      const int64_t position = begin + step * kWarpSize + lane_index();
      if (position < arguments.count && arguments.mask[position] != 0) own |= 1U << step;
    }
    if (counts) {
      found = warp_reduce(__popc(own), [](int a, int b) { return a + b; });
      if (lane_index() == 0) arguments.stretch_ends[stretch] = found;
      continue;
    }
    for (int64_t start = begin; found < arguments.stretch_ends[stretch]; start += kWarpSize, own >>= 1) {
      const uint32_t set = __ballot_sync(kWholeWarp, (own & 1U) != 0);
      if ((own & 1U) != 0) arguments.positions[found + __popc(set & ((1U << lane_index()) - 1))] = start + lane_index();
      found += __popc(set);
    }
  }
}

__global__ void unravel(const __grid_constant__ UnravelArguments arguments) {
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    int64_t position = arguments.positions[i];
    for (int64_t d = arguments.dims - 1; d >= 0; --d) {
      const int64_t outer = arguments.sizes[d].divide(position);
      arguments.coordinates[d * arguments.count + i] = position - outer * arguments.sizes[d].value;
      position = outer;
    }
  }
}

}  // namespace rush::cuda
