#pragma once

// Helpers for ops/reductions.yaml. The backward functions take `grad` and `result` with or without the reduced
// dimensions.

#include <optional>
#include <string_view>

#include "rush/core/tensor.h"
#include "rush/ops/reduced_dims.h"
#include "rush/ops/tensor_spec.h"

namespace rush::impl {

// Shape rules that several operators share. `name` goes into their messages.
TensorSpec bound_shape(std::string_view name, const Tensor& self, IntSpan dim, bool keepdim);
TensorSpec extreme_index_shape(std::string_view name, const Tensor& self, std::optional<int64_t> dim, bool keepdim);
TensorSpecs<2> extreme_shapes(std::string_view name, const Tensor& self, int64_t dim, bool keepdim);
/// A variance or standard deviation, and a mean.
TensorSpecs<2> spread_shapes(std::string_view name, const Tensor& self, OptionalIntSpan dim,
                             const std::optional<Scalar>& correction, bool keepdim);

}  // namespace rush::impl

namespace rush::gradients {

Tensor sum_backward(const Tensor& grad, IntSpan sizes, OptionalIntSpan dim);
Tensor mean_backward(const Tensor& grad, IntSpan sizes, OptionalIntSpan dim);
Tensor prod_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim);
/// Elements that tie for the bound share its gradient.
Tensor bound_backward(const Tensor& grad, const Tensor& self, const Tensor& result, IntSpan dim);
/// The same, and NaNs tie with one another.
Tensor whole_bound_backward(const Tensor& grad, const Tensor& self, const Tensor& result);
/// In these two, either gradient may be undefined.
Tensor var_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& self, OptionalIntSpan dim,
                    const std::optional<Scalar>& correction);
Tensor std_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& self, const Tensor& result,
                    OptionalIntSpan dim, const std::optional<Scalar>& correction);
Tensor logsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result, IntSpan dim);
/// Zero, the least of the subgradients, wherever the norm has no gradient.
Tensor norm_backward(const Tensor& grad, const Tensor& self, const Tensor& result, double order, OptionalIntSpan dim);

}  // namespace rush::gradients
