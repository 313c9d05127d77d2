#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// The number in a tensor that was passed to linspace() or logspace() as one of its ends.
Scalar endpoint(const Tensor& tensor, const TensorOptions& options);

}  // namespace rush::gradients
