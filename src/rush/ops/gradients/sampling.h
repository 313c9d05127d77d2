#pragma once

#include "rush/core/tensor.h"

namespace rush {

enum class SamplerMode : uint8_t { Bilinear, Nearest, Bicubic };
enum class SamplerPadding : uint8_t { Zeros, Border, Reflection };

namespace gradients {

/// The gradient with respect to `grid` of the sum of weights * _sample_grid(input, grid, ...).
Tensor grid_gradient(const Tensor& weights, const Tensor& input, const Tensor& grid, int64_t mode, int64_t padding,
                     bool align_corners, IntSpan orders);

}  // namespace gradients
}  // namespace rush
