#pragma once

#include "rush/core/tensor.h"

namespace rush {

enum class Interpolation : uint8_t {
  Nearest,       // Rounds an output's left edge down.
  NearestExact,  // Takes the input under an output's centre.
  Linear,
  Cubic,
  // These widen their filter when they shrink an image.
  AntialiasedLinear,
  AntialiasedCubic,
  AntialiasedLanczos,
};

namespace impl {

/// There is a scale, if only an empty one, for each spatial dimension.
Tensor upsample(const Tensor& self, IntSpan output_size, Span<std::optional<double>> scales, Interpolation filter,
                bool align_corners = false);
Tensor upsample_backward(const Tensor& grad_output, IntSpan input_size, Span<std::optional<double>> scales,
                         Interpolation filter, bool align_corners = false);

/// The output's spatial size, from whichever of the two was given.
Dims chosen_size(const Tensor& input, OptionalIntSpan output_size, OptionalSpan<double> scale_factors);

inline std::optional<double> scale(OptionalSpan<double> scale_factors, int64_t axis) {
  return scale_factors && axis < scale_factors->size() ? std::optional((*scale_factors)[axis]) : std::nullopt;
}

}  // namespace impl
}  // namespace rush
