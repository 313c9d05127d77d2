// Views of some of a tensor's elements, and the operators that put such a part back among zeros.

#include <cstdlib>

#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/views.h"
#include "rush/impl/views.h"
#include "rush/ops/gradients/views.h"
#include "rush/ops/view_layouts.h"

namespace rush {
namespace {

int64_t clamped(int64_t value, int64_t low, int64_t high) { return value < low ? low : value > high ? high : value; }

/// For a positive `step`, and without overflow.
int64_t steps_to_cover(int64_t distance, int64_t step) { return distance > 0 ? (distance - 1) / step + 1 : 0; }

/// The stride of every `step`th element. It can only overflow where there is no second element to step to.
int64_t stepped_stride(int64_t stride, int64_t step) {
  int64_t product = 0;
  return __builtin_mul_overflow(stride, step, &product) || product == INT64_MIN ? stride : product;
}

/// `length` elements along `dim`, which the caller has checked.
void keep_range(Layout& layout, int64_t dim, int64_t start, int64_t length, int64_t step) {
  int64_t& stride = layout.strides[dim];
  // An empty range of a reversed dimension may start before the storage.
  if (const int64_t offset = layout.offset + start * stride; offset >= 0) layout.offset = offset;
  layout.sizes[dim] = length;
  stride = stepped_stride(stride, step);
  if (length <= 1) stride = std::abs(stride);
}

Tensor strided_range(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  Layout layout = self.layout();
  keep_range(layout, dim, start, length, 1);
  return self.alias(std::move(layout));
}

Layout unfolded(Layout layout, int64_t dim, int64_t size, int64_t step) {
  dim = wrap_dim(dim, layout.dim());
  const int64_t available = layout.dim() > 0 ? layout.sizes[dim] : 1;
  check(size >= 0, "size is {} but must be >= 0", size);
  check(size <= available, "maximum size for tensor at dimension {} is {} but size is {}", dim, available, size);
  check(step > 0, "step is {} but must be > 0", step);
  int64_t stride = 1;
  if (layout.dim() > 0) {
    stride = layout.strides[dim];
    layout.sizes[dim] = (available - size) / step + 1;
    layout.strides[dim] = stepped_stride(stride, step);
  }
  layout.sizes.push_back(size);
  layout.strides.push_back(stride);
  return layout;
}

int64_t dim_to_split(const Tensor& self, int64_t dim, std::string_view name) {
  check(self.dim() > 0, "{} expects at least a 1-dimensional tensor", name);
  return wrap_dim(dim, self.dim());
}

int64_t dim_to_section(const Tensor& self, int64_t dim) {
  check(self.dim() > 0, "tensor_split expected at least a 1-dimensional tensor, but got a tensor with 0 dims");
  return wrap_dim(dim, self.dim());
}

Dims split_sizes_of(const Tensor& self, int64_t split_size, int64_t dim) {
  const int64_t size = self.size(dim_to_split(self, dim, "split"));
  check(split_size >= 0, "split expects split_size be non-negative, but got split_size={}", split_size);
  if (size == 0) return {0};
  check(split_size > 0, "split_size can only be 0 if dimension size is 0, but got dimension size of {}", size);
  Dims sizes(steps_to_cover(size, split_size), split_size);
  sizes.back() = size - (sizes.size() - 1) * split_size;
  return sizes;
}

/// Zero if the dimension is empty, which gives `chunks` empty pieces.
int64_t chunk_size_of(const Tensor& self, int64_t chunks, int64_t dim) {
  const int64_t size = self.size(dim_to_split(self, dim, "chunk"));
  check(chunks > 0, "chunk expects `chunks` to be greater than 0, got: {}", chunks);
  return steps_to_cover(size, chunks);
}

void require_rank(const Tensor& self, int64_t rank, std::string_view name) {
  check(self.dim() >= rank,
        "torch.{} requires a tensor with at least {} dimension, but got a tensor with {} dimensions!", name, rank,
        self.dim());
}

/// Zeros of `sizes`, with `values` in the part that `view_of` picks.
template <class View>
Tensor among_zeros(const Tensor& values, IntSpan sizes, const View& view_of) {
  Tensor result = rush::empty(sizes, values.options());
  const Tensor part = view_of(result);
  if (part.numel() < result.numel()) rush::zero_(result);
  rush::copy_(part, values);
  return result;
}

}  // namespace

void slice_layout(Layout& layout, int64_t dim, int64_t start, int64_t end, int64_t step) {
  const int64_t size = layout.sizes[dim];
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto position = [&](int64_t index) { return clamped(index < 0 ? index + size : index, lowest, lowest + size); };
  const int64_t first = position(start);
  const int64_t stop = position(end);
  const int64_t length = step == 1  ? clamped(stop - first, 0, size)
                         : step > 0 ? steps_to_cover(stop - first, step)
                                    : steps_to_cover(first - stop, step == INT64_MIN ? INT64_MAX : -step);
  keep_range(layout, dim, first, length, step);
}

void select_layout(Layout& layout, int64_t dim, int64_t index) {
  const int64_t offset = layout.offset + (index < 0 ? index + layout.sizes[dim] : index) * layout.strides[dim];
  if (offset >= 0) layout.offset = offset;
  layout.sizes.erase(dim);
  layout.strides.erase(dim);
}

namespace impl {

Tensor select(const Tensor& self, int64_t dim, int64_t index) {
  check<ErrorKind::Index>(self.dim() > 0, "select() cannot be applied to a 0-dim tensor.");
  dim = wrap_dim(dim, self.dim());
  const int64_t size = self.sizes()[dim];
  check<ErrorKind::Index>(index >= -size && index < size,
                          "select(): index {} out of range for tensor of size {} at dimension {}", index, self.sizes(),
                          dim);
  Layout layout = self.layout();
  select_layout(layout, dim, index);
  return self.alias(std::move(layout));
}

Tensor slice(const Tensor& self, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  check<ErrorKind::Index>(self.dim() > 0, "slice() cannot be applied to a 0-dim tensor.");
  dim = wrap_dim(dim, self.dim());
  check(step != 0, "slice step cannot be zero");
  Layout layout = self.layout();
  slice_layout(layout, dim, gradients::slice_start(start, step), gradients::slice_end(end, step), step);
  return self.alias(std::move(layout));
}

Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  check(self.dim() > 0, "narrow() cannot be applied to a 0-dim tensor.");
  check(length >= 0, "narrow(): length must be non-negative.");
  const int64_t size = self.size(dim);
  check<ErrorKind::Index>(start >= -size && start <= size,
                          "start out of range (expected to be in range of [{}, {}], but got {})", -size, size, start);
  if (start < 0) start += size;
  check(length <= size - start, "start ({}) + length ({}) exceeds dimension size ({}).", start, length, size);
  return rush::slice(self, dim, start, start + length);
}

Tensor narrow_from_tensor(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  check(start.dim() == 0 && is_integer(start.dtype()), "start must be an 0-dim integral Tensor.");
  return impl::narrow(self, dim, rush::item(start).to_int(), length);
}

Tensor diagonal(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t row = wrap_dim(dim1, self.dim());
  const int64_t column = wrap_dim(dim2, self.dim());
  check(row != column, "diagonal dimensions cannot be identical {}, {}", dim1, dim2);
  const int64_t rows = self.size(row) + (offset < 0 ? offset : 0);
  const int64_t columns = self.size(column) - (offset > 0 ? offset : 0);
  const int64_t length = clamped(rows, 0, columns > 0 ? columns : 0);
  Layout layout;
  layout.offset = self.storage_offset();
  if (length > 0) layout.offset += offset > 0 ? offset * self.stride(column) : -offset * self.stride(row);
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d == row || d == column) continue;
    layout.sizes.push_back(self.sizes()[d]);
    layout.strides.push_back(self.strides()[d]);
  }
  layout.sizes.push_back(length);
  layout.strides.push_back(self.stride(row) + self.stride(column));
  return self.alias(std::move(layout));
}

Tensor unfold(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return self.alias(unfolded(self.layout(), dimension, size, step));
}

Tensor select_backward(const Tensor& grad_output, IntSpan input_sizes, int64_t dim, int64_t index) {
  return among_zeros(grad_output, input_sizes, [&](const Tensor& whole) { return impl::select(whole, dim, index); });
}

Tensor slice_backward(const Tensor& grad_output, IntSpan input_sizes, int64_t dim, int64_t start, int64_t end,
                      int64_t step) {
  return among_zeros(grad_output, input_sizes,
                     [&](const Tensor& whole) { return impl::slice(whole, dim, start, end, step); });
}

Tensor diagonal_backward(const Tensor& grad_output, IntSpan input_sizes, int64_t offset, int64_t dim1, int64_t dim2) {
  return among_zeros(grad_output, input_sizes,
                     [&](const Tensor& whole) { return impl::diagonal(whole, offset, dim1, dim2); });
}

Tensor unfold_backward(const Tensor& grad_in, IntSpan input_sizes, int64_t dim, int64_t size, int64_t step) {
  const Layout windows = unfolded(Layout::packed(input_sizes), dim, size, step);
  check(grad_in.sizes() == windows.sizes, "expected a gradient of shape {}, but got {}", windows.sizes,
        grad_in.sizes());
  return impl::view(gradients::write_strided(grad_in, checked_numel(input_sizes), windows.strides, 0), input_sizes);
}

TensorList split_with_sizes(const Tensor& self, IntSpan split_sizes, int64_t dim) {
  dim = dim_to_split(self, dim, "split");
  int64_t rest = self.size(dim);
  for (const int64_t size : split_sizes) {
    check(size >= 0, "split_with_sizes expects split_sizes have only non-negative entries, but got split_sizes={}",
          split_sizes);
    if (rest >= 0) rest -= size;
  }
  check(rest == 0,
        "split_with_sizes expects split_sizes to sum exactly to {} (input tensor's size at dimension {}), but got "
        "split_sizes={}",
        self.size(dim), dim, split_sizes);
  TensorList pieces;
  pieces.reserve(split_sizes.size());
  int64_t start = 0;
  for (const int64_t size : split_sizes) {
    pieces.push_back(strided_range(self, dim, start, size));
    start += size;
  }
  return pieces;
}

TensorList split(const Tensor& self, int64_t split_size, int64_t dim) {
  return impl::split_with_sizes(self, split_sizes_of(self, split_size, dim), dim);
}

TensorList chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  const int64_t size = chunk_size_of(self, chunks, dim);
  return size > 0 ? rush::split(self, size, dim) : rush::split_with_sizes(self, Dims(chunks), dim);
}

TensorList unbind(const Tensor& self, int64_t dim) {
  const int64_t size = self.size(dim);
  TensorList pieces;
  pieces.reserve(size);
  for (int64_t i = 0; i < size; ++i) pieces.push_back(impl::select(self, dim, i));
  return pieces;
}

TensorList unsafe_split_with_sizes(const Tensor& self, IntSpan split_sizes, int64_t dim) {
  TensorList pieces = impl::split_with_sizes(self, split_sizes, dim);
  for (const Tensor& piece : pieces) piece.separate_version(0);
  return pieces;
}

TensorList unsafe_split(const Tensor& self, int64_t split_size, int64_t dim) {
  return rush::unsafe_split_with_sizes(self, split_sizes_of(self, split_size, dim), dim);
}

TensorList unsafe_chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  const int64_t size = chunk_size_of(self, chunks, dim);
  return size > 0 ? impl::unsafe_split(self, size, dim) : rush::unsafe_split_with_sizes(self, Dims(chunks), dim);
}

TensorList split_into_sections(const Tensor& self, int64_t sections, int64_t dim) {
  const int64_t size = self.size(dim_to_section(self, dim));
  check(sections > 0, "number of sections must be larger than 0, got {}", sections);
  TensorList pieces;
  pieces.reserve(sections);
  for (int64_t i = 0, start = 0; i < sections; ++i) {
    const int64_t end = start + size / sections + (i < size % sections ? 1 : 0);
    pieces.push_back(rush::slice(self, dim, std::exchange(start, end), end));
  }
  return pieces;
}

TensorList split_at_indices(const Tensor& self, IntSpan indices, int64_t dim) {
  dim = dim_to_section(self, dim);
  TensorList pieces;
  int64_t start = 0;
  for (const int64_t end : indices) pieces.push_back(rush::slice(self, dim, std::exchange(start, end), end));
  pieces.push_back(rush::slice(self, dim, start));
  return pieces;
}

TensorList split_by_tensor(const Tensor& self, const Tensor& tensor_indices_or_sections, int64_t dim) {
  const Tensor& cuts = tensor_indices_or_sections;
  dim = dim_to_section(self, dim);
  check(cuts.device().is_cpu(), "tensor_split expected tensor_indices_or_sections to be on cpu, but it's on {}",
        cuts.device());
  check(cuts.dtype() == DType::Int64,
        "tensor_split expected tensor_indices_or_sections to have dtype of long, but got {}", cuts.dtype());
  check(cuts.dim() <= 1,
        "tensor_split expected tensor_indices_or_sections to be a zero-dimensional or one-dimensional tensor, but got "
        "a tensor with {} dims",
        cuts.dim());
  if (cuts.dim() == 0) return split_into_sections(self, rush::item(cuts).to_int(), dim);
  const Tensor packed = rush::clone(cuts, MemoryFormat::Contiguous);
  const auto* indices = packed.data<int64_t>();
  return split_at_indices(self, IntSpan(indices, indices + packed.numel()), dim);
}

}  // namespace impl

namespace gradients {

int64_t horizontal_dim(const Tensor& self) {
  require_rank(self, 1, "hsplit");
  return self.dim() == 1 ? 0 : 1;
}

int64_t vertical_dim(const Tensor& self) {
  require_rank(self, 2, "vsplit");
  return 0;
}

int64_t depth_dim(const Tensor& self) {
  require_rank(self, 3, "dsplit");
  return 2;
}

TensorList split_evenly(const Tensor& self, int64_t sections, const char* name, int64_t dim) {
  check(sections != 0 && self.size(dim) % sections == 0,
        "torch.{} attempted to split along dimension {}, but the size of the dimension {} is not divisible by the "
        "split_size {}!",
        std::string_view(name), dim, self.size(dim), sections);
  return impl::split_into_sections(self, sections, dim);
}

}  // namespace gradients
}  // namespace rush
