#pragma once

// Helpers for ops/normalization.yaml.

#include <limits>
#include <optional>

#include "rush/core/tensor.h"

namespace rush {

inline double rms_norm_eps(std::optional<double> eps, DType dtype) {
  const bool is_double = real_dtype(dtype) == DType::Float64;
  return eps.value_or(is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon());
}

/// The format in which batch and group normalisation work, and give their results.
inline MemoryFormat channel_format(const Tensor& input, int64_t channels) {
  return input.dim() >= 4 && input.size(1) == channels ? input.layout().suggested_format() : MemoryFormat::Contiguous;
}

}  // namespace rush

namespace rush::gradients {

// Each of these runs the fused kernel, unless the backward pass is itself differentiated. Then it is made of operators
// that differentiate again, and it finds the statistics afresh, as functions of the input.

Tensors<3> layer_norm_gradients(const Tensor& grad, const Tensor& input, IntSpan normalized_shape, const Tensor& mean,
                                const Tensor& rstd, const Tensor& weight, double eps, Span<bool> wanted);
Tensors<2> rms_norm_gradients(const Tensor& grad, const Tensor& input, IntSpan normalized_shape, const Tensor& rstd,
                              const Tensor& weight, std::optional<double> eps, Span<bool> wanted);
Tensors<3> batch_norm_gradients(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                const Tensor& running_mean, const Tensor& running_var, const Tensor& save_mean,
                                const Tensor& save_invstd, bool training, double eps, Span<bool> wanted);
/// This operator's mean and rstd have gradients too. Any of the three may be undefined.
Tensors<3> group_norm_gradients(const Tensors<3>& grads, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                                const Tensor& weight, int64_t samples, int64_t channels, int64_t pixels, int64_t groups,
                                double eps, Span<bool> wanted);

}  // namespace rush::gradients
