#pragma once

// LAPACK's unblocked algorithms for real, column-major matrices. At these sizes the library's own set-up takes longer
// than the arithmetic, and holds a lock that keeps the threads from sharing a batch.

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace rush::cpu::small {

inline constexpr int64_t kLargestSize = 10;

/// Calls `body(size)`, with a constant for the sizes of geometry, whose loops then unroll.
template <class Body>
decltype(auto) with_size(int64_t size, const Body& body) {
  switch (size) {
    case 2: return body(std::integral_constant<int64_t, 2>());
    case 3: return body(std::integral_constant<int64_t, 3>());
    case 4: return body(std::integral_constant<int64_t, 4>());
    default: return body(size);
  }
}

/// As getrf, for a square matrix.
template <class T, class Size>
int factor_lu(T* a, Size size, int32_t* pivots) {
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
    for (int64_t k = j + 1; k < size; ++k) {
      T* later = a + k * size;
      for (int64_t i = j + 1; i < size; ++i) later[i] -= column[i] * later[j];
    }
  }
  return info;
}

/// As getrs without transposing, for one right-hand side.
template <class T, class Size>
void solve_lu(const T* lu, Size size, const int32_t* pivots, T* b) {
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

/// The same with the transpose.
template <class T, class Size>
void solve_transposed_lu(const T* lu, Size size, const int32_t* pivots, T* b) {
  for (int64_t i = 0; i < size; ++i) {
    T rest = b[i];
    for (int64_t j = 0; j < i; ++j) rest -= lu[i * size + j] * b[j];
    b[i] = rest / lu[i * size + i];
  }
  for (int64_t i = size - 2; i >= 0; --i) {
    for (int64_t j = size - 1; j > i; --j) b[i] -= lu[i * size + j] * b[j];
  }
  for (int64_t j = size - 1; j >= 0; --j) std::swap(b[j], b[pivots[j] - 1]);
}

/// As potrf.
template <class T, class Size>
int factor_cholesky(T* a, Size size, bool upper) {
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

/// Applies I - tau v v^T to `x`, where v is 1 followed by the rest of `v`.
template <class T>
void reflect(const T* v, T tau, T* x, int64_t length) {
  T product = x[0];
  for (int64_t i = 1; i < length; ++i) product += v[i] * x[i];
  product *= tau;
  x[0] -= product;
  for (int64_t i = 1; i < length; ++i) x[i] -= product * v[i];
}

/// As geqrf.
template <class T>
void factor_qr(T* a, int64_t rows, int64_t columns, T* tau) {
  for (int64_t j = 0; j < rows && j < columns; ++j) {
    T* column = a + j * rows + j;
    const int64_t length = rows - j;
    bool is_reduced = true;
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) {
      is_reduced &= i == 0 || column[i] == 0;
      squares += static_cast<double>(column[i]) * column[i];
    }
    tau[j] = 0;
    if (is_reduced) continue;
    double norm = std::sqrt(squares);
    if (!(squares > 1e-280 && squares < 1e280)) {
      norm = 0;
      for (int64_t i = 0; i < length; ++i) norm = std::hypot(norm, column[i]);
    }
    const double beta = -std::copysign(norm, column[0]);
    const double scale = 1 - column[0] / beta;
    tau[j] = static_cast<T>(scale);
    for (int64_t i = 1; i < length; ++i) column[i] = static_cast<T>(column[i] / -beta / scale);
    column[0] = static_cast<T>(beta);
    for (int64_t k = 1; j + k < columns; ++k) reflect(column, tau[j], column + k * rows, length);
  }
}

/// As orgqr: replaces the first `rank` columns' reflectors, and the columns after them, with those of Q.
template <class T>
void multiply_reflectors(T* a, int64_t rows, int64_t columns, int64_t rank, const T* tau) {
  for (int64_t j = columns - 1; j >= 0; --j) {
    T* column = a + j * rows;
    for (int64_t k = 1; j < rank && j + k < columns; ++k) reflect(column + j, tau[j], column + k * rows + j, rows - j);
    for (int64_t i = 0; i < rows; ++i) column[i] = i > j && j < rank ? -tau[j] * column[i] : 0;
    column[j] = j < rank ? 1 - tau[j] : 1;
  }
}

}  // namespace rush::cpu::small
