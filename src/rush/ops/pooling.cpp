#include "rush/impl/pooling.h"

#include "rush/api/copies.h"
#include "rush/api/indexing.h"
#include "rush/api/pooling.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/dispatch/call.h"
#include "rush/ops/differentiation.h"
#include "rush/ops/gradients/pooling.h"
#include "rush/ops/windows.h"

namespace rush::impl {
namespace {

Windows checked_windows(int64_t rank, IntSpan kernel_size, IntSpan stride, IntSpan padding, IntSpan dilation) {
  const auto check_length = [rank](const char* name, IntSpan values) {
    check(values.size() == 1 || values.size() == rank,
          "{} must either be a single int, or a tuple of {} ints, but got {}", name, rank, values);
  };
  check_length("kernel_size", kernel_size);
  if (!stride.empty()) check_length("stride", stride);
  check_length("padding", padding);
  check_length("dilation", dilation);
  const Windows windows = pooling_windows(rank, kernel_size, stride, padding, dilation);
  for (const Window& window : windows) {
    check(window.taps > 0, "kernel size should be greater than zero, but got {}", kernel_size);
    check(window.stride != 0, "stride should not be zero");
    check(window.stride > 0, "stride should be greater than zero, but got {}", stride);
    check(window.dilation > 0, "dilation should be greater than zero, but got {}", dilation);
    check(window.padding >= 0, "pad must be non-negative, but got pad: {}", window.padding);
    check(window.padding <= window.taps / 2,
          "pad should be at most half of effective kernel size, but got pad={}, kernel_size={} and dilation={}",
          window.padding, window.taps, window.dilation);
  }
  return windows;
}

void check_not_empty(const Tensor& self, int64_t last_dims) {
  check(checked_numel(self.sizes().last(last_dims)) > 0,
        "Expected input to have non-zero size for non-batch dimensions, but input has sizes {}", self.sizes());
}

Dims pooled_sizes(const Tensor& self, int64_t rank, const Windows& windows, bool ceil_mode) {
  const IntSpan sizes = spatial_sizes(self, rank);
  check_not_empty(self, rank + 1);
  Dims pooled;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Window& window = windows[3 - rank + axis];
    int64_t count = window.positions(sizes[axis] + (ceil_mode ? window.stride - 1 : 0));
    // A last window that is cut short must still start inside the input.
    if (ceil_mode && (count - 1) * window.stride >= sizes[axis] + window.padding) --count;
    pooled.push_back(count);
  }
  for (const int64_t count : pooled) {
    check(count > 0, "Given input size: {}. Calculated output size: {}. Output size is too small", sizes, pooled);
  }
  return pooled;
}

void check_output_size(IntSpan output_size, int64_t rank) {
  check(output_size.size() == rank, "output_size must be {} numbers, but got {}", rank, output_size);
  for (const int64_t size : output_size) {
    check(size >= 0, "elements of output_size must be greater than or equal to 0 but received {}", output_size);
  }
}

TensorSpec resized(const Tensor& self, IntSpan output_size, DType dtype) {
  const int64_t rank = output_size.size();
  check(rank >= 1 && rank <= 3, "pooling takes one to three spatial dimensions, but got {}", output_size);
  spatial_sizes(self, rank);
  Dims sizes(self.sizes().drop_last(rank));
  sizes.append(output_size);
  return {sizes, dtype, spatial_format(self, rank)};
}

// One-dimensional pooling is that of images with one row.

Tensor as_images(const Tensor& self) {
  spatial_sizes(self, 1);
  return rush::unsqueeze(self, -2);
}

Tensors<2> without_rows(const Tensors<2>& images) {
  return {rush::squeeze(images[0], -2), rush::squeeze(images[1], -2)};
}

Dims with_height(int64_t height, IntSpan width) {
  check(width.size() <= 1, "pooling in one dimension takes one int for each size, but got {}", width);
  return width.empty() ? Dims() : Dims{height, width[0]};
}

}  // namespace

IntSpan spatial_sizes(const Tensor& self, int64_t rank) {
  check(self.dim() == rank + 1 || self.dim() == rank + 2,
        "non-empty {}D or {}D (batch mode) tensor expected for input, but got shape {}", rank + 1, rank + 2,
        self.sizes());
  return self.sizes().last(rank);
}

TensorSpecs<2> max_pool_shape(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride,
                              IntSpan padding, IntSpan dilation, bool with_indices) {
  TensorSpec values = resized(self, output_size, self.dtype());
  check_not_empty(self, output_size.size() + 1);
  if (!kernel_size.empty()) checked_windows(output_size.size(), kernel_size, stride, padding, dilation);
  TensorSpec indices = with_indices ? TensorSpec::with_layout(values.layout, DType::Int64) : TensorSpec();
  return {std::move(values), std::move(indices)};
}

TensorSpec scatter_planes_shape(const Tensor& self, const Tensor& indices, IntSpan output_size, bool /*accumulate*/) {
  check(indices.dtype() == DType::Int64, "elements in indices should be type int64 but got: {}", indices.dtype());
  check(indices.sizes() == self.sizes(),
        "Expected shape of indices to be same as that of the input tensor ({}) but got indices tensor with shape: {}",
        self.sizes(), indices.sizes());
  const bool is_plain = spatial_format(self, output_size.size()) == MemoryFormat::Contiguous;
  return resized(is_plain ? indices : self, output_size, self.dtype());
}

TensorSpec avg_pool_shape(const Tensor& self, IntSpan output_size, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                          bool /*count_include_pad*/, std::optional<int64_t> divisor_override, bool /*transposed*/) {
  TensorSpec spec = resized(self, output_size, self.dtype());
  check(divisor_override != 0, "divisor must be not zero");
  if (!kernel_size.empty()) checked_windows(output_size.size(), kernel_size, stride, padding, {1});
  if (!kFloatingTypes.contains(self.dtype()) && (self.dtype() != DType::Int64 || kernel_size.empty())) {
    fail_for_dtype("avg_pool", self.dtype());
  }
  return spec;
}

Tensors<2> max_pool(const Tensor& self, int64_t rank, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                    IntSpan dilation, bool ceil_mode, bool with_indices) {
  const Dims sizes = pooled_sizes(self, rank, checked_windows(rank, kernel_size, stride, padding, dilation), ceil_mode);
  return rush::_max_pool(self, sizes, kernel_size, stride, padding, dilation, with_indices);
}

Tensors<2> adaptive_max_pool(const Tensor& self, int64_t rank, IntSpan output_size) {
  check_output_size(output_size, rank);
  return rush::_max_pool(self, output_size, {}, {}, {}, {}, true);
}

Tensor max_unpool(const Tensor& self, const Tensor& indices, int64_t rank, IntSpan output_size) {
  check_output_size(output_size, rank);
  spatial_sizes(self, rank);
  check_not_empty(self, self.dim() - 1);
  return rush::_scatter_planes(self, indices, output_size, false);
}

Tensor max_unpool3d(const Tensor& self, const Tensor& indices, IntSpan output_size, IntSpan stride, IntSpan padding) {
  check(stride.size() == 3 && padding.size() == 3,
        "There should be exactly three elements (depth, height, width) in stride and padding, but got {} and {}",
        stride, padding);
  check(stride[0] > 0 && stride[1] > 0 && stride[2] > 0, "strides should be greater than zero, but got {}", stride);
  return max_unpool(self, indices, 3, output_size);
}

Tensor avg_pool(const Tensor& self, int64_t rank, IntSpan kernel_size, IntSpan stride, IntSpan padding, bool ceil_mode,
                bool count_include_pad, std::optional<int64_t> divisor_override) {
  const Dims sizes = pooled_sizes(self, rank, checked_windows(rank, kernel_size, stride, padding, {1}), ceil_mode);
  return rush::_avg_pool(self, sizes, kernel_size, stride, padding, count_include_pad, divisor_override, false);
}

Tensor adaptive_avg_pool(const Tensor& self, int64_t rank, IntSpan output_size) {
  check_output_size(output_size, rank);
  spatial_sizes(self, rank);
  check_not_empty(self, rank);
  return rush::_avg_pool(self, output_size, {}, {}, {}, false, std::nullopt, false);
}

bool needs_indices(const Tensor& self) { return is_differentiated(self) || is_seen_by_python({self}); }

bool is_global(const Tensor& self, int64_t rank, IntSpan output_size) {
  return self.dim() >= rank && output_size == IntSpan{1, 1, 1}.first(rank);
}

Tensor global_mean(const Tensor& self, int64_t rank) {
  Tensor means = rush::mean(self, IntSpan{-3, -2, -1}.last(rank), true);
  const MemoryFormat format = spatial_format(self, rank);
  if (format == MemoryFormat::Contiguous) return means;
  return rush::as_strided(means, means.sizes(), Layout::packed(means.sizes(), format).strides);
}

Tensors<2> max_pool1d_with_indices(const Tensor& self, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                                   IntSpan dilation, bool ceil_mode) {
  return without_rows(rush::max_pool2d_with_indices(as_images(self), with_height(1, kernel_size),
                                                    with_height(1, stride), with_height(0, padding),
                                                    with_height(1, dilation), ceil_mode));
}

Tensors<2> adaptive_max_pool1d(const Tensor& self, IntSpan output_size) {
  return without_rows(rush::adaptive_max_pool2d(as_images(self), with_height(1, output_size)));
}

Tensor avg_pool1d(const Tensor& self, IntSpan kernel_size, IntSpan stride, IntSpan padding, bool ceil_mode,
                  bool count_include_pad) {
  return rush::squeeze(rush::avg_pool2d(as_images(self), with_height(1, kernel_size), with_height(1, stride),
                                        with_height(0, padding), ceil_mode, count_include_pad),
                       -2);
}

Tensor adaptive_avg_pool1d(const Tensor& self, IntSpan output_size) {
  return rush::squeeze(rush::adaptive_avg_pool2d(as_images(self), with_height(1, output_size)), -2);
}

}  // namespace rush::impl

namespace rush::gradients {

Tensor gather_planes(const Tensor& planes, const Tensor& indices, int64_t rank) {
  return reshape(gather(flatten(planes, -rank, -1), -1, flatten(indices, -rank, -1)), indices.sizes());
}

}  // namespace rush::gradients
