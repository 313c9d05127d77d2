#pragma once

#include <optional>

#include "rush/core/tensor.h"

namespace rush::gradients {

/// The blocked kernel's gradients, or the same from other operators if they are to be differentiated again.
Tensors<3> attention_gradients(const Tensor& grad, const Tensor& query, const Tensor& key, const Tensor& value,
                               const Tensor& output, const Tensor& logsumexp, bool is_causal, const Tensor& mask,
                               std::optional<double> scale);

}  // namespace rush::gradients
