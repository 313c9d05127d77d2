#pragma once

// The reducers of ops/reductions.yaml.

#include "rush/cuda/device/reduce.cuh"
#include "rush/cuda/device/reductions.h"

namespace rush::cuda {

/// Integers wrap, which only unsigned arithmetic may do.
template <class T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, uint64_t, Compute<T>>;

template <class T>
T apply_term(Term term, T x) {
  if constexpr (std::is_floating_point_v<T>) {
    if (term == Term::ZeroForNan) return std::isnan(x) ? 0 : x;
    if (term == Term::Magnitude) return std::abs(x);
    if (term == Term::Square) return x * x;
  }
  return x;
}

template <class T>
struct Sum : BasicReducer<T, Accumulator<T>, ReductionOperands> {
  using Sum::BasicReducer::BasicReducer;

  Accumulator<T> term(Compute<T> x, Compute<T> /*y*/, int64_t /*position*/) const {
    return apply_term(this->operands.term, x);
  }

  void finish(Accumulator<T> sum) const {
    const ReductionOperands& operands = this->operands;
    if constexpr (kIsComplex<T>) {
      sum = {sum.real / operands.divisor, sum.imag / operands.divisor};
    } else if constexpr (!std::is_integral_v<T>) {
      sum = operands.takes_root ? std::sqrt(sum) : sum / static_cast<Compute<T>>(operands.divisor);
    }
    operands.result.store(this->output, sum);
  }
};

template <class T>
struct Product : BasicReducer<T, Accumulator<T>, ReductionOperands> {
  using Product::BasicReducer::BasicReducer;
  using State = Accumulator<T>;

  static State identity() { return 1; }
  static State term(Compute<T> x, Compute<T> /*y*/, int64_t /*position*/) { return x; }
  static State combine(State a, State b) { return a * b; }
  void finish(State product) const { this->operands.result.store(this->output, product); }
};

template <class T>
struct Xor : BasicReducer<T, uint64_t, ReductionOperands> {
  using Xor::BasicReducer::BasicReducer;

  static uint64_t term(T x, T /*y*/, int64_t /*position*/) { return x; }
  static uint64_t combine(uint64_t a, uint64_t b) { return a ^ b; }
  void finish(uint64_t bits) const { this->operands.result.store(this->output, bits); }
};

template <class T>
struct CountNonzero : BasicReducer<T, int64_t, ReductionOperands> {
  using CountNonzero::BasicReducer::BasicReducer;

  static int64_t term(Compute<T> x, Compute<T> /*y*/, int64_t /*position*/) { return x == 0 ? 0 : 1; }

  void finish(int64_t count) const {
    const ReductionOperands& operands = this->operands;
    if (operands.tally != Tally::Count) count = operands.tally == Tally::Any ? count > 0 : count == operands.length;
    operands.result.store(this->output, count);
  }
};

/// NaN beats any number.
template <class T>
bool beats(T a, T b, bool seeks_largest) {
  return (seeks_largest ? a > b : a < b) || (std::isnan(a) && !std::isnan(b));
}

template <class T>
struct Bound : BasicReducer<T, Compute<T>, ReductionOperands> {
  using Bound::BasicReducer::BasicReducer;
  using State = Compute<T>;

  State identity() const { return this->operands.seeks_largest ? lowest<State>() : highest<State>(); }
  State term(State x, State /*y*/, int64_t /*position*/) const { return apply_term(this->operands.term, x); }
  State combine(State a, State b) const { return beats(b, a, this->operands.seeks_largest) ? b : a; }
  void finish(State bound) const { this->operands.result.store(this->output, bound); }
};

template <class T>
struct Located {
  int64_t index;
  T value;
};

/// The first of equals wins.
template <class T>
struct Extreme : BasicReducer<T, Located<Compute<T>>, ReductionOperands> {
  using Extreme::BasicReducer::BasicReducer;
  using Value = Compute<T>;
  using State = Located<Value>;

  State identity() const {
    return {highest<int64_t>(), this->operands.seeks_largest ? lowest<Value>() : highest<Value>()};
  }
  static State term(Value x, Value /*y*/, int64_t position) { return {position, x}; }

  State combine(State a, State b) const {
    const bool seeks_largest = this->operands.seeks_largest;
    const bool takes_b =
        b.index < a.index ? !beats(a.value, b.value, seeks_largest) : beats(b.value, a.value, seeks_largest);
    return {takes_b ? b.index : a.index, takes_b ? b.value : a.value};
  }

  void finish(const State& best) const {
    this->operands.result.store(this->output, best.value);
    this->operands.second_result.store(this->output, best.index);
  }
};

template <class T>
struct Spread : BasicReducer<T, Moments<Compute<T>>, ReductionOperands> {
  using Spread::BasicReducer::BasicReducer;
  using Value = Compute<T>;

  static Moments<Value> term(Value x, Value /*y*/, int64_t /*position*/) { return Moments<Value>::of(x); }

  void finish(const Moments<Value>& moments) const {
    const ReductionOperands& operands = this->operands;
    const auto lost = static_cast<Value>(moments.count == 0 ? __builtin_nan("") : 0);
    const Value variance = moments.squares / static_cast<Value>(operands.divisor) + lost;
    operands.result.store(this->output, operands.takes_root ? std::sqrt(variance) : variance);
    operands.second_result.store(this->output, moments.mean + lost);
  }
};

}  // namespace rush::cuda
