#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/errors.h"

namespace rush::cuda {

/// The least and the greatest weight of each row.
struct WeightBounds {
  FloatArray lowest;
  FloatArray highest;
  int64_t rows;
  ErrorSink errors;
};

}  // namespace rush::cuda
