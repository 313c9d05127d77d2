#pragma once

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// A warp takes this many elements of a mask.
inline constexpr int64_t kMaskStretch = 1024;

struct MaskArguments {
  const uint8_t* mask;
  int64_t count;
  int64_t* stretch_ends;  // How many are set in each stretch; after a running sum, how many up to its end.
  int64_t* positions;     // Of those that are set; or null, to count them.
};

/// Turns row-major positions into coordinates.
struct UnravelArguments {
  static constexpr int kMostDims = 64;

  const int64_t* positions;
  int64_t* coordinates;  // [dims, count]
  int64_t count;
  int64_t dims;
  Divisor sizes[kMostDims];
};

}  // namespace rush::cuda
