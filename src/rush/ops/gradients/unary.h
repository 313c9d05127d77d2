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

/// Near zero the quotient cancels, and its Taylor series takes over.
inline Tensor sinc_slope(const Tensor& x, const Tensor& value) {
  using std::numbers::pi;
  const Tensor is_small = abs(x) < 0.01;
  const Tensor phase = where(is_small, x, Scalar(0)) * pi;
  const Tensor series = phase * (-pi / 3) * (1 - phase * phase * (0.1 - phase * phase / 280));
  const Tensor quotient = (cos(x * pi) - value) / where(is_small, Scalar(1), x);
  return where(is_small, series, quotient);
}

inline Tensor sgn_gradient(const Tensor& grad, const Tensor& x, const Tensor& direction) {
  if (!x.is_complex()) return zeros_alike(grad);
  return where(x == 0, 0, (grad - direction * direction * conjugate(grad)) / (2 * abs(x)));
}

inline Tensor angle_gradient(const Tensor& grad, const Tensor& x) {
  if (!x.is_complex()) return zeros_alike(grad);
  return where(x == 0, 0, grad * kImaginaryUnit / conjugate(x));
}

}  // namespace rush::gradients
