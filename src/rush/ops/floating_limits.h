#pragma once

#include <limits>

#include "rush/core/dtype.h"

namespace rush {

struct FloatingLimits {
  int digits;
  double largest;
  double smallest_normal;
};

/// For float16, bfloat16, float32 and float64.
constexpr FloatingLimits floating_limits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {11, 65504, 0x1p-14};
    case DType::BFloat16: return {8, 0x1.fep127, 0x1p-126};
    case DType::Float32: return {24, std::numeric_limits<float>::max(), 0x1p-126};
    default: return {53, std::numeric_limits<double>::max(), 0x1p-1022};
  }
}

}  // namespace rush
