#pragma once

// LAPACK's unblocked algorithms for real, column-major matrices. At these sizes the library's own set-up takes longer
// than the arithmetic, and holds a lock that keeps the threads from sharing a batch.

#include <cmath>
#include <cstdint>
#include <utility>

namespace rush::cpu::small {

inline constexpr int64_t kLargestSize = 10;

/// As getrf, for a square matrix.
template <class T>
int factor_lu(T* a, int64_t size, int32_t* pivots) {
  int info = 0;
  for (int64_t j = 0; j < size; ++j) {
    T* column = a + j * size;
    int64_t pivot = j;
    for (int64_t i = j + 1; i < size; ++i) pivot = std::abs(column[i]) > std::abs(column[pivot]) ? i : pivot;
    pivots[j] = static_cast<int32_t>(pivot + 1);
    if (column[pivot] == 0) {
      if (info == 0) info = static_cast<int>(j + 1);
      continue;
    }
    for (int64_t k = 0; k < size; ++k) std::swap(a[k * size + j], a[k * size + pivot]);
    for (int64_t i = j + 1; i < size; ++i) column[i] /= column[j];
    for (T* later = column + size; later != a + size * size; later += size) {
      for (int64_t i = j + 1; i < size; ++i) later[i] -= column[i] * later[j];
    }
  }
  return info;
}

/// As getrs without transposing, for one right-hand side.
template <class T>
void solve_lu(const T* lu, int64_t size, const int32_t* pivots, T* b) {
  for (int64_t j = 0; j < size; ++j) std::swap(b[j], b[pivots[j] - 1]);
  for (int64_t i = 1; i < size; ++i) {
    T rest = b[i];
    for (int64_t j = 0; j < i; ++j) rest -= lu[j * size + i] * b[j];
    b[i] = rest;
  }
  for (int64_t i = size - 1; i >= 0; --i) {
    T rest = b[i];
    for (int64_t j = size - 1; j > i; --j) rest -= lu[j * size + i] * b[j];
    b[i] = rest / lu[i * size + i];
  }
}

/// As potrf.
template <class T>
int factor_cholesky(T* a, int64_t size, bool upper) {
  const auto lower = [&](int64_t row, int64_t column) -> T& {
    return upper ? a[row * size + column] : a[column * size + row];
  };
  for (int64_t j = 0; j < size; ++j) {
    for (int64_t i = j; i < size; ++i) {
      T rest = lower(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= lower(i, k) * lower(j, k);
      if (i == j && !(rest > 0)) return static_cast<int>(j + 1);
      lower(i, j) = i == j ? std::sqrt(rest) : rest / lower(j, j);
    }
  }
  return 0;
}

}  // namespace rush::cpu::small
