// Tensors made of several others, or of several copies of one.

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/impl/assembly.h"
#include "rush/impl/views.h"
#include "rush/ops/gradients/assembly.h"
#include "rush/ops/gradients/views.h"

namespace rush {
namespace {

void check_not_empty(TensorSpan tensors, std::string_view name) {
  check(!tensors.empty(), "{} expects a non-empty TensorList", name);
}

/// The format that all the tensors resemble, or else the contiguous one.
MemoryFormat shared_format(TensorSpan tensors) {
  const MemoryFormat format = tensors[0].layout().suggested_format();
  if (format == MemoryFormat::Contiguous) return format;
  for (const Tensor& tensor : tensors.drop_first(1)) {
    if (tensor.layout().suggested_format() != format) return MemoryFormat::Contiguous;
  }
  return format;
}

/// `values` after as many ones as make `rank` in all.
Dims with_leading_ones(IntSpan values, int64_t rank) {
  Dims result(rank > values.size() ? rank - values.size() : 0, 1);
  result.append(values);
  return result;
}

/// A repeated tensor with each dimension in two, the copy and the place in it, and the source as it broadcasts to that.
/// Parts of size 1 are left out, so the rank stays within the limit.
struct Repetition {
  Repetition(IntSpan sizes, IntSpan repeats) {
    const Dims padded = with_leading_ones(sizes, repeats.size());
    for (int64_t d = 0; d < repeats.size(); ++d) {
      if (repeats[d] != 1) add(repeats[d], 1);
      if (padded[d] != 1) add(padded[d], padded[d]);
    }
  }
  void add(int64_t result_size, int64_t source_size) {
    result_sizes.push_back(result_size);
    source_sizes.push_back(source_size);
  }

  Dims result_sizes;
  Dims source_sizes;
};

void overwrite(const Tensor& part, const Tensor& src) {
  check(part.sizes() == src.sizes(),
        "expected src to have a size equal to the slice of self. src size = {}, slice size = {}", src.sizes(),
        part.sizes());
  copy_(part, src);
}

}  // namespace

namespace impl {

TensorSpec cat_shape(TensorSpan tensors, int64_t dim) {
  check<ErrorKind::Value>(!tensors.empty(), "torch.cat(): expected a non-empty list of Tensors");
  DType dtype = tensors[0].dtype();
  const Tensor* first = nullptr;
  for (int64_t i = 0; i < tensors.size(); ++i) {
    check(tensors[i].dim() > 0, "zero-dimensional tensor (at position {}) cannot be concatenated", i);
    if (tensors[i].dtype() != dtype) dtype = promote_types(dtype, tensors[i].dtype());
    if (first == nullptr && !gradients::is_placeholder(tensors[i].info())) first = &tensors[i];
  }
  if (first == nullptr) return {tensors[0].sizes(), dtype};

  dim = wrap_dim(dim, first->dim());
  TensorSpec result(first->sizes(), dtype);
  Dims& sizes = result.layout.sizes;
  for (int64_t i = first - tensors.data() + 1; i < tensors.size(); ++i) {
    if (gradients::is_placeholder(tensors[i].info())) continue;
    const IntSpan added = tensors[i].sizes();
    check(added.size() == sizes.size(), "Tensors must have same number of dimensions: got {} and {}", sizes.size(),
          added.size());
    for (int64_t d = 0; d < sizes.size(); ++d) {
      check(d == dim || added[d] == sizes[d],
            "Sizes of tensors must match except in dimension {}. Expected size {} but got size {} for tensor number "
            "{} in the list.",
            dim, sizes[d], added[d], i);
    }
    check(!__builtin_add_overflow(sizes[dim], added[dim], &sizes[dim]), "the size of dimension {} overflowed", dim);
  }
  if (sizes.size() == 4 || sizes.size() == 5) {
    const MemoryFormat format = shared_format(tensors);
    if (format != MemoryFormat::Contiguous) result.layout = Layout::packed(sizes, format);
  }
  return result;
}

Tensor stack(TensorSpan tensors, int64_t dim) {
  check_not_empty(tensors, "stack");
  const IntSpan sizes = tensors[0].sizes();
  dim = wrap_dim(dim, sizes.size() + 1);
  for (int64_t i = 1; i < tensors.size(); ++i) {
    check(tensors[i].sizes() == sizes,
          "stack expects each tensor to be equal size, but got {} at entry 0 and {} at entry {}", sizes,
          tensors[i].sizes(), i);
  }
  if (dim < sizes.size()) {
    // Splitting the joined dimension afterwards saves making a view of each tensor.
    Dims stacked(sizes);
    stacked.insert(dim, tensors.size());
    return impl::view(rush::cat(tensors, dim), stacked);
  }
  TensorList columns;
  columns.reserve(tensors.size());
  for (const Tensor& tensor : tensors) columns.push_back(impl::unsqueeze(tensor, dim));
  return rush::cat(columns, dim);
}

Tensor hstack(TensorSpan tensors) {
  check_not_empty(tensors, "hstack");
  return rush::cat(gradients::at_least(tensors, 1), tensors[0].dim() > 1 ? 1 : 0);
}

Tensor vstack(TensorSpan tensors) {
  check_not_empty(tensors, "vstack");
  return rush::cat(gradients::at_least(tensors, 2), 0);
}

Tensor dstack(TensorSpan tensors) {
  check_not_empty(tensors, "dstack");
  return rush::cat(gradients::at_least(tensors, 3), 2);
}

Tensor column_stack(TensorSpan tensors) {
  check_not_empty(tensors, "column_stack");
  TensorList columns;
  for (const Tensor& tensor : tensors) {
    columns.push_back(tensor.dim() < 2 ? rush::view(tensor, {tensor.numel(), 1}) : tensor);
  }
  return rush::cat(columns, 1);
}

Tensor block_diag(TensorSpan tensors) {
  if (tensors.empty()) return rush::empty({1, 0});
  const TensorList blocks = gradients::at_least(tensors, 2);
  int64_t width = 0;
  for (int64_t i = 0; i < blocks.size(); ++i) {
    check(blocks[i].dim() == 2,
          "torch.block_diag: Input tensors must have 2 or fewer dimensions. Input {} has {} dimensions", i,
          blocks[i].dim());
    width += blocks[i].size(1);
  }
  // Writing the blocks into zeros would make backward copy the whole gradient once for each of them.
  TensorList bands;
  int64_t left = 0;
  for (const Tensor& block : blocks) {
    bands.push_back(rush::constant_pad_nd(block, {left, width - left - block.size(1)}));
    left += block.size(1);
  }
  return rush::cat(bands, 0);
}

Tensor repeat(const Tensor& self, IntSpan repeats) {
  check(repeats.size() >= self.dim(),
        "Number of dimensions of repeat dims can not be smaller than number of dimensions of tensor, but the repeats "
        "are {} and the shape is {}",
        repeats, self.sizes());
  Dims sizes = with_leading_ones(self.sizes(), repeats.size());
  for (int64_t d = 0; d < sizes.size(); ++d) {
    check(repeats[d] >= 0, "Trying to create tensor with negative dimension: the repeats are {}", repeats);
    check(!__builtin_mul_overflow(sizes[d], repeats[d], &sizes[d]),
          "Storage size calculation overflowed with sizes={} and repeats={}", self.sizes(), repeats);
  }
  Tensor result = Tensor::allocate(sizes, self.dtype(), self.device());
  if (result.numel() == 0) return result;
  const Repetition repetition(self.sizes(), repeats);
  rush::copy_(result.alias(Layout::packed(repetition.result_sizes)), impl::view(self, repetition.source_sizes));
  return result;
}

Tensor tile(const Tensor& self, IntSpan dims) { return rush::repeat(self, with_leading_ones(dims, self.dim())); }

TensorList meshgrid(TensorSpan tensors, std::string_view indexing) {
  check_not_empty(tensors, "meshgrid");
  for (const Tensor& tensor : tensors) {
    check(tensor.dtype() == tensors[0].dtype(), "meshgrid expects all tensors to have the same dtype");
    check(tensor.device() == tensors[0].device(), "meshgrid expects all tensors to have the same device");
    check(tensor.dim() <= 1, "torch.meshgrid: Expected 0D or 1D tensor in the tensor list but got shape {}",
          tensor.sizes());
  }
  check(indexing == "ij" || indexing == "xy",
        R"(torch.meshgrid: indexing must be one of "xy" or "ij", but received: {})", indexing);
  const auto dim_of = [&](int64_t i) { return indexing == "xy" && tensors.size() > 1 && i < 2 ? 1 - i : i; };
  Dims sizes(tensors.size());
  for (int64_t i = 0; i < tensors.size(); ++i) sizes[dim_of(i)] = tensors[i].numel();
  TensorList grids;
  for (int64_t i = 0; i < tensors.size(); ++i) {
    Dims axis(tensors.size(), 1);
    axis[dim_of(i)] = tensors[i].numel();
    grids.push_back(rush::expand(rush::view(tensors[i], axis), sizes));
  }
  return grids;
}

Tensor cartesian_prod(TensorSpan tensors) {
  for (const Tensor& tensor : tensors) check(tensor.dim() == 1, "Expect a 1D vector, but got shape {}", tensor.sizes());
  if (tensors.size() == 1) return tensors[0];
  const TensorList grids = impl::meshgrid(tensors, "ij");
  return rush::_unsafe_view(rush::stack(grids, -1), {grids[0].numel(), grids.size()});
}

Tensor sum_to_size(const Tensor& self, IntSpan size) {
  check(can_broadcast_to(size, self.sizes()), "size {} is not expandable to size {}.", size, self.sizes());
  if (size.empty()) return rush::sum(self);
  if (self.sizes() == size) return self;
  const int64_t lead = self.dim() - size.size();
  Dims dims;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d < lead || size[d - lead] != self.sizes()[d]) dims.push_back(d);
  }
  const Tensor sums = rush::sum(self, dims, true);
  return lead > 0 ? rush::_unsafe_view(sums, size) : sums;
}

Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index) {
  Tensor result = rush::clone(self);
  overwrite(rush::select(result, dim, index), src);
  return result;
}

Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim, std::optional<int64_t> start,
                     std::optional<int64_t> end, int64_t step) {
  Tensor result = rush::clone(self);
  overwrite(rush::slice(result, dim, start, end, step), src);
  return result;
}

Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset, int64_t dim1, int64_t dim2) {
  Tensor result = rush::clone(self);
  overwrite(rush::diagonal(result, offset, dim1, dim2), src);
  return result;
}

// The strides and offset refer to the storage, so it is the storage that is copied.
Tensor as_strided_scatter(const Tensor& self, const Tensor& src, IntSpan size, IntSpan stride,
                          std::optional<int64_t> storage_offset) {
  const Tensor whole = self.layout().repeats_elements() ? rush::clone(self) : self;
  const Tensor buffer = rush::clone(rush::as_strided(whole, {whole.storage()->nbytes() / whole.itemsize()}, {1}, 0));
  overwrite(rush::as_strided(buffer, size, stride, storage_offset.value_or(whole.storage_offset())), src);
  return rush::as_strided(buffer, whole.sizes(), whole.strides(), whole.storage_offset());
}

}  // namespace impl

namespace gradients {

Tensor copied(const Tensor& tensor) { return clone(tensor, MemoryFormat::Contiguous); }

TensorList copied(TensorSpan tensors) {
  TensorList copies;
  for (const Tensor& tensor : tensors) copies.push_back(copied(tensor));
  return copies;
}

void copy_pieces(TensorSpan targets, TensorSpan pieces) {
  check(targets.size() == pieces.size(), "expected an out= argument of size {}, got size {}", pieces.size(),
        targets.size());
  for (int64_t i = 0; i < pieces.size(); ++i) alias_copy_out(targets[i], pieces[i]);
}

TensorList cat_backward(const Tensor& grad, Span<TensorInfo> inputs, int64_t dim) {
  TensorList grads;
  grads.reserve(inputs.size());
  int64_t start = 0;
  for (const TensorInfo& input : inputs) {
    if (is_placeholder(input)) {
      grads.push_back(empty({0}, grad.options()));
      continue;
    }
    grads.push_back(slice(grad, dim, start, start + input.size(dim)));
    start += input.size(dim);
  }
  return grads;
}

Tensor repeat_backward(const Tensor& grad, IntSpan sizes, IntSpan repeats) {
  if (grad.numel() == 0) return zeros(sizes, grad.options());
  const Repetition repetition(sizes, repeats);
  return reshape(impl::sum_to_size(reshape(grad, repetition.result_sizes), repetition.source_sizes), sizes);
}

}  // namespace gradients
}  // namespace rush
