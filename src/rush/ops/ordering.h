#pragma once

#include "rush/api/copies.h"
#include "rush/ops/promotion.h"

namespace rush {

/// The dtype in which to search one tensor for another's elements: their common one, or a wider one where that would
/// wrap a single number around.
inline DType comparing_dtype(const Tensor& a, const Tensor& b) {
  const DType common = common_dtype(a, b);
  const auto wraps = [&](const Tensor& x) {
    if (x.dim() > 0 || !is_integer(common) || x.dtype() == common) return false;
    const Scalar number = item(x);
    return !number.fits(common) || (number.real() < 0 && !traits(common).is_signed);
  };
  if (!wraps(a) && !wraps(b)) return common;
  return a.dtype() == DType::UInt64 || b.dtype() == DType::UInt64 ? DType::Float64 : DType::Int64;
}

}  // namespace rush
