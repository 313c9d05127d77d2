#pragma once

#include "rush/ops/gradients/resampling.h"

namespace rush {

/// What resampling does to one axis, on any device.
struct Resizing {
  /// Where the sizes alone suggest a copy or a doubling, PyTorch overlooks a fractional scale in these cases.
  Resizing simplified(int64_t rank, DType dtype) const {
    const bool is_same_size = outputs == inputs;
    if (filter == Interpolation::Nearest) {
      const bool is_whole = rank > 1 && (is_same_size || outputs == 2 * inputs);
      return {inputs, outputs, is_whole ? 0 : scale, filter, align_corners};
    }
    const bool is_copy = is_same_size && filter != Interpolation::NearestExact &&
                         (filter != Interpolation::Cubic || dtype == DType::UInt8);
    return is_copy ? Resizing{inputs, outputs, 0, Interpolation::Nearest, false} : *this;
  }

  /// Inputs for each output. It is rounded to T, because it is in PyTorch: that decides which element is the nearest.
  template <class T>
  T step() const {
    if (align_corners) return outputs > 1 ? static_cast<T>(inputs - 1) / static_cast<T>(outputs - 1) : 0;
    return scale > 0 ? static_cast<T>(1 / scale) : static_cast<T>(inputs) / static_cast<T>(outputs);
  }

  int64_t inputs;
  int64_t outputs;
  double scale;  // Outputs for each input, or zero.
  Interpolation filter;
  bool align_corners;
};

/// Of an antialiasing filter.
inline double smoothing_radius(Interpolation filter) {
  return filter == Interpolation::AntialiasedLinear ? 1 : filter == Interpolation::AntialiasedCubic ? 2 : 3;
}

}  // namespace rush
