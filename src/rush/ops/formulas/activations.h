#pragma once

#include "rush/ops/formulas/formula.h"

namespace rush::formulas {

/// The standard normal density at 0.
inline constexpr double kNormalPeak = std::numbers::inv_sqrtpi / sqrt2;

struct Relu {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V x) {
    return select(x < V(0), V(0), x);
  }
};

struct Threshold {
  template <class V>
  static V forward(V x, V threshold, V value) {
    return select(x <= threshold, value, x);
  }
};

struct ThresholdBackward {
  static constexpr bool kIsCheap = true;
  template <class V>
  static V forward(V grad, V x, V threshold) {
    return select(x <= threshold, V(0), grad);
  }
};

struct LeakyRelu {
  template <class V>
  static V forward(V x, V slope) {
    return select(x > 0, x, x * slope);
  }
};

struct LeakyReluBackward {
  template <class V>
  static V forward(V grad, V x, V slope) {
    return select(x > 0, grad, grad * slope);
  }
};

struct Hardtanh {
  template <class V>
  static V forward(V x, V lowest, V highest) {
    return minimum(maximum(x, lowest), highest);
  }
};

struct Relu6 {
  template <class V>
  static V forward(V x) {
    return select(x > V(6), V(6), Relu::forward(x));
  }
};

struct HardtanhBackward {
  template <class V>
  static V forward(V grad, V x, V lowest, V highest) {
    return select(x <= lowest || x >= highest, V(0), grad);
  }
};

struct Sigmoid {
  template <class V>
  static V forward(V x) {
    return sigmoid(x);
  }
};

struct SigmoidBackward {
  template <class V>
  static V forward(V grad, V output) {
    return grad * conj((1 - output) * output);
  }
};

struct Tanh {
  template <class V>
  static V forward(V x) {
    return tanh(x);
  }
};

struct TanhBackward {
  template <class V>
  static V forward(V grad, V output) {
    return grad * conj(multiply_add(-output, output, V(1)));
  }
};

/// For very negative x, exp(-x) overflows and the quotient is -0, the correct limit.
struct Silu {
  template <class V>
  static V forward(V x) {
    return x / (1 + exp(-x));
  }
};

struct SiluBackward {
  template <class V>
  static V forward(V grad, V x) {
    const V gate = sigmoid(x);
    return grad * conj(gate * multiply_add(x, 1 - gate, V(1)));
  }
};

struct Gelu {
  template <class V>
  static V forward(V x) {
    return x * gelu_gate(x);
  }
};

struct GeluBackward {
  template <class V>
  static V forward(V grad, V x) {
    const V density = exp(-0.5 * x * x) * kNormalPeak;
    return grad * multiply_add(x, density, gelu_gate(x));
  }
};

/// The approximate gate is (1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3). As sigmoid(2u) it is cheaper,
/// and does not cancel for negative x.
inline constexpr double kGeluLinear = 4 * kNormalPeak;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

struct TanhGelu {
  template <class V>
  static V forward(V x) {
    return x / (1 + exp(x * multiply_add<V>(x * x, -kGeluCubic, -kGeluLinear)));
  }
};

struct TanhGeluBackward {
  template <class V>
  static V forward(V grad, V x) {
    const V gate = sigmoid(x * multiply_add<V>(x * x, kGeluCubic, kGeluLinear));
    const V inner_slope = multiply_add<V>(x * x, 3 * kGeluCubic, kGeluLinear);
    return grad * gate * multiply_add(x * (1 - gate), inner_slope, V(1));
  }
};

struct Softplus {
  template <class V>
  static V forward(V x, V beta, V threshold) {
    return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
  }
};

struct SoftplusBackward {
  template <class V>
  static V forward(V grad, V x, V beta, V threshold) {
    return select(x * beta > threshold, grad, grad * sigmoid(x * beta));
  }
};

struct LogSigmoid {
  template <class V>
  static V forward(V x) {
    return minimum(x, V(0)) - log1p(exp(-abs(x)));
  }
};

struct LogSigmoidBackward {
  template <class V>
  static V forward(V grad, V x) {
    return grad / (1 + exp(x));
  }
};

struct Mish {
  /// tanh(softplus(x)) with one exponential. From 20 up it is 1.
  template <class V>
  static V gate(V x) {
    const V growth = exp(minimum(x, V(20)));
    const V excess = growth * (growth + 2);
    return excess / (excess + 2);
  }

  template <class V>
  static V forward(V x) {
    return x * gate(x);
  }
};

struct MishBackward {
  template <class V>
  static V forward(V grad, V x) {
    const V gate = Mish::gate(x);
    return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
  }
};

struct Elu {
  template <class V>
  static V forward(V x, V alpha, V scale, V input_scale) {
    return select(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
  }
};

struct EluBackward {
  template <class V>
  static V forward(V grad, V alpha, V scale, V input_scale, V x) {
    return grad * select(x > 0, scale, input_scale * alpha * scale * exp(x * input_scale));
  }
};

struct EluBackwardFromResult {
  template <class V>
  static V forward(V grad, V alpha, V scale, V input_scale, V result) {
    return grad * select(result > 0, scale, input_scale * (result + alpha * scale));
  }
};

struct Celu {
  template <class V>
  static V forward(V x, V alpha) {
    return select(x > 0, x, expm1(x / alpha) * alpha);
  }
};

struct Hardsigmoid {
  template <class V>
  static V forward(V x) {
    return select(x <= -3, V(0), select(x >= 3, V(1), (x + 3) / 6));
  }
};

struct HardsigmoidBackward {
  template <class V>
  static V forward(V grad, V x) {
    return select(abs(x) < 3, grad * (1.0 / 6), V(0));
  }
};

struct Hardswish {
  template <class V>
  static V forward(V x) {
    return x * Hardsigmoid::forward(x);
  }
};

struct HardswishBackward {
  template <class V>
  static V forward(V grad, V x) {
    return select(x <= -3, V(0), select(x < 3, grad * (x / 3 + 0.5), grad));
  }
};

struct Hardshrink {
  template <class V>
  static V forward(V x, V lambda) {
    return select(abs(x) <= lambda, V(0), x);
  }
};

struct Softshrink {
  template <class V>
  static V forward(V x, V lambda) {
    return select(abs(x) <= lambda, x * 0, x - copysign(lambda, x));
  }
};

struct ShrinkBackward {
  template <class V>
  static V forward(V grad, V x, V lambda) {
    return select(abs(x) <= lambda, V(0), grad);
  }
};

}  // namespace rush::formulas
