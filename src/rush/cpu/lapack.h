#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "rush/core/dtype.h"
#include "rush/core/error.h"

namespace rush::cpu {

/// A routine of LAPACK's C interface, for column-major matrices. The library is loaded when the first one is made.
/// A call uses the calling thread alone, so that results do not depend on the number of threads.
class LapackRoutine {
 public:
  /// `name` lacks the letter for the dtype. `complex_name` is for the routines that change theirs, such as syevd.
  LapackRoutine(DType dtype, std::string_view name, std::string_view complex_name = {});

  /// Passes int64_t as LAPACK's integer, and anything else as it is. Returns `info`, and throws if that is negative.
  template <class... Args>
  int operator()(Args... arguments) const {
    constexpr int kColumnMajor = 102;
    const auto function = reinterpret_cast<int (*)(int, decltype(narrowed(arguments))...)>(address_);
    const int info = function(kColumnMajor, narrowed(arguments)...);
    if (info < 0) fail_for_info(info);
    return info;
  }

  template <class T>
  static auto narrowed(T value) {
    if constexpr (std::is_same_v<T, int64_t>) {
      check(value <= INT32_MAX, "LAPACK takes sizes up to {}, but got {}", INT32_MAX, value);
      return static_cast<int>(value);
    } else {
      return value;
    }
  }

 private:
  [[noreturn]] void fail_for_info(int info) const;

  std::string_view name_;
  void* address_;
};

/// BLAS's trsm, which unlike LAPACK's solvers divides by a zero on the diagonal instead of stopping at it.
class TriangularSolver {
 public:
  TriangularSolver(DType dtype, bool left, bool upper, bool transposes, bool unitriangular);

  /// Replaces the `rows` by `columns` matrix b with the solution.
  void operator()(int64_t rows, int64_t columns, const void* a, int64_t a_stride, void* b, int64_t b_stride) const;

 private:
  void* address_;
  DType dtype_;
  char options_[4];
};

}  // namespace rush::cpu
