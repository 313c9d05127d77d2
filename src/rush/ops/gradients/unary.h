#pragma once

#include <numbers>

#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/unary.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/copies.h"

namespace rush::gradients {

inline constexpr Scalar kImaginaryUnit = Scalar::complex(0, 1);

/// A holomorphic function's gradient is grad times the conjugate of its derivative. Real tensors pay nothing here.
inline Tensor conjugate(const Tensor& x) { return x.is_complex() ? _conj_physical(x) : x; }

inline Tensor erf_slope(const Tensor& x) { return exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi); }

inline Tensor sgn_gradient(const Tensor& grad, const Tensor& x, const Tensor& direction) {
  if (!x.is_complex()) return zeros_alike(grad);
  return where(x == 0, 0, (grad - direction * direction * conjugate(grad)) / (2 * abs(x)));
}

inline Tensor angle_gradient(const Tensor& grad, const Tensor& x) {
  if (!x.is_complex()) return zeros_alike(grad);
  return where(x == 0, 0, grad * kImaginaryUnit / conjugate(x));
}

}  // namespace rush::gradients
