#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// The fused kernel's gradients, or the same from other operators if they are to be differentiated again.
Tensors<2> lstm_update_gradients(Tensor grad_hidden, Tensor grad_next_cell, const Tensor& gates, const Tensor& cell);

}  // namespace rush::gradients
