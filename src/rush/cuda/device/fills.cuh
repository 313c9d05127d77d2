#pragma once

// Tensors made from nothing: progressions and random numbers.

#include "rush/cuda/device/complex.cuh"
#include "rush/cuda/device/fills.h"

namespace rush::cuda {

__global__ void store_pair(const __grid_constant__ PairArguments a) {
  a.target[0] = a.first;
  a.target[1] = a.second;
}

inline double step_at(const EvenSteps& steps, int64_t index, int64_t count) {
  const bool is_early = index < count / 2 || count == 1;
  return std::fma(steps.step, static_cast<double>(is_early ? index : index - (count - 1)),
                  is_early ? steps.start : steps.end);
}

struct IntegerProgression {
  static int64_t at(const TableArguments& a, int64_t index) {
    return static_cast<int64_t>(a.first_integer + a.integer_step * index);
  }
};

struct Progression {
  /// The product is rounded by itself, as on the CPU, so that a step that should reach zero does.
  static double at(const TableArguments& a, int64_t index) {
    return a.real.start + __dmul_rn(a.real.step, static_cast<double>(index));
  }
};

struct Linspace {
  static Complex<double> at(const TableArguments& a, int64_t index) {
    return {step_at(a.real, index, a.count), step_at(a.imag, index, a.count)};
  }
};

struct Logspace {
  static double at(const TableArguments& a, int64_t index) { return std::pow(a.base, step_at(a.real, index, a.count)); }
};

struct ComplexLogspace {
  static Complex<double> at(const TableArguments& a, int64_t index) {
    return formulas::pow(Complex<double>(a.base), Linspace::at(a, index));
  }
};

template <class Function>
__global__ void tabulate(const __grid_constant__ TableArguments a) {
  for (int64_t index = grid_index(); index < a.count; index += grid_size()) {
    store_as(a.out + index * a.itemsize, a.dtype, Function::at(a, index));
  }
}

/// One draw of Philox as four floats or two doubles.
template <class Real>
struct Uniforms {
  static constexpr int kCount = sizeof(Philox::Words) / sizeof(Real);

  /// In [0, 1).
  Real closed(int i) const {
    if constexpr (std::is_same_v<Real, float>) {
      return Philox::uniform(words.of[i]);
    } else {
      return Philox::uniform(words.of[2 * i], words.of[2 * i + 1]);
    }
  }

  /// In (0, 1), and finer near 0, for taking its logarithm.
  Real open(int i) const {
    if constexpr (std::is_same_v<Real, float>) {
      return min((static_cast<float>(words.of[i]) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
    } else {
      return min((static_cast<double>(wide(i)) + 0.5) * 0x1p-64, 1 - 0x1p-53);
    }
  }

  uint64_t wide(int i) const { return (uint64_t{words.of[2 * i]} << 32) | words.of[2 * i + 1]; }

  Philox::Words words;
};

// A distribution's at<T>() gives element `i` of a draw. Its first two arguments are the parameters.

struct Uniform {
  template <class T, class Real>
  static T at(Real from, Real to, const Uniforms<Real>& draw, int i, const RandomArguments& /*a*/) {
    const T value = convert<T>(std::fma(draw.closed(i), to - from, from));
    // Rounding can carry a value to the end, which is not in the range.
    return widen(value) < widen(convert<T>(to)) ? value : convert<T>(from);
  }
};

/// Box and Muller's method. The compiler shares the work of each pair.
struct Normal {
  template <class T, class Real>
  static T at(Real mean, Real deviation, const Uniforms<Real>& draw, int i, const RandomArguments& /*a*/) {
    const Real radius = std::sqrt(-2 * std::log(draw.open(i & ~1)));
    const Real half_turns = 2 * draw.closed(i | 1);
    return convert<T>(mean + deviation * radius * ((i & 1) == 0 ? cospi(half_turns) : sinpi(half_turns)));
  }
};

struct LogNormal {
  template <class T, class Real>
  static T at(Real mean, Real deviation, const Uniforms<Real>& draw, int i, const RandomArguments& a) {
    return convert<T>(std::exp(Normal::at<Real>(mean, deviation, draw, i, a)));
  }
};

struct Exponential {
  template <class T, class Real>
  static T at(Real rate, Real /*unused*/, const Uniforms<Real>& draw, int i, const RandomArguments& /*a*/) {
    return convert<T>(-std::log(draw.open(i)) / rate);
  }
};

struct Cauchy {
  template <class T, class Real>
  static T at(Real median, Real scale, const Uniforms<Real>& draw, int i, const RandomArguments& /*a*/) {
    return convert<T>(median + scale * cospi(draw.open(i)) / sinpi(draw.open(i)));
  }
};

struct Geometric {
  template <class T, class Real>
  static T at(Real log_failure, Real /*unused*/, const Uniforms<Real>& draw, int i, const RandomArguments& /*a*/) {
    return convert<T>(std::ceil(std::log(draw.open(i)) / log_failure));
  }
};

/// `integer_range` is the probability times 2^32.
struct Bernoulli {
  template <class T>
  static T at(float /*unused*/, float /*unused*/, const Uniforms<float>& draw, int i, const RandomArguments& a) {
    return convert<T>(draw.words.of[i] < a.integer_range);
  }
};

struct Integers {
  template <class T>
  static T at(double /*unused*/, double /*unused*/, const Uniforms<double>& draw, int i, const RandomArguments& a) {
    const uint64_t offset = a.integer_range == 0 ? draw.wide(i) : __umul64hi(draw.wide(i), a.integer_range);
    return convert<T>(static_cast<int64_t>(a.first_integer + offset));
  }
};

/// An element's value depends on its place in memory and on the generator, and not on the grid.
template <class Distribution, class T, class Real>
__global__ void fill_randomly(const __grid_constant__ RandomArguments a) {
  constexpr int kCount = Uniforms<Real>::kCount;
  using Group = Packet<T, kCount>;
  const bool is_aligned = reinterpret_cast<uintptr_t>(a.out) % alignof(Group) == 0;
  for (int64_t index = grid_index(); index * kCount < a.count; index += grid_size()) {
    const Uniforms<Real> draw = {a.philox.draw(index)};
    Group group;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      group.items[i] = Distribution::template at<T>(static_cast<Real>(a.parameters[0]),
                                                    static_cast<Real>(a.parameters[1]), draw, i, a);
    }
    if (is_aligned && (index + 1) * kCount <= a.count) {
      static_cast<Group*>(a.out)[index] = group;
      continue;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (index * kCount + i < a.count) static_cast<T*>(a.out)[index * kCount + i] = group.items[i];
    }
  }
}

template <class T, class Probability>
__global__ void bernoulli_each(const __grid_constant__ RandomArguments a) {
  for (int64_t index = grid_index(); index < a.count; index += grid_size()) {
    const auto p = widen(static_cast<const Probability*>(a.probabilities)[index]);
    a.errors.check(p >= 0 && p <= 1, "Expected p_in >= 0 && p_in <= 1 to be true, but got {}", p);
    static_cast<T*>(a.out)[index] = convert<T>(Uniforms<Compute<Probability>>{a.philox.draw(index)}.closed(0) < p);
  }
}

}  // namespace rush::cuda
