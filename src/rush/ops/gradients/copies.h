#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// New zeros with the sizes, dtype and device of `like`: the gradient of something that was overwritten.
Tensor zeros_alike(const Tensor& like);

}  // namespace rush::gradients

namespace rush::impl {

Tensor convert(const Tensor& self, const TensorOptions& options, bool non_blocking, bool copy,
               std::optional<MemoryFormat> memory_format);

}  // namespace rush::impl
