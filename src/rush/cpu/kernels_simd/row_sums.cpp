#include "rush/cpu/row_sums.h"

#include "rush/cpu/simd/vec.h"

namespace rush::cpu::RUSH_ISA {
namespace {

/// Adds the terms from `first` to `last`, which have one target, to kVectors of its sums, which stay in registers
/// meanwhile. With kVectors 0, it takes the columns that do not fill a vector.
template <int kVectors, class T>
void add_strip(const RowSums<T>& rows, int64_t first, int64_t last, int64_t column) {
  using V = Vec<T>;
  constexpr int kCount = kVectors > 0 ? kVectors : 1;
  constexpr int64_t kTermsAhead = 12;
  const int64_t left = rows.width - column;
  const auto load = [left](const T* source) { return kVectors > 0 ? V::load(source) : V::load(source, left); };
  T* sums = rows.sums + rows.targets[first] * rows.width + column;
  V totals[kCount];
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) totals[k] = load(sums + k * V::size);
  for (int64_t i = first; i < last; ++i) {
    const T* row = rows.table + rows.sources[i] * rows.width + column;
    const T* later =
        rows.table + rows.sources[i + kTermsAhead < rows.terms ? i + kTermsAhead : i] * rows.width + column;
    const V factor = rows.factors != nullptr ? rows.factors[i] : 1;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) {
      if (k * kVectorBytes % 64 == 0) __builtin_prefetch(later + k * V::size);
      totals[k] = fma(factor, load(row + k * V::size), totals[k]);
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) kVectors > 0 ? totals[k].store(sums + k * V::size) : totals[k].store(sums, left);
}

}  // namespace

template <class T>
void add_rows(const RowSums<T>& rows, int64_t begin, int64_t end) {
  constexpr int64_t kLanes = Vec<T>::size;
  constexpr int64_t kMostTogether = 64;  // So that their next strips are still in the cache.
  for (int64_t first = 0, last = 1; first < rows.terms; first = last++) {
    const int64_t target = rows.targets[first];
    if (target < begin || target >= end) continue;
    while (last < rows.terms && last < first + kMostTogether && rows.targets[last] == target) ++last;
    int64_t column = 0;
    for (; column + 8 * kLanes <= rows.width; column += 8 * kLanes) add_strip<8>(rows, first, last, column);
    for (; column + 2 * kLanes <= rows.width; column += 2 * kLanes) add_strip<2>(rows, first, last, column);
    for (; column + kLanes <= rows.width; column += kLanes) add_strip<1>(rows, first, last, column);
    if (column < rows.width) add_strip<0>(rows, first, last, column);
  }
}

template void add_rows(const RowSums<float>&, int64_t, int64_t);
template void add_rows(const RowSums<double>&, int64_t, int64_t);

}  // namespace rush::cpu::RUSH_ISA
