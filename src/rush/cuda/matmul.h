#pragma once

#include "rush/core/tensor.h"

namespace rush::cuda {

/// out = alpha * a b + beta * addend, for matrices or batches of them that broadcast to `out`'s. Any may have any
/// strides, and the addend may be undefined or be `out` itself. `out` has the factors' dtype, or is float32 beside half
/// precision. A factor is copied only if no leading dimension and batch stride describe it.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha = 1,
              const Tensor& addend = Tensor(), const Scalar& beta = 1);

}  // namespace rush::cuda
