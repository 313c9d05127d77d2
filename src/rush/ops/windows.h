#pragma once

// The geometry that convolution and pooling share.

#include <array>

#include "rush/core/tensor.h"

namespace rush {

/// A window that slides along one axis: tap t of output o reads input o * stride + t * dilation - padding.
struct Window {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t span() const { return (taps - 1) * dilation + 1; }
  /// How many times it fits in `size` with padding at both ends. Less than 1 if it does not.
  int64_t positions(int64_t size) const { return divide_down(size + 2 * padding - span(), stride) + 1; }

  struct Range {
    int64_t begin;
    int64_t end;
    int64_t size() const { return end > begin ? end - begin : 0; }
  };
  /// Those i in [0, count) for which start + i * step is in [0, size).
  static Range inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    const int64_t end = step == 1 ? size - start : divide_down(size - 1 - start, step) + 1;
    return {start >= 0 ? 0 : -divide_down(start, step), end < count ? end : count};
  }
  static int64_t divide_down(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }
};

/// For depth, height and width. With fewer spatial dimensions, the first axes have one element and one tap.
using Windows = std::array<Window, 3>;

/// A list of one number stands for every axis.
inline int64_t for_axis(IntSpan values, int64_t axis) { return values[values.size() == 1 ? 0 : axis]; }

inline Windows make_windows(int64_t rank, IntSpan taps, IntSpan stride, IntSpan padding, IntSpan dilation) {
  constexpr int64_t kLimit = INT32_MAX;  // Keeps the arithmetic on positions from overflowing.
  Windows windows;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Window window{for_axis(taps, axis), for_axis(stride, axis), for_axis(padding, axis),
                        for_axis(dilation, axis)};
    check(window.taps <= kLimit && window.stride <= kLimit && window.padding <= kLimit && window.dilation <= kLimit,
          "integer out of range: kernel size {}, stride {}, padding {} and dilation {} must each be below 2^31", taps,
          stride, padding, dilation);
    windows[3 - rank + axis] = window;
  }
  return windows;
}

/// An empty stride means the kernel's size.
inline Windows pooling_windows(int64_t rank, IntSpan taps, IntSpan stride, IntSpan padding, IntSpan dilation) {
  return make_windows(rank, taps, stride.empty() ? taps : stride, padding, dilation);
}

/// The format of the result of pooling or resampling the last `rank` dimensions. Without a batch it is contiguous.
inline MemoryFormat spatial_format(const Tensor& input, int64_t rank) {
  return input.dim() == rank + 2 ? input.layout().suggested_format() : MemoryFormat::Contiguous;
}

}  // namespace rush
