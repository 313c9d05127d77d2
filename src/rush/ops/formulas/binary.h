#pragma once

#include <bit>
#include <utility>

#include "rush/core/half.h"
#include "rush/ops/formulas/formula.h"
#include "rush/ops/formulas/unary.h"

namespace rush::formulas {

/// As a complex factor, a real alpha would turn an infinite part into NaN.
struct Add {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b, V alpha) {
    if constexpr (ComplexNumber<V>) {
      if (alpha.imag == 0) return a + b * alpha.real;
    }
    return multiply_add(alpha, b, a);
  }
};

struct Sub {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b, V alpha) {
    return Add::forward<V>(a, b, -alpha);
  }
};

struct Mul {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    if constexpr (Boolean<V>) {
      return a & b;
    } else {
      return a * b;
    }
  }
};

struct Div {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return a / b;
  }
};

/// The most negative integer over -1 would trap, so it wraps instead.
struct DivTrunc {
  template <class V>
  static V forward(V a, V b) {
    if constexpr (Integral<V>) {
      check_divisor(b);
      return std::is_signed_v<V> && b == V(-1) ? -a : a / b;
    } else {
      return trunc(a / b);
    }
  }
};

/// Has the sign of a.
struct Fmod {
  template <class V>
  static V forward(V a, V b) {
    if constexpr (Integral<V>) {
      check_divisor(b);
      return std::is_signed_v<V> && b == V(-1) ? 0 : a % b;
    } else {
      return fmod(a, b);
    }
  }
};

/// 1 where a truncated quotient is above the floored one, and otherwise 0. Integers take no branch, since their signs
/// may be random.
template <class V>
V borrow_of(V rest, V divisor) {
  if constexpr (Integral<V>) {
    return V{rest != 0} & V{(rest > 0) != (divisor > 0)};
  } else {
    return select(rest != 0 && (rest > 0) != (divisor > 0), V(1), V(0));
  }
}

/// Has the sign of b, like Python's %.
struct Remainder {
  template <class V>
  static V forward(V a, V b) {
    const V rest = Fmod::forward(a, b);
    if constexpr (Integral<V>) {
      return rest + borrow_of(rest, b) * b;
    } else {
      return select(borrow_of(rest, b) != 0, rest + b, rest);
    }
  }
};

/// Python's //. It agrees with Remainder, which floor(a / b) does not: 1 // 0.1 is 9.
struct FloorDivide {
  template <class V>
  static V forward(V a, V b) {
    const V rest = Fmod::forward(a, b);
    const V borrow = borrow_of(rest, b);
    if constexpr (Integral<V>) {
      return DivTrunc::forward(a, b) - borrow;
    } else {
      const V quotient = (a - rest) / b - borrow;
      const V whole = floor(quotient);
      const V nearest = select(quotient - whole > 0.5, whole + 1, whole);
      return select(b == 0, a / b, select(quotient == 0, copysign(V(0), a / b), nearest));
    }
  }
};

struct Pow {
  template <class V>
  static V forward(V base, V exponent) {
    if constexpr (Boolean<V>) {
      return base || !exponent;
    } else if constexpr (Integral<V>) {
      if constexpr (std::is_signed_v<V>) {
        if (exponent < 0 && base != 1 && base != -1) return 0;
        if (exponent < 0) exponent &= 1;
      }
      V power = 1;
      for (; exponent != 0; exponent >>= 1, base *= base) {
        if ((exponent & 1) != 0) power *= base;
      }
      return power;
    } else {
      return pow(base, exponent);
    }
  }
};

// The powers that need no logarithm.

struct Identity {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    return x;
  }
};

struct Square {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    return x * x;
  }
};

struct Cube {
  template <class V>
  static V forward(V x) {
    return x * x * x;
  }
};

struct InverseSquare {
  template <class V>
  static V forward(V x) {
    return 1 / (x * x);
  }
};

struct Atan2 {
  template <class V>
  static V forward(V y, V x) {
    return atan2(y, x);
  }
};

struct Hypot {
  template <class V>
  static V forward(V x, V y) {
    return hypot(x, y);
  }
};

struct Copysign {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V magnitude, V sign) {
    return copysign(magnitude, sign);
  }
};

struct Nextafter {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V target) {
    // Between two different numbers, and away from zero, it is one step of the bits.
    if (x == 0 || !(x < target || x > target)) return nextafter(x, target);
    using Bits = std::conditional_t<sizeof(V) == 4, int32_t, int64_t>;
    return std::bit_cast<V>(std::bit_cast<Bits>(x) + Bits{(target > x) == (x > 0)} * 2 - 1);
  }
};

/// The operands arrive as floats, but the step is the half type's.
template <class Half>
struct NextafterHalf {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V target) {
    if (isnan(x) || isnan(target)) return x + target;
    if (x == target) return target;
    Half next(static_cast<float>(x == 0 ? copysign(x, target) : x));
    next.bits += x == 0 || (target > x) == (x > 0) ? 1 : -1;
    return next;
  }
};
using NextafterFloat16 = NextafterHalf<Float16>;
using NextafterBFloat16 = NextafterHalf<BFloat16>;

/// A whole exponent scales exactly, even where its power of two alone would overflow.
struct Ldexp {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x, V exponent) {
    if constexpr (Floating<V>) {
      const int whole = abs(exponent) < 0x1p30 ? static_cast<int>(exponent) : 0;
      if (static_cast<V>(whole) == exponent) {
        if (whole < -1022 || whole > 1023) return std::ldexp(x, whole);
        return x * std::bit_cast<double>(int64_t{whole + 1023} << 52);
      }
    }
    return x * exp2(exponent);
  }
};

struct MakeComplex {
  template <class V>
  static V forward(V real, V imag) {
    return {real.real, imag.real};
  }
};

struct Polar {
  template <class V>
  static V forward(V length, V angle) {
    return {length.real * cos(angle.real), length.real * sin(angle.real)};
  }
};

/// Equal operands are set apart, because the difference of two infinities is NaN.
struct Logaddexp {
  template <class V>
  static V forward(V a, V b) {
    if constexpr (ComplexNumber<V>) {
      const V larger = a.real < b.real ? b : a;
      const V smaller = a.real < b.real ? a : b;
      return smaller.real == -kInfinity ? larger : larger + log1p(a == b ? V(1) : exp(smaller - larger));
    } else {
      return maximum(a, b) + log1p(exp(select(a == b, V(0), -abs(a - b))));
    }
  }
};

struct Logaddexp2 {
  template <class V>
  static V forward(V a, V b) {
    return maximum(a, b) + log1p(exp2(select(a == b, V(0), -abs(a - b)))) * log2e;
  }
};

struct Xlogy {
  template <class V>
  static V forward(V x, V y) {
    return select(x == 0 && !isnan(y), V(0), x * log(y));
  }
};

struct Heaviside {
  template <class V>
  static V forward(V x, V at_zero) {
    return select(x == V(0), at_zero, select(x > V(0), V(1), V(0)));
  }
};

struct Gcd {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V a, V b) {
    using Unsigned = std::make_unsigned_t<V>;
    Unsigned divisor = Abs::forward(a);
    for (Unsigned rest = Abs::forward(b); rest != 0;) divisor = std::exchange(rest, divisor % rest);
    return divisor;
  }
};

struct Lcm {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V a, V b) {
    const V divisor = Gcd::forward(a, b);
    return divisor == 0 ? 0 : Abs::forward(a / divisor * b);
  }
};

/// Starts from the nearer end, so that weights of 0 and 1 give the ends exactly.
struct Lerp {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V start, V end, V weight) {
    const auto is_near_start = abs(weight) < 0.5;
    return multiply_add(select(is_near_start, weight, weight - 1), end - start, select(is_near_start, start, end));
  }
};

struct Addcmul {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x, V a, V b, V value) {
    return multiply_add(value * a, b, x);
  }
};

struct Addcdiv {
  template <class V>
  static V forward(V x, V a, V b, V value) {
    return x + value * a / b;
  }
};

struct BitwiseAnd {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return a & b;
  }
};

struct BitwiseOr {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return a | b;
  }
};

struct BitwiseXor {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return a ^ b;
  }
};

/// A negative or overlong shift moves every bit out.
struct BitwiseLeftShift {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x, V shift) {
    return static_cast<std::make_unsigned_t<V>>(shift) < 8 * sizeof(V) ? x << shift : 0;
  }
};

struct BitwiseRightShift {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x, V shift) {
    constexpr int kBits = 8 * sizeof(V);
    return static_cast<std::make_unsigned_t<V>>(shift) < kBits ? x >> shift : x >> (kBits - 1) >> 1;
  }
};

}  // namespace rush::formulas
