#pragma once

// Note [Errors on the device]
// A kernel that meets bad data does not trap, which would end the process's use of the GPU. It reports through an
// ErrorSink, skips the element and carries on. The first report lands in host memory, and the next synchronisation
// raises it as an ordinary exception. Until then the operator's result holds unspecified values.

#include <cstdint>

#include "rush/core/error.h"

#ifdef __CUDACC_RTC__
namespace rush {
/// As in core/error.h, which is empty in device code.
enum class ErrorKind : uint8_t { Runtime, Index, Value };
}  // namespace rush
#endif

namespace rush::cuda {

struct ErrorRecord {
  enum State : uint32_t { kEmpty, kBeingWritten, kComplete };
  static constexpr int kMostValues = 4;
  static constexpr int kMostCharacters = 200;

  uint32_t state;
  uint32_t kind;
  uint32_t real_values;  // One bit for each value that is a double's bits.
  const char* operator_name;
  int64_t values[kMostValues];
  char pattern[kMostCharacters];
};

/// A member of a kernel's arguments, from error_sink().
struct ErrorSink {
  ErrorRecord* record;
  const char* operator_name;  // In host memory: only passed along.

#ifdef __CUDACC_RTC__
  /// Takes a pattern and numbers as check() does, and returns `condition`:
  ///   if (!errors.check<ErrorKind::Index>(index < size, "index {} is out of bounds for size {}", index, size)) return;
  template <ErrorKind kKind = ErrorKind::Runtime, class... Numbers>
  bool check(bool condition, const char* pattern, Numbers... numbers) const {
    static_assert(sizeof...(Numbers) <= ErrorRecord::kMostValues);
    if (condition) return true;
    volatile ErrorRecord& target = *record;
    if (target.state != ErrorRecord::kEmpty) return false;
    if (atomicCAS(&record->state, ErrorRecord::kEmpty, ErrorRecord::kBeingWritten) != ErrorRecord::kEmpty) return false;
    [[maybe_unused]] int position = 0;
    uint32_t real_values = 0;
    ((real_values |= std::is_floating_point_v<Numbers> << position, target.values[position++] = bits_of(numbers)), ...);
    target.real_values = real_values;
    target.kind = static_cast<uint32_t>(kKind);
    target.operator_name = operator_name;
    int length = 0;
#pragma unroll 1
    for (; length + 1 < ErrorRecord::kMostCharacters && pattern[length] != 0; ++length) {
      target.pattern[length] = pattern[length];
    }
    target.pattern[length] = 0;
    __threadfence_system();
    target.state = ErrorRecord::kComplete;
    return false;
  }

  template <class Number>
  static int64_t bits_of(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      return std::bit_cast<int64_t>(static_cast<double>(number));
    } else {
      return static_cast<int64_t>(number);
    }
  }
#endif
};

}  // namespace rush::cuda

#ifdef __CUDACC_RTC__
namespace rush {

/// Formulas call check() with no sink at hand, so each thread of a kernel whose formula may fail first stores the
/// launch's sink here.
inline cuda::ErrorSink& formula_errors() {
  __shared__ cuda::ErrorSink sink;
  return sink;
}

/// Unlike on the CPU, this returns when the condition fails.
template <ErrorKind kKind = ErrorKind::Runtime, class... Numbers>
bool check(bool condition, const char* pattern, Numbers... numbers) {
  return condition || formula_errors().check<kKind>(false, pattern, numbers...);
}

}  // namespace rush
#endif
