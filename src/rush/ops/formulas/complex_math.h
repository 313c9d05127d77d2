#pragma once

// The complex numbers that formulas compute with. Unlike std::complex they mix with any literal, multiply without a
// library call, and cost nothing to include.

#include <cmath>
#include <concepts>
#include <type_traits>

namespace rush::formulas {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

template <std::floating_point T>
struct Complex {
  using Part = T;

  T real;
  T imag;

  Complex() = default;
  template <Arithmetic Real, Arithmetic Imag = T>
  Complex(Real real_part, Imag imag_part = 0) : real(static_cast<T>(real_part)), imag(static_cast<T>(imag_part)) {}

  friend bool operator==(Complex a, Complex b) { return a.real == b.real && a.imag == b.imag; }
  friend Complex operator-(Complex z) { return {-z.real, -z.imag}; }
  friend Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
  friend Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  /// A real factor has no imaginary zero to turn an infinity into NaN.
  template <Arithmetic Factor>  // Not `Arithmetic auto`, after which NVRTC loses the other friends.
  friend Complex operator*(Complex z, Factor factor) {
    return {z.real * factor, z.imag * factor};
  }
  template <Arithmetic Factor>
  friend Complex operator*(Factor factor, Complex z) {
    return z * factor;
  }

  /// Smith's method, which does not overflow where the quotient is finite.
  friend Complex operator/(Complex a, Complex b) {
    if (b == 0) return {a.real / T{0}, a.imag / T{0}};
    if (std::abs(b.real) < std::abs(b.imag)) {
      a = {a.imag, -a.real};
      b = {b.imag, -b.real};
    }
    const T ratio = b.imag / b.real;
    const T scale = b.real + b.imag * ratio;
    return {(a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale};
  }

  friend Complex conj(Complex z) { return {z.real, -z.imag}; }
  friend T abs(Complex z) { return std::hypot(z.real, z.imag); }
  friend T arg(Complex z) { return std::atan2(z.imag, z.real); }
  friend bool isnan(Complex z) { return std::isnan(z.real) || std::isnan(z.imag); }
  friend bool isinf(Complex z) { return std::isinf(z.real) || std::isinf(z.imag); }
  friend bool isfinite(Complex z) { return std::isfinite(z.real) && std::isfinite(z.imag); }

#ifndef __CUDACC_RTC__
  // The C library knows the branch cuts and the special values. A GPU has cuda/device/complex.cuh instead.
  friend Complex sqrt(Complex z) { return from_c(__builtin_csqrt(z.to_c())); }
  friend Complex exp(Complex z) { return from_c(__builtin_cexp(z.to_c())); }
  friend Complex log(Complex z) { return from_c(__builtin_clog(z.to_c())); }
  friend Complex sin(Complex z) { return from_c(__builtin_csin(z.to_c())); }
  friend Complex cos(Complex z) { return from_c(__builtin_ccos(z.to_c())); }
  friend Complex tan(Complex z) { return from_c(__builtin_ctan(z.to_c())); }
  friend Complex asin(Complex z) { return from_c(__builtin_casin(z.to_c())); }
  friend Complex acos(Complex z) { return from_c(__builtin_cacos(z.to_c())); }
  friend Complex atan(Complex z) { return from_c(__builtin_catan(z.to_c())); }
  friend Complex sinh(Complex z) { return from_c(__builtin_csinh(z.to_c())); }
  friend Complex cosh(Complex z) { return from_c(__builtin_ccosh(z.to_c())); }
  friend Complex tanh(Complex z) { return from_c(__builtin_ctanh(z.to_c())); }
  friend Complex asinh(Complex z) { return from_c(__builtin_casinh(z.to_c())); }
  friend Complex acosh(Complex z) { return from_c(__builtin_cacosh(z.to_c())); }
  friend Complex atanh(Complex z) { return from_c(__builtin_catanh(z.to_c())); }
  friend Complex pow(Complex base, Complex exponent) {
    return exponent == 0 ? Complex(1) : from_c(__builtin_cpow(base.to_c(), exponent.to_c()));
  }
  friend Complex exp2(Complex z) { return from_c(__builtin_cexp(z.to_c() * 0.6931471805599453)); }
#endif

  friend Complex log2(Complex z) { return log(z) * 1.4426950408889634; }
  friend Complex log10(Complex z) { return log(z) * 0.4342944819032518; }
  friend Complex expm1(Complex z) {
    if (!(std::abs(z.real) < 1)) return exp(z) - 1;
    const T half_sine = std::sin(z.imag / 2);
    return {std::expm1(z.real) * std::cos(z.imag) - 2 * half_sine * half_sine, std::exp(z.real) * std::sin(z.imag)};
  }
  friend Complex log1p(Complex z) {
    const Complex sum(1 + z.real, z.imag);
    if (!(abs(z) < 0.5)) return log(sum);
    return {std::log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2, arg(sum)};
  }

#ifndef __CUDACC_RTC__
 private:
  using CComplex = __complex__ double;
  CComplex to_c() const { return CComplex{real, imag}; }
  static Complex from_c(CComplex z) { return {__real__ z, __imag__ z}; }
#endif
};

}  // namespace rush::formulas
