#pragma once

#include "rush/ops/formulas/formula.h"

namespace rush::formulas {

struct Neg {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    return -x;
  }
};

/// A complex number's magnitude is left in the real part.
struct Abs {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    if constexpr (std::is_unsigned_v<V>) {
      return x;
    } else if constexpr (Integral<V>) {
      return x < 0 ? -x : x;
    } else {
      return abs(x);
    }
  }
};

/// 0 for NaN; x / |x| for a complex number.
struct Sgn {
  template <class V>
  static V forward(V x) {
    if constexpr (ComplexNumber<V>) {
      return x == 0 ? V(0) : V(x.real / abs(x), x.imag / abs(x));
    } else if constexpr (std::is_unsigned_v<V>) {
      return x != 0;
    } else {
      return select(x > 0, V(1), select(x < 0, V(-1), V(0)));
    }
  }
};

struct Angle {
  template <class V>
  static V forward(V x) {
    if constexpr (ComplexNumber<V>) {
      return arg(x);
    } else {
      return select(isnan(x), x, select(x < 0, V(pi), V(0)));
    }
  }
};

struct ConjPhysical {
  template <class V>
  static V forward(V x) {
    return conj(x);
  }
};

struct BitwiseNot {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    if constexpr (Boolean<V>) {
      return !x;
    } else {
      return ~x;
    }
  }
};

struct Floor {
  template <class V>
  static V forward(V x) {
    if constexpr (Integral<V>) {
      return x;
    } else {
      return floor(x);
    }
  }
};

struct Ceil {
  template <class V>
  static V forward(V x) {
    if constexpr (Integral<V>) {
      return x;
    } else {
      return ceil(x);
    }
  }
};

struct Trunc {
  template <class V>
  static V forward(V x) {
    if constexpr (Integral<V>) {
      return x;
    } else {
      return trunc(x);
    }
  }
};

struct Round {
  template <class V>
  static V forward(V x) {
    if constexpr (Integral<V>) {
      return x;
    } else {
      return round(x);
    }
  }
};

struct RoundDecimals {
  template <class V>
  static V forward(V x, V decimals) {
    // In this order, only the last product rounds.
    const V digits = abs(decimals);
    const auto factor = [&](double bit, double power) {
      return select(trunc(digits * (1 / bit)) != 2 * trunc(digits * (0.5 / bit)), V(power), V(1));
    };
    V scale = factor(1, 10) * factor(2, 1e2) * factor(4, 1e4) * factor(8, 1e8);
    if (!all(digits < 16)) scale = select(digits < 16, scale, pow(V(10), digits));
    if (all(decimals >= 0)) return round(x * scale) / scale;
    return select(decimals < 0, round(x / scale) * scale, round(x * scale) / scale);
  }
};

struct Frac {
  template <class V>
  static V forward(V x) {
    return x - trunc(x);
  }
};

struct Reciprocal {
  template <class V>
  static V forward(V x) {
    return 1 / x;
  }
};

struct Sqrt {
  template <class V>
  static V forward(V x) {
    return sqrt(x);
  }
};

struct Rsqrt {
  template <class V>
  static V forward(V x) {
    return 1 / sqrt(x);
  }
};

struct Exp {
  template <class V>
  static V forward(V x) {
    return exp(x);
  }
};

struct Exp2 {
  template <class V>
  static V forward(V x) {
    return exp2(x);
  }
};

struct Expm1 {
  template <class V>
  static V forward(V x) {
    return expm1(x);
  }
};

struct Log {
  template <class V>
  static V forward(V x) {
    return log(x);
  }
};

struct Log2 {
  template <class V>
  static V forward(V x) {
    return log2(x);
  }
};

struct Log10 {
  template <class V>
  static V forward(V x) {
    return log10(x);
  }
};

struct Log1p {
  template <class V>
  static V forward(V x) {
    return log1p(x);
  }
};

struct Erf {
  template <class V>
  static V forward(V x) {
    return erf(x);
  }
};

struct Sin {
  template <class V>
  static V forward(V x) {
    return sin(x);
  }
};

/// sin(pi x) / (pi x)
struct Sinc {
  template <class V>
  static V forward(V x) {
    V turns = x;
    // Taking out whole periods is exact, whereas pi * x has lost the phase of a large x.
    if constexpr (Floating<V>) turns = x - 2 * round(x / 2);
    return select(x == V(0), V(1), sin(turns * V(pi)) / (x * V(pi)));
  }
};

struct Cos {
  template <class V>
  static V forward(V x) {
    return cos(x);
  }
};

struct Tan {
  template <class V>
  static V forward(V x) {
    return tan(x);
  }
};

struct Asin {
  template <class V>
  static V forward(V x) {
    return asin(x);
  }
};

struct Acos {
  template <class V>
  static V forward(V x) {
    return acos(x);
  }
};

struct Atan {
  template <class V>
  static V forward(V x) {
    return atan(x);
  }
};

struct Sinh {
  template <class V>
  static V forward(V x) {
    return sinh(x);
  }
};

struct Cosh {
  template <class V>
  static V forward(V x) {
    return cosh(x);
  }
};

struct Asinh {
  template <class V>
  static V forward(V x) {
    return asinh(x);
  }
};

struct Acosh {
  template <class V>
  static V forward(V x) {
    return acosh(x);
  }
};

struct Atanh {
  template <class V>
  static V forward(V x) {
    return atanh(x);
  }
};

struct Deg2rad {
  template <class V>
  static V forward(V x) {
    return x * (pi / 180);
  }
};

struct Rad2deg {
  template <class V>
  static V forward(V x) {
    return x * (180 / pi);
  }
};

struct NanToNum {
  template <class V>
  static V forward(V x, V nan, V posinf, V neginf) {
    if constexpr (ComplexNumber<V>) {
      return {forward(x.real, nan.real, posinf.real, neginf.real), forward(x.imag, nan.real, posinf.real, neginf.real)};
    } else {
      return select(isfinite(x), x, select(isnan(x), nan, select(x > 0, posinf, neginf)));
    }
  }
};

struct FrexpExponent {
  static constexpr bool kScalarOnly = true;
  template <class V>
  static V forward(V x) {
    if (x == 0 || !isfinite(x)) return 0;
    const int64_t biased = std::bit_cast<int64_t>(abs(double{x})) >> 52;
    return biased != 0 ? static_cast<V>(biased - 1022) : std::logb(x) + 1;
  }
};

}  // namespace rush::formulas
