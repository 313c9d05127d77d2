#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

// The gradients of matmul(left, right), before they are summed over the batches that the factor was broadcast to.
// A matrix gets its gradient in its own layout, so that it can be accumulated without a transposing copy.
Tensor left_factor_gradient(const Tensor& grad, const TensorInfo& left, const Tensor& right);
Tensor right_factor_gradient(const Tensor& grad, const Tensor& left, const TensorInfo& right);
Tensor linear_weight_gradient(const Tensor& grad, const Tensor& input, const TensorInfo& weight);

/// The gradient of `coefficient * x`.
Tensor times_coefficient(const Tensor& grad, const Scalar& coefficient);

}  // namespace rush::gradients
