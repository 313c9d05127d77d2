#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// Divides `grad` evenly among the elements of `self` that equal `value`, or that are NaN if it is.
Tensor share_among_equals(const Tensor& grad, const Tensor& self, const Tensor& value);

}  // namespace rush::gradients
