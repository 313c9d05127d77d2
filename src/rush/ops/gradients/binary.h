#pragma once

#include "rush/api/copies.h"
#include "rush/ops/gradients/unary.h"

namespace rush::gradients {

inline Tensor scaled(const Tensor& x, const Scalar& factor) { return factor.equals(1) ? x : x * factor; }

/// Dividing twice keeps the square of a large or small divisor from overflowing.
inline Tensor divisor_gradient(const Tensor& grad, const Tensor& dividend, const Tensor& divisor) {
  return -grad * conjugate(dividend / divisor / divisor);
}

/// x / (x^2 + y^2), and 0 at the origin.
inline Tensor over_squared_length(const Tensor& x, const Tensor& y) {
  const auto squared = [](const Tensor& side) { return square(to(side, compute_dtype(side.dtype()))); };
  const Tensor squared_length = squared(x) + squared(y);
  return x / where(squared_length == 0, 1, squared_length);
}

inline Tensor base_gradient(const Tensor& grad, const Tensor& base, const Scalar& exponent) {
  if (exponent.equals(0)) return zeros_alike(grad);
  if (exponent.equals(2)) return grad * conjugate(base * exponent);
  const Scalar lowered =
      exponent.is_complex() ? Scalar::complex(exponent.real() - 1, exponent.imag()) : Scalar(exponent.real() - 1);
  return grad * conjugate(pow(base, lowered) * exponent);
}

inline Tensor base_gradient(const Tensor& grad, const Tensor& base, const Tensor& exponent) {
  const Tensor power = to(exponent, grad.dtype());
  return where(power == 0, 0, grad * conjugate(power * pow(base, power - 1)));
}

/// 0^y is flat in y from 0 up, though the formula gives 0 * -inf there.
inline Tensor exponent_gradient(const Tensor& grad, const Tensor& base, const Tensor& exponent, const Tensor& result) {
  const Tensor is_nonnegative = exponent.is_complex() ? exponent == abs(exponent) : exponent >= 0;
  const Tensor logarithm = log(to(base, result.dtype()));
  return grad * where((base == 0) & is_nonnegative, 0, conjugate(result * logarithm));
}

/// What float_power() computes in: double, or its complex type if either operand is complex.
template <class Other>
DType full_precision_dtype(const Tensor& x, const Other& other) {
  return x.is_complex() || other.is_complex() ? DType::Complex128 : DType::Float64;
}

template <class Other>
Tensor at_full_precision(const Tensor& x, const Other& other) {
  return to(x, full_precision_dtype(x, other));
}

}  // namespace rush::gradients
