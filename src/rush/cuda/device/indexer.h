#pragma once

#include <cstdint>

namespace rush::cuda {

/// Divides by a fixed positive number. Below 2^31 that takes a multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  int64_t value;
  uint32_t multiplier;
  uint32_t shift;

#ifdef __CUDACC_RTC__
  /// `number` is not negative.
  int64_t divide(int64_t number) const {
    if ((number >> 31) != 0) return static_cast<int64_t>(static_cast<uint64_t>(number) / static_cast<uint64_t>(value));
    const auto narrow = static_cast<uint32_t>(number);
    return (__umulhi(narrow, multiplier) + narrow) >> shift;
  }
#else
  Divisor() = default;
  Divisor(int64_t divisor) : value(divisor), multiplier(0), shift(31) {
    if (divisor > INT32_MAX) return;
    shift = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    if (divisor > 0) multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }
#endif
};

/// Turns the number of an element, counted in row-major order, into its offset in each of several operands.
/// make_indexer() fills it in.
template <int kOperands, int kMostDims = 8>
struct Indexer {
  struct Dimension {
    Divisor size;
    int64_t strides[kOperands];
  };

  int64_t dim_count;          // At least 1.
  Dimension dims[kMostDims];  // Innermost first.

#ifdef __CUDACC_RTC__
  struct Offsets {
    int64_t of[kOperands];
    int64_t operator[](int operand) const { return of[operand]; }
  };

  Offsets offsets(int64_t index) const {
    Offsets result = {};
    const int last = static_cast<int>(dim_count) - 1;
#pragma unroll 1
    for (int d = 0; d < last; ++d) {
      const int64_t outer = dims[d].size.divide(index);
      const int64_t position = index - outer * dims[d].size.value;
#pragma unroll
      for (int i = 0; i < kOperands; ++i) result.of[i] += position * dims[d].strides[i];
      index = outer;
    }
#pragma unroll
    for (int i = 0; i < kOperands; ++i) result.of[i] += index * dims[last].strides[i];
    return result;
  }
#endif
};

}  // namespace rush::cuda
