#pragma once

// Runs the formulas of ops/formulas on one element: see Note [Formulas].

#include "rush/cuda/device/complex.cuh"

namespace rush::formulas {

inline bool all(bool condition) { return condition; }

/// A kernel goes on after it has reported, so it needs something to divide by.
template <class V>
void replace_zero(V& divisor) {
  if (!check(divisor != 0, "ZeroDivisionError")) divisor = 1;
}
inline void check_divisor(int32_t& divisor) { replace_zero(divisor); }
inline void check_divisor(int64_t& divisor) { replace_zero(divisor); }
inline void check_divisor(uint64_t& divisor) { replace_zero(divisor); }

/// A vector of one lane. Unlike a plain float, it does not become a double when it meets a literal.
template <class T>
struct Lane {
  T value;

  Lane() = default;
  template <Arithmetic Number>
  Lane(Number number) : value(static_cast<T>(number)) {}

  friend Lane operator-(Lane a) { return -a.value; }
  friend Lane operator+(Lane a, Lane b) { return a.value + b.value; }
  friend Lane operator-(Lane a, Lane b) { return a.value - b.value; }
  friend Lane operator*(Lane a, Lane b) { return a.value * b.value; }
  friend Lane operator/(Lane a, Lane b) { return a.value / b.value; }
  friend bool operator==(Lane a, Lane b) { return a.value == b.value; }
  friend bool operator<(Lane a, Lane b) { return a.value < b.value; }
  friend bool operator<=(Lane a, Lane b) { return a.value <= b.value; }
  friend bool operator>(Lane a, Lane b) { return a.value > b.value; }
  friend bool operator>=(Lane a, Lane b) { return a.value >= b.value; }

  friend bool isnan(Lane x) { return std::isnan(x.value); }
  friend bool isinf(Lane x) { return std::isinf(x.value); }
  friend bool isfinite(Lane x) { return std::isfinite(x.value); }
  friend bool signbit(Lane x) { return std::signbit(x.value); }

#define RUSH_UNARY(name) \
  friend Lane name(Lane x) { return formulas::name(x.value); }
#define RUSH_BINARY(name) \
  friend Lane name(Lane a, Lane b) { return formulas::name(a.value, b.value); }
  RUSH_UNARY(abs)
  RUSH_UNARY(acos)
  RUSH_UNARY(acosh)
  RUSH_UNARY(asin)
  RUSH_UNARY(asinh)
  RUSH_UNARY(atan)
  RUSH_UNARY(atanh)
  RUSH_UNARY(ceil)
  RUSH_UNARY(cos)
  RUSH_UNARY(cosh)
  RUSH_UNARY(erf)
  RUSH_UNARY(erfc)
  RUSH_UNARY(exp)
  RUSH_UNARY(exp2)
  RUSH_UNARY(expm1)
  RUSH_UNARY(floor)
  RUSH_UNARY(gelu_gate)
  RUSH_UNARY(log)
  RUSH_UNARY(log10)
  RUSH_UNARY(log1p)
  RUSH_UNARY(log2)
  RUSH_UNARY(round)
  RUSH_UNARY(sigmoid)
  RUSH_UNARY(sin)
  RUSH_UNARY(sinh)
  RUSH_UNARY(sqrt)
  RUSH_UNARY(tan)
  RUSH_UNARY(tanh)
  RUSH_UNARY(trunc)
  RUSH_BINARY(atan2)
  RUSH_BINARY(copysign)
  RUSH_BINARY(fmod)
  RUSH_BINARY(hypot)
  RUSH_BINARY(maximum)
  RUSH_BINARY(minimum)
  RUSH_BINARY(pow)
#undef RUSH_UNARY
#undef RUSH_BINARY

  friend Lane fma(Lane a, Lane b, Lane c) { return std::fma(a.value, b.value, c.value); }
  friend Lane rough_erfinv(Lane x) { return std::erfinv(x.value); }
  template <class Function>
  friend Lane map_lanes(Function function, Lane x) {
    return function(x.value);
  }
};

}  // namespace rush::formulas

#pragma nv_diag_suppress 186  // One formula serves signed and unsigned types, so it may ask if the latter are negative.
// Lane's functions come first, because some of these call them on plain values too.
#include "rush/ops/formulas/activations.h"
#include "rush/ops/formulas/binary.h"
#include "rush/ops/formulas/comparison.h"
#include "rush/ops/formulas/losses.h"
#include "rush/ops/formulas/special.h"
#include "rush/ops/formulas/unary.h"
#pragma nv_diag_default 186

namespace rush::cuda {

/// The formula's value at operands of the compute type T: a T, or a bool if it is a predicate.
template <class Formula, class T, class... Operands>
auto evaluate(Operands... operands) {
  constexpr bool kTakesLanes = std::is_floating_point_v<T> && !requires { Formula::kScalarOnly; };
  using V = std::conditional_t<kTakesLanes, formulas::Lane<T>, T>;
  const auto result = Formula::template forward<V>(V(operands)...);
  if constexpr (requires { Formula::kPredicate; }) {
    return static_cast<bool>(result);
  } else if constexpr (kTakesLanes) {
    return result.value;
  } else {
    return result;
  }
}

}  // namespace rush::cuda
