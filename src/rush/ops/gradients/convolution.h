#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// The gradients of convolution_backward()'s three tensors, from those of its three results.
Tensors<3> convolution_double_backward(const Tensors<3>& grads, const Tensor& grad_output, const Tensor& input,
                                       const Tensor& weight, IntSpan stride, IntSpan padding, IntSpan dilation,
                                       bool transposed, IntSpan output_padding, int64_t groups, Span<bool> wanted);

}  // namespace rush::gradients
