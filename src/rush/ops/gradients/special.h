#pragma once

#include <numbers>
#include <optional>

#include "rush/api/special.h"
#include "rush/ops/gradients/unary.h"

namespace rush::gradients {

inline constexpr double kRootOfTwoPi = std::numbers::sqrt2 / std::numbers::inv_sqrtpi;

/// The derivative of igamma(shape, x) in x.
inline Tensor gamma_density(const Tensor& shape, const Tensor& x) {
  return exp(xlogy(shape - 1, x) - x - lgamma(shape));
}

/// I1(x) / x, or its scaled form, which tends to 1/2 at 0.
inline Tensor bessel_ratio(const Tensor& first_order, const Tensor& x) {
  const Tensor is_origin = x == 0;
  return where(is_origin, 0.5, first_order / where(is_origin, 1, x));
}

/// Outside [eps, 1 - eps] the input was clamped; without an eps, or with a negative one, it was out of range.
inline Tensor logit_gradient(const Tensor& grad, const Tensor& x, std::optional<double> eps) {
  const bool clamps = eps && *eps >= 0;
  const double margin = clamps ? *eps : 0;
  return where((x >= margin) & (x <= 1 - margin), grad / (x * (1 - x)), clamps ? 0 : __builtin_nan(""));
}

}  // namespace rush::gradients
