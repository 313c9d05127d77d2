#pragma once

// Loops over packed elements whose body is written once, for whole vectors and for the last partial one alike.

#include <cstdint>

#include "rush/cpu/reducer.h"
#include "rush/cpu/simd/vec.h"

/// Goes after a lambda's parameters.
#define RUSH_INLINE_BODY __attribute__((always_inline))

namespace rush::cpu::RUSH_ISA {

/// The place of a whole vector in a row.
template <class T>
struct WholeVector {
  static constexpr int64_t count = Vec<T>::size;
  int64_t index;

  RUSH_SIMD_INLINE Vec<T> load(const T* row, Vec<T> /*fill*/ = 0) const { return Vec<T>::load(row + index); }
  RUSH_SIMD_INLINE void store(T* row, Vec<T> x) const { x.store(row + index); }
  RUSH_SIMD_INLINE Vec<T> zero_the_rest(Vec<T> x) const { return x; }
};

/// The place of a row's last `count` elements.
template <class T>
struct PartialVector {
  int64_t count;
  int64_t index;

  RUSH_SIMD_INLINE Vec<T> load(const T* row, Vec<T> fill = 0) const { return Vec<T>::load(row + index, count, fill); }
  RUSH_SIMD_INLINE void store(T* row, Vec<T> x) const { x.store(row + index, count); }
  RUSH_SIMD_INLINE Vec<T> zero_the_rest(Vec<T> x) const { return select(Vec<T>::iota() < count, x, 0); }
};

/// Calls body(place) for each vector from `begin` to `end`.
template <class T, class Body>
RUSH_SIMD_INLINE void for_each_vector(int64_t begin, int64_t end, Body body) {
  for (; begin + Vec<T>::size <= end; begin += Vec<T>::size) body(WholeVector<T>{begin});
  if (begin < end) body(PartialVector<T>{end - begin, begin});
}

/// Folds term(place) over the vectors from `begin` to `end`, in kChains independent chains to hide latency.
template <class T, int kChains, class State, class Term, class Combine>
RUSH_SIMD_INLINE State fold_vectors(int64_t begin, int64_t end, State identity, Term term, Combine combine) {
  constexpr int64_t kStep = int64_t{kChains} * Vec<T>::size;
  State total = identity;
  if (kChains > 1 && begin + kStep <= end) {
    State chains[kChains];
#pragma GCC unroll 4
    for (State& chain : chains) chain = identity;
    for (; begin + kStep <= end; begin += kStep) {
#pragma GCC unroll 4
      for (int64_t k = 0; k < kChains; ++k) {
        chains[k] = combine(chains[k], term(WholeVector<T>{begin + k * Vec<T>::size}));
      }
    }
    total = chains[0];
#pragma GCC unroll 4
    for (int k = 1; k < kChains; ++k) total = combine(total, chains[k]);
  }
  for_each_vector<T>(begin, end, [&](auto place) RUSH_INLINE_BODY { total = combine(total, term(place)); });
  return total;
}

template <class V>
struct Two {
  V first;
  V second;
};

/// Sums start afresh this often and continue in double, which keeps long ones accurate.
inline constexpr int64_t kSumBlock = 2048;

/// The sum of term(place) over a row.
template <class T, int kChains = 4, class Term>
RUSH_SIMD_INLINE double sum_over(int64_t length, Term term) {
  using V = Vec<T>;
  double total = 0;
  for (int64_t begin = 0; begin < length; begin += kSumBlock) {
    total += horizontal_sum(fold_vectors<T, kChains>(
        begin, length - begin < kSumBlock ? length : begin + kSumBlock, V(0),
        [&](auto place) RUSH_INLINE_BODY { return place.zero_the_rest(term(place)); }, [](V a, V b) { return a + b; }));
  }
  return total;
}

/// The same for a term that gives Two vectors.
template <class T, class Term>
RUSH_SIMD_INLINE Two<double> two_sums_over(int64_t length, Term term) {
  using Pair = Two<Vec<T>>;
  const auto masked = [&](auto place) RUSH_INLINE_BODY {
    const Pair terms = term(place);
    return Pair{place.zero_the_rest(terms.first), place.zero_the_rest(terms.second)};
  };
  const auto add = [](Pair a, Pair b) { return Pair{a.first + b.first, a.second + b.second}; };
  Two<double> totals{0, 0};
  for (int64_t begin = 0; begin < length; begin += kSumBlock) {
    const int64_t end = length - begin < kSumBlock ? length : begin + kSumBlock;
    const Pair sums = fold_vectors<T, 2>(begin, end, Pair{0, 0}, masked, add);
    totals.first += horizontal_sum(sums.first);
    totals.second += horizontal_sum(sums.second);
  }
  return totals;
}

/// From the sums of the distances to a rough mean and of their squares. The first sum cancels that mean's rounding.
inline Moments corrected_moments(double count, double rough_mean, double distances, double squares) {
  const double shift = distances / count;
  const double excess = distances * shift;
  return {count, rough_mean + shift, squares < excess ? 0 : squares - excess};
}

/// How many elements give the rough mean. With a quarter of them, the squares around it come to at most five times
/// those around the true mean, however large that is, so their difference keeps its precision.
constexpr int64_t sample_size(int64_t count) { return count <= 32 ? count : (count / 4 + 32) / 32 * 32; }

template <class T>
RUSH_SIMD_INLINE Moments row_moments(const T* row, int64_t length) {
  const auto count = static_cast<double>(length);
  const int64_t sample = sample_size(length);
  const double sum = sum_over<T>(sample, [&](auto place) RUSH_INLINE_BODY { return place.load(row); });
  const auto rough_mean = static_cast<T>(sum * (1 / static_cast<double>(sample)));
  const auto [distances, squares] = two_sums_over<T>(length, [&](auto place) RUSH_INLINE_BODY {
    const Vec<T> distance = place.load(row) - rough_mean;
    return Two<Vec<T>>{distance, distance * distance};
  });
  return corrected_moments(count, rough_mean, distances, squares);
}

}  // namespace rush::cpu::RUSH_ISA
