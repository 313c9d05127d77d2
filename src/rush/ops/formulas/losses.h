#pragma once

#include "rush/ops/formulas/formula.h"

namespace rush::formulas {

struct Huber {
  template <class V>
  static V forward(V x, V target, V delta, V divisor) {
    const V distance = abs(x - target);
    const V inner = minimum(distance, delta);
    return inner * (distance - V(0.5) * inner) / divisor;
  }
};

struct HuberBackward {
  template <class V>
  static V forward(V grad, V x, V target, V delta, V divisor) {
    return minimum(maximum(x - target, -delta), delta) / divisor * grad;
  }
};

/// (1 - target) softplus(x) + positive softplus(-x). Both terms have one sign, so a tiny loss keeps its accuracy.
struct LogisticLoss {
  template <class V>
  static V forward(V x, V target, V positive) {
    const V tail = log1p(exp(-abs(x)));
    return (1 - target) * (maximum(x, V(0)) + tail) + positive * (maximum(-x, V(0)) + tail);
  }
};

struct LogisticLossSlope {
  template <class V>
  static V forward(V x, V target, V positive) {
    const V small = exp(-abs(x));
    const auto is_positive = x > V(0);
    return ((1 - target) * select(is_positive, V(1), small) - positive * select(is_positive, small, V(1))) /
           (1 + small);
  }
};

}  // namespace rush::formulas
