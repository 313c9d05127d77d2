#pragma once

// The complex functions that the CPU takes from the C library. Like that, they work in double, and they follow C's
// Annex G at branch cuts and infinities. The inverse functions are Kahan's, from "Branch Cuts for Complex Elementary
// Functions" (1987).

#include "rush/ops/formulas/formula.h"

namespace rush::formulas {
namespace complex_functions {

using Z = Complex<double>;

/// Beyond this, 1 is nothing beside a square.
inline constexpr double kLarge = 0x1p30;

inline Z times_i(Z z) { return {-z.imag, z.real}; }
inline Z over_i(Z z) { return {z.imag, -z.real}; }
/// An exact zero stays one, whatever the other factor.
inline double scaled(double small, double factor) {
  return small == 0 ? small * copysign(1.0, factor) : small * factor;
}

inline Z sqrt(Z z) {
  if (isinf(z.imag)) return {kInfinity, z.imag};
  if (z == 0) return {0.0, z.imag};
  const double size = std::abs(z.real) + std::abs(z.imag);
  const double scale = size > 0x1p1000 ? 0x1p-2 : size < 0x1p-1000 ? 0x1p54 : 1;
  const Z near = z * (scale * scale);
  const double root = std::sqrt((std::abs(near.real) + abs(near)) / 2) / scale;
  const double other = std::abs(z.imag) / (2 * root);
  return z.real < 0 ? Z(other, copysign(root, z.imag)) : Z(root, copysign(other, z.imag));
}

inline Z exp(Z z) {
  if (z.imag == 0) return {std::exp(z.real), z.imag};
  if (isinf(z.real) && !isfinite(z.imag)) return z.real < 0 ? Z(0) : Z(kInfinity, kNan);
  const bool is_split = z.real > 700;  // The magnitude may overflow where its parts do not.
  const double factor = std::exp(is_split ? z.real / 2 : z.real);
  return Z(std::cos(z.imag), std::sin(z.imag)) * factor * (is_split ? factor : 1);
}

inline Z log(Z z) {
  const double larger = maximum(std::abs(z.real), std::abs(z.imag));
  const double smaller = minimum(std::abs(z.real), std::abs(z.imag));
  if (larger > 0.5 && larger < 2) {
    return {std::log1p(std::fma(smaller, smaller, (larger - 1) * (larger + 1))) / 2, arg(z)};
  }
  if (larger > 0x1p1000) return {std::log(abs(z * 0.5)) + ln2, arg(z)};
  return {larger < 0x1p-1000 ? std::log(abs(z * 0x1p54)) - 54 * ln2 : std::log(abs(z)), arg(z)};
}

/// Gives `hyperbolic(x)` times `factor`, where the first alone might overflow.
template <class Function>
double times_hyperbolic(double factor, double x, Function hyperbolic) {
  if (!(std::abs(x) > 700)) return factor * hyperbolic(x);
  const double root = std::exp(std::abs(x) / 2);
  return scaled(scaled(factor, copysign(root / 2, hyperbolic(x))), root);
}

inline Z sinh(Z z) {
  if (z.imag == 0) return {std::sinh(z.real), z.imag};
  if (!isfinite(z.imag) && (z.real == 0 || isinf(z.real))) return {std::abs(z.real), kNan};
  return {times_hyperbolic(std::cos(z.imag), z.real, std::sinh<double>),
          times_hyperbolic(std::sin(z.imag), z.real, std::cosh<double>)};
}

inline Z cosh(Z z) {
  if (z.imag == 0) return {std::cosh(z.real), scaled(z.imag, z.real)};
  if (!isfinite(z.imag) && (z.real == 0 || isinf(z.real))) return z.real == 0 ? Z(kNan, 0) : Z(kInfinity, kNan);
  return {times_hyperbolic(std::cos(z.imag), z.real, std::cosh<double>),
          times_hyperbolic(std::sin(z.imag), z.real, std::sinh<double>)};
}

inline Z tanh(Z z) {
  if (z.imag == 0) return {std::tanh(z.real), z.imag};
  if (!isfinite(z.imag)) return isinf(z.real) ? Z(copysign(1.0, z.real), 0) : Z(z.real == 0 ? z.real : kNan, kNan);
  const double sine = std::sin(z.imag);
  const double cosine = std::cos(z.imag);
  if (std::abs(z.real) > 22) return {copysign(1.0, z.real), 4 * sine * cosine * std::exp(-2 * std::abs(z.real))};
  const double growth = std::sinh(z.real);
  const double denominator = growth * growth + cosine * cosine;
  return {growth * std::cosh(z.real) / denominator, sine * cosine / denominator};
}

inline bool is_large(Z z) { return std::abs(z.real) > kLarge || std::abs(z.imag) > kLarge; }

inline Z asinh(Z z) {
  if (is_large(z)) {
    const Z logarithm = log(Z(std::abs(z.real), z.imag));
    return {copysign(logarithm.real + ln2, z.real), isnan(z.real) ? kNan : logarithm.imag};
  }
  if (isnan(z.real)) return {kNan, z.imag == 0 ? z.imag : kNan};
  const Z below = sqrt(Z(1 + z.imag, -z.real));
  const Z above = sqrt(Z(1 - z.imag, z.real));
  return {std::asinh(below.real * above.imag - below.imag * above.real),
          std::atan2(z.imag, below.real * above.real - below.imag * above.imag)};
}

inline Z acos(Z z) {
  if (is_large(z)) {
    const Z logarithm = log(z);
    return {std::abs(logarithm.imag), -copysign(logarithm.real + ln2, z.imag)};
  }
  if (isnan(z.imag)) return {z.real == 0 ? pi / 2 : kNan, kNan};
  const Z below = sqrt(Z(1 - z.real, -z.imag));
  const Z above = sqrt(Z(1 + z.real, z.imag));
  return {2 * std::atan2(below.real, above.real), std::asinh(above.real * below.imag - above.imag * below.real)};
}

inline Z acosh(Z z) {
  const Z angle = acos(z);
  return {std::abs(angle.imag), copysign(angle.real, z.imag)};
}

inline Z atanh(Z z) {
  const double x = std::abs(z.real);
  const double y = z.imag;
  if (is_large(z)) {
    const double size = abs(z);
    const double real = isinf(size) ? 0 : x / size / size;
    return {copysign(real, z.real), isnan(y) || isnan(size) ? kNan : copysign(pi / 2, y)};
  }
  if (x == 0) return {z.real, std::atan(y)};
  const double real = x == 1 && std::abs(y) < 0x1p-500 ? (ln2 - std::log(std::abs(y))) / 2
                                                       : std::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return {copysign(real, z.real), std::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

inline Z sin(Z z) { return over_i(sinh(times_i(z))); }
inline Z cos(Z z) { return cosh(times_i(z)); }
inline Z tan(Z z) { return over_i(tanh(times_i(z))); }
inline Z asin(Z z) { return over_i(asinh(times_i(z))); }
inline Z atan(Z z) { return over_i(atanh(times_i(z))); }
inline Z exp2(Z z) { return exp(z * ln2); }

inline Z pow(Z base, Z exponent) {
  if (exponent == 0) return 1;
  if (base == 0 && exponent.real > 0) return 0;
  return exp(exponent * log(base));
}

}  // namespace complex_functions

#define RUSH_COMPLEX_FUNCTION(name)                                                               \
  template <class T, class... Others>                                                             \
  Complex<T> name(Complex<T> z, Others... others) {                                               \
    const auto result = complex_functions::name({z.real, z.imag}, {others.real, others.imag}...); \
    return {result.real, result.imag};                                                            \
  }
RUSH_COMPLEX_FUNCTION(acos)
RUSH_COMPLEX_FUNCTION(acosh)
RUSH_COMPLEX_FUNCTION(asin)
RUSH_COMPLEX_FUNCTION(asinh)
RUSH_COMPLEX_FUNCTION(atan)
RUSH_COMPLEX_FUNCTION(atanh)
RUSH_COMPLEX_FUNCTION(cos)
RUSH_COMPLEX_FUNCTION(cosh)
RUSH_COMPLEX_FUNCTION(exp)
RUSH_COMPLEX_FUNCTION(exp2)
RUSH_COMPLEX_FUNCTION(log)
RUSH_COMPLEX_FUNCTION(pow)
RUSH_COMPLEX_FUNCTION(sin)
RUSH_COMPLEX_FUNCTION(sinh)
RUSH_COMPLEX_FUNCTION(sqrt)
RUSH_COMPLEX_FUNCTION(tan)
RUSH_COMPLEX_FUNCTION(tanh)
#undef RUSH_COMPLEX_FUNCTION

}  // namespace rush::formulas
