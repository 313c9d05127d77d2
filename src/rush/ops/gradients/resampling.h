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
Tensor resize_to(const Tensor& self, IntSpan output_size, Span<std::optional<double>> scales, Interpolation filter,
                 bool align_corners = false);
Tensor resize_or_scale(const Tensor& input, int64_t rank, OptionalIntSpan output_size,
                       OptionalSpan<double> scale_factors, Interpolation filter, bool align_corners = false);

}  // namespace impl
}  // namespace rush
