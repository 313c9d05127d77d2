// The kernels of ops/pooling.yaml and ops/resampling.yaml.

#include "rush/cuda/device/planes.h"

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/selection.h"
#include "rush/impl/cuda/pooling.h"
#include "rush/impl/cuda/resampling.h"
#include "rush/ops/resizing.h"
#include "rush/ops/windows.h"

namespace rush::cuda {
namespace {

/// The last `rank` dimensions are spatial, and at most two come before them. `target` is packed in some format.
PlaneArguments describe_planes(const Tensor& source, const Tensor& target, int64_t rank, bool transposed) {
  const int64_t leading = source.dim() - rank;
  const int64_t channels = source.size(leading - 1);
  PlaneArguments arguments{.count = target.numel(),
                           .inner = target.is_contiguous() ? 1 : channels,
                           .sizes = {1, 1, 1},
                           .channels = channels,
                           .image_stride = leading > 1 ? source.stride(0) : 0,
                           .channel_stride = source.stride(leading - 1),
                           .source = source.data(),
                           .target = target.mutable_data()};
  for (int64_t dim = -rank; dim < 0; ++dim) {
    arguments.sizes[3 + dim] = target.size(dim);
    arguments.axes[3 + dim] = {(transposed ? target : source).size(dim), (transposed ? source : target).size(dim),
                               source.stride(dim), false};
  }
  return arguments;
}

/// Without taps, the windows are adaptive.
void set_windows(PlaneArguments& arguments, int64_t rank, IntSpan taps, IntSpan stride, IntSpan padding,
                 IntSpan dilation) {
  const Windows windows = taps.empty() ? Windows() : pooling_windows(rank, taps, stride, padding, dilation);
  for (int64_t d = 3 - rank; d < 3; ++d) {
    PlaneAxis& axis = arguments.axes[d];
    axis.taps = taps.empty() ? 0 : windows[d].taps;
    axis.stride = windows[d].stride;
    axis.padding = windows[d].padding;
    axis.dilation = windows[d].dilation;
  }
}

void filter_planes(const char* filter, bool transposed, const PlaneArguments& arguments, DType dtype) {
  launch({"planes.cuh", "filter_planes", {dtype, filter, transposed}}, cover(arguments.count), arguments);
}

const char* filter_name(Interpolation filter) {
  if (filter <= Interpolation::NearestExact) return "NearestFilter";
  if (filter == Interpolation::Linear) return "LinearFilter";
  return filter == Interpolation::Cubic ? "CubicFilter" : "SmoothingFilter";
}

}  // namespace

void max_pool_kernel(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                     IntSpan dilation, bool with_indices, const Tensor& values, const Tensor& indices) {
  if (is_integer(self.dtype()) && self.dtype() != DType::Int64) {
    if (self.dtype() == DType::UInt64) fail_for_dtype("max_pool", self.dtype());
    const Tensor wide = Tensor::allocate(Layout{values.sizes(), values.strides()}, DType::Int64, self.device());
    max_pool_kernel(to(self, DType::Int64), output_size, kernel_size, stride, padding, dilation, with_indices, wide,
                    indices);
    copy_(values, wide);
    return;
  }
  PlaneArguments arguments = describe_planes(self, values, output_size.size(), false);
  set_windows(arguments, output_size.size(), kernel_size, stride, padding, dilation);
  arguments.indices = static_cast<int64_t*>(to_write(indices));
  launch({"planes.cuh", "max_pool", {self.dtype()}}, cover(arguments.count), arguments);
}

void scatter_planes_kernel(const Tensor& self, const Tensor& indices, IntSpan output_size, bool accumulate,
                           const Tensor& out) {
  const int64_t rank = output_size.size();
  // In the order of `out`'s memory, so that adjacent threads reach adjacent elements.
  Dims order;
  for (int64_t d = 0; d < out.dim(); ++d) order.push_back(out.is_contiguous() || d == 0 ? d : d % (out.dim() - 1) + 1);
  const auto select = [&](const Tensor& target) {
    Selection selection{{},
                        {},
                        permute(indices, order),
                        1,
                        checked_numel(output_size),
                        0,
                        accumulate ? IndexRule::Maximum : IndexRule::Unpool};
    for (const int64_t d : order) {
      selection.sizes.push_back(self.size(d));
      selection.strides.push_back(d < out.dim() - rank ? target.stride(d) : 0);
    }
    if (!target.is_contiguous()) selection.step = target.size(1);
    return selection;
  };
  if (!accumulate) return write_selection(select(zero_(out)), out, permute(self, order));
  const Tensor sums =
      is_half(out.dtype()) ? Tensor::allocate(Layout{out.sizes(), out.strides()}, DType::Float32, out.device()) : out;
  combine_selection(select, zero_(sums), permute(self, order), Transfer::Sum);
  if (!sums.is_same(out)) copy_(out, sums);
}

void avg_pool_kernel(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                     bool count_include_pad, std::optional<int64_t> divisor_override, bool transposed,
                     const Tensor& out) {
  if (self.numel() == 0) {
    zero_(out);
    return;
  }
  if (!self.is_floating_point()) fall_back_to_cpu("integers");
  PlaneArguments arguments = describe_planes(self, out, output_size.size(), transposed);
  set_windows(arguments, output_size.size(), kernel_size, stride, padding, {1});
  arguments.divisor = static_cast<double>(divisor_override.value_or(1));
  arguments.averaging = divisor_override    ? Averaging::Fixed
                        : count_include_pad ? Averaging::WithPadding
                                            : Averaging::Inside;
  filter_planes("BoxFilter", transposed, arguments, self.dtype());
}

void resample_kernel(const Tensor& self, IntSpan output_size, Span<double> scales, int64_t filter, bool align_corners,
                     bool transposed, const Tensor& out) {
  const auto kind = static_cast<Interpolation>(filter);
  const bool is_nearest = kind <= Interpolation::NearestExact;
  if (!self.is_floating_point()) {
    if (!is_nearest || transposed) fall_back_to_cpu("filtering bytes");
    const Tensor wide = Tensor::allocate(Layout{out.sizes(), out.strides()}, DType::Float32, out.device());
    resample_kernel(to(self, DType::Float32), output_size, scales, filter, align_corners, false, wide);
    copy_(out, wide);
    return;
  }
  const int64_t rank = output_size.size();
  PlaneArguments arguments = describe_planes(self, out, rank, transposed);
  arguments.is_centred = is_nearest ? kind == Interpolation::NearestExact : !align_corners;
  arguments.radius = static_cast<int32_t>(smoothing_radius(kind));
  for (int64_t d = 0; d < rank; ++d) {
    PlaneAxis& axis = arguments.axes[3 - rank + d];
    const Resizing resizing =
        Resizing{axis.inputs, axis.outputs.value, scales[d], kind, align_corners}.simplified(rank, self.dtype());
    axis.is_identity = resizing.filter != kind;
    axis.step = is_nearest || self.dtype() != DType::Float64 ? resizing.step<float>() : resizing.step<double>();
  }
  filter_planes(filter_name(kind), transposed, arguments, self.dtype());
}

}  // namespace rush::cuda
