#pragma once

#include <optional>

#include "rush/api/comparison.h"
#include "rush/ops/arithmetic.h"

namespace rush::gradients {

/// The share of maximum(x, rival) that x gets. A tie is split evenly.
inline Tensor winner_gradient(const Tensor& grad, const Tensor& x, const Tensor& rival) {
  return where(x < rival, 0, where(x == rival, grad / 2, grad));
}

inline Tensor clamped_gradient(const Tensor& grad, const Tensor& x, const Tensor& min, const Tensor& max) {
  if (min.defined() && max.defined()) return where((x >= min) & (x <= max), grad, 0);
  return where(min.defined() ? x >= min : x <= max, grad, 0);
}

inline Tensor clamped_gradient(const Tensor& grad, const Tensor& x, const std::optional<Scalar>& min,
                               const std::optional<Scalar>& max) {
  return clamped_gradient(grad, x, min ? Tensor::wrap_number(*min) : Tensor(),
                          max ? Tensor::wrap_number(*max) : Tensor());
}

}  // namespace rush::gradients
