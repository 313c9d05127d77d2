#pragma once

#include <string_view>

#include "rush/api/activations.h"
#include "rush/ops/formulas/activations.h"
#include "rush/ops/gradients/unary.h"

namespace rush::gradients {

// These make a standard normal input come out with mean 0 and variance 1.
inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluScale = 1.0507009873554805;

// Second derivatives. Each function is x g(x) for some gate g, so its own is 2 g' + x g''.

inline Tensor silu_curvature(const Tensor& x) {
  const Tensor gate = sigmoid(x);
  return gate * (1 - gate) * (2 + x * (1 - 2 * gate));
}

inline Tensor gelu_curvature(const Tensor& x, std::string_view approximate) {
  using formulas::kGeluCubic, formulas::kGeluLinear;
  const Tensor square = x * x;
  if (approximate == "none") return exp(-0.5 * square) * formulas::kNormalPeak * (2 - square);
  const Tensor gate = sigmoid(x * (kGeluLinear + kGeluCubic * square));
  const Tensor slope = kGeluLinear + 3 * kGeluCubic * square;
  return gate * (1 - gate) * (2 * slope + x * (1 - 2 * gate) * slope * slope + 6 * kGeluCubic * square);
}

inline Tensor mish_curvature(const Tensor& x) {
  const Tensor gate = tanh(softplus(x));
  const Tensor slope = sigmoid(x);
  return (1 - gate * gate) * slope * (2 + x * (1 - slope - 2 * gate * slope));
}

}  // namespace rush::gradients
