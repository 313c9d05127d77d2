#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// True if it is certain that dividing by `x` is safe.
bool has_no_zero(const Tensor& x);
/// Moves the elements one place up `dim`: a 1 enters, and the last falls off.
Tensor shift_in_one(const Tensor& x, int64_t dim);
/// The sum of each element and those after it.
Tensor reverse_cumsum(const Tensor& x, int64_t dim);

Tensor cumprod_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim);
Tensor logcumsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim);

}  // namespace rush::gradients
