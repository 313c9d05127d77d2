#include "rush/cpu/distances.h"

#include "rush/cpu/simd/math.h"

namespace rush::cpu::RUSH_ISA {
namespace {

/// Folds each pair's differences with `add`. The points lie across the lanes, so three coordinates fill them too.
template <class T, class Add, class Finish>
void measure(const DistanceRow& row, Add add, Finish finish) {
  using V = Vec<T>;
  constexpr int64_t kVectors = 4;
  const auto* point = static_cast<const T*>(row.point);
  auto* distances = static_cast<T*>(row.distances);
  int64_t first = 0;
  for (; first + kVectors * V::size <= row.count; first += kVectors * V::size) {
    V totals[kVectors] = {0, 0, 0, 0};
    const T* others = static_cast<const T*>(row.others) + first;
    for (int64_t i = 0; i < row.coordinates; ++i, others += row.others_stride) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors; ++j) totals[j] = add(totals[j], V::load(others + j * V::size) - point[i]);
    }
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) finish(totals[j]).store(distances + first + j * V::size);
  }
  for (; first < row.count; first += V::size) {
    const int64_t count = row.count - first < V::size ? row.count - first : V::size;
    V total = 0;
    const T* others = static_cast<const T*>(row.others) + first;
    for (int64_t i = 0; i < row.coordinates; ++i, others += row.others_stride) {
      total = add(total, V::load(others, count) - point[i]);
    }
    finish(total).store(distances + first, count);
  }
}

template <class T>
[[gnu::noinline]] Vec<T> power(Vec<T> magnitude, double exponent) {
  return exp(log(magnitude) * exponent);
}

template <class T>
void measure_as(const DistanceRow& row) {
  using V = Vec<T>;
  const double p = row.p;
  const auto as_it_is = [](V total) { return total; };
  if (p == 0) return measure<T>(row, [](V total, V gap) { return total + select(gap == 0, 0, V(1)); }, as_it_is);
  if (p == 1) return measure<T>(row, [](V total, V gap) { return total + abs(gap); }, as_it_is);
  if (p == 2)
    return measure<T>(row, [](V total, V gap) { return fma(gap, gap, total); }, [](V total) { return sqrt(total); });
  if (p == math::kInfinity) return measure<T>(row, [](V total, V gap) { return maximum(total, abs(gap)); }, as_it_is);
  measure<T>(
      row, [p](V total, V gap) { return total + power(abs(gap), p); }, [p](V total) { return power(total, 1 / p); });
}

}  // namespace

void measure_distances(const DistanceRow& row) {
  (row.dtype == DType::Float64 ? measure_as<double> : measure_as<float>)(row);
}

}  // namespace rush::cpu::RUSH_ISA
