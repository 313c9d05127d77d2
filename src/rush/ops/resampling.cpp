#include "rush/impl/resampling.h"

#include "rush/api/resampling.h"
#include "rush/ops/gradients/resampling.h"
#include "rush/ops/windows.h"

namespace rush::impl {
namespace {

void check_rank(const Tensor& input, int64_t rank, int64_t count) {
  check(count == rank, "It is expected output_size equals to {}, but got size {}", rank, count);
  check(input.dim() == rank + 2, "It is expected input_size equals to {}, but got size {}", rank + 2, input.dim());
}

Tensor resample(const Tensor& self, IntSpan size, Span<std::optional<double>> scales, Interpolation filter,
                bool align_corners, bool transposed) {
  SmallVector<double, 3> factors;
  for (const std::optional<double> factor : scales) factors.push_back(factor.value_or(0));
  return rush::_resample(self, size, factors, static_cast<int64_t>(filter), align_corners, transposed);
}

}  // namespace

TensorSpec resample_shape(const Tensor& self, IntSpan output_size, Span<double> scales, int64_t filter,
                          bool /*align_corners*/, bool /*transposed*/) {
  const int64_t rank = scales.size();
  check(rank >= 1 && rank <= 3, "resampling takes one to three spatial dimensions, but got {}", rank);
  check(filter >= 0 && filter <= static_cast<int64_t>(Interpolation::AntialiasedLanczos), "there is no filter {}",
        filter);
  check_rank(self, rank, output_size.size());
  for (int64_t axis = 0; axis < rank; ++axis) {
    check(self.size(2 + axis) > 0 && output_size[axis] > 0,
          "Input and output sizes should be greater than 0, but got input {} and output {}", self.sizes().last(rank),
          output_size);
    check(scales[axis] <= 0 || (scales[axis] > 0x1p-60 && scales[axis] < 0x1p60), "the scale {} is out of range",
          scales[axis]);
  }
  check(self.size(1) > 0, "Non-empty {}D data tensor expected but got a tensor with sizes {}", self.dim(),
        self.sizes());
  const bool takes_bytes = rank == 2 || filter <= static_cast<int64_t>(Interpolation::NearestExact);
  if (!kFloatingTypes.contains(self.dtype()) && !(self.dtype() == DType::UInt8 && takes_bytes)) {
    fail_for_dtype("upsample", self.dtype());
  }
  Dims sizes(self.sizes().first(2));
  sizes.append(output_size);
  return {sizes, self.dtype(), spatial_format(self, rank)};
}

Tensor upsample(const Tensor& self, IntSpan output_size, Span<std::optional<double>> scales, Interpolation filter,
                bool align_corners) {
  return resample(self, output_size, scales, filter, align_corners, false);
}

Tensor upsample_backward(const Tensor& grad_output, IntSpan input_size, Span<std::optional<double>> scales,
                         Interpolation filter, bool align_corners) {
  check_rank(grad_output, scales.size(), input_size.size() - 2);
  return resample(grad_output, input_size.drop_first(2), scales, filter, align_corners, true);
}

Dims chosen_size(const Tensor& input, OptionalIntSpan output_size, OptionalSpan<double> scale_factors) {
  check(output_size.has_value() != scale_factors.has_value(),
        "Must specify exactly one of output_size and scale_factors");
  if (output_size) return *output_size;
  check_rank(input, input.dim() - 2, scale_factors->size());
  Dims sizes;
  for (const double factor : *scale_factors) {
    sizes.push_back(Scalar(static_cast<double>(input.size(2 + sizes.size())) * factor).to_int());
  }
  return sizes;
}

}  // namespace rush::impl
