#pragma once

// Note [Formulas]
// A formula is a struct with `template <class V> static V forward(V...)`. V is bool, an integer, a Complex or, for
// float and double, a SIMD vector. So a formula does not branch on a value: it says select(condition, yes, no), and
// both sides are evaluated. It calls mathematical functions unqualified. This header has the scalar ones, and a vector
// brings its own. Signed integers wrap.
//
// `static constexpr bool kPredicate = true` marks a formula that returns a comparison's result, stored as bool.
// `static constexpr bool kScalarOnly = true` makes V a plain float or double. Such a formula may branch, loop and
// call the C library, and it is compiled for one instruction set only.
// `static constexpr bool kIsCheap = true` marks a common formula that costs less than widening its operands would. It
// gets loops on the half types and narrow integers too.

#include <cmath>
#include <concepts>
#include <numbers>
#include <type_traits>

#include "rush/core/error.h"
#include "rush/ops/formulas/complex_math.h"

namespace rush::formulas {

template <class V>
concept Boolean = std::same_as<V, bool>;
/// Includes bool.
template <class V>
concept Integral = std::integral<V>;
template <class V>
concept ComplexNumber = requires { typename V::Part; };
/// A float, a double or a vector of either.
template <class V>
concept Floating = !Integral<V> && !ComplexNumber<V>;

using std::numbers::ln2, std::numbers::log2e, std::numbers::pi, std::numbers::sqrt2;
inline constexpr double kInfinity = __builtin_inf();
inline constexpr double kNan = __builtin_nan("");

// NOLINTBEGIN(misc-unused-using-decls)
using std::abs, std::ceil, std::copysign, std::floor, std::fmod, std::hypot, std::nextafter, std::sqrt, std::trunc;
using std::acos, std::asin, std::atan, std::atan2, std::cos, std::sin, std::tan;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;
using std::erf, std::erfc, std::exp, std::exp2, std::expm1, std::log, std::log10, std::log1p, std::log2, std::pow;
using std::isfinite, std::isinf, std::isnan, std::signbit;
// NOLINTEND(misc-unused-using-decls)

template <class Yes, class No>
std::common_type_t<Yes, No> select(bool condition, Yes yes, No no) {
  if (condition) return yes;
  return no;
}

/// Ties go to the even neighbour, as they do for a vector.
template <std::floating_point V>
V round(V x) {
  return std::nearbyint(x);
}

/// NaN if either is.
template <Arithmetic V>
V maximum(V a, V b) {
  return a < b || isnan(b) ? b : a;
}

template <Arithmetic V>
V minimum(V a, V b) {
  return b < a || isnan(b) ? b : a;
}

/// a * b + c. A vector rounds once where the processor can.
template <class V>
V multiply_add(V a, V b, V c) {
  if constexpr (Boolean<V>) {
    return (a & b) | c;
  } else if constexpr (Arithmetic<V> || ComplexNumber<V>) {
    return a * b + c;
  } else {
    return fma(a, b, c);
  }
}

template <class V>
  requires(!ComplexNumber<V>)
V conj(V x) {
  return x;
}

template <class V>
  requires Arithmetic<V> || ComplexNumber<V>
V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

template <std::floating_point V>
V gelu_gate(V x) {
  return erfc(x * static_cast<V>(-1 / sqrt2)) / 2;
}

template <Integral V>
void check_divisor(V divisor) {
  check(divisor != 0, "ZeroDivisionError");
}

}  // namespace rush::formulas
