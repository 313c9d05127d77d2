#pragma once

#include "rush/ops/formulas/formula.h"

namespace rush::formulas {

struct Eq {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a == b;
  }
};

struct Ne {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a != b;
  }
};

struct Lt {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a < b;
  }
};

struct Le {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a <= b;
  }
};

struct Gt {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a > b;
  }
};

struct Ge {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return a >= b;
  }
};

struct LogicalNot {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return x == V(0);
  }
};

struct LogicalAnd {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return (a != V(0)) & (b != V(0));
  }
};

struct LogicalOr {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return (a != V(0)) | (b != V(0));
  }
};

struct LogicalXor {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V a, V b) {
    return (a != V(0)) != (b != V(0));
  }
};

struct Isnan {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return isnan(x);
  }
};

struct Isinf {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return isinf(x);
  }
};

struct Isfinite {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return isfinite(x);
  }
};

struct Isposinf {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return isinf(x) && x > V(0);
  }
};

struct Isneginf {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return isinf(x) && V(0) > x;
  }
};

struct Isreal {
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    if constexpr (ComplexNumber<V>) {
      return x.imag == 0;
    } else {
      return isnan(x) || !isnan(x);
    }
  }
};

struct Signbit {
  static constexpr bool kIsCheap = true;
  static constexpr bool kPredicate = true;
  template <class V>
  static auto forward(V x) {
    return signbit(x);
  }
};

struct Maximum {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return maximum(a, b);
  }
};

struct Minimum {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return minimum(a, b);
  }
};

/// NaN only if both are.
struct Fmax {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return select(isnan(a) || b > a, b, a);
  }
};

struct Fmin {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V a, V b) {
    return select(isnan(a) || b < a, b, a);
  }
};

/// Where the bounds cross, the upper one wins.
struct Clamp {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x, V lowest, V highest) {
    return minimum(maximum(x, lowest), highest);
  }
};

struct Where {
  template <class V>
  static V forward(V condition, V yes, V no) {
    return select(condition != V(0), yes, no);
  }
};

struct MaskedFill {
  template <class V>
  static V forward(V x, V mask, V value) {
    return select(mask != V(0), value, x);
  }
};

}  // namespace rush::formulas
