#include "rush/ops/gradients/views.h"

#include <cstdlib>

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/views.h"
#include "rush/impl/views.h"
#include "rush/ops/arithmetic.h"

namespace rush {
namespace {

/// False only if each element certainly has a place of its own: every stride steps past all that smaller ones reach.
bool may_overlap_itself(IntSpan sizes, IntSpan strides) {
  for (int64_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] <= 1) continue;
    int64_t reach = 0;
    for (int64_t inner = 0; inner < sizes.size(); ++inner) {
      if (inner == d || sizes[inner] <= 1 || std::abs(strides[inner]) > std::abs(strides[d])) continue;
      reach += (sizes[inner] - 1) * std::abs(strides[inner]);
    }
    if (std::abs(strides[d]) <= reach) return true;
  }
  return false;
}

/// Zeros that take the memory of one element.
Tensor repeated_zero(IntSpan sizes, const TensorInfo& input) {
  return expand(zeros(IntSpan(), input.options()), sizes);
}

}  // namespace

TensorSpec impl::add_strided_shape(const Tensor& values, int64_t length, IntSpan stride, int64_t offset) {
  check(stride.size() == values.dim(), "mismatch in length of strides {} and shape {}", stride, values.sizes());
  const auto [begin, end] = Layout{values.sizes(), stride, offset}.extent();
  check(begin == end || (begin >= 0 && end <= length),
        "sizes {}, strides {} and offset {} are out of bounds for {} elements", values.sizes(), stride, offset, length);
  return {{length}, values.dtype()};
}

namespace gradients {

Dims inverse_permutation(IntSpan dims) {
  Dims inverse(dims.size());
  for (int64_t d = 0; d < dims.size(); ++d) inverse[wrap_dim(dims[d], dims.size())] = d;
  return inverse;
}

Tensor read_strided(const Tensor& buffer, IntSpan sizes, IntSpan strides, int64_t offset) {
  const Tensor packed = contiguous(buffer);
  return as_strided(packed, sizes, strides, packed.storage_offset() + offset);
}

Tensor write_strided(const Tensor& values, int64_t length, IntSpan strides, int64_t offset) {
  if (may_overlap_itself(values.sizes(), strides)) return _add_strided(values, length, strides, offset);
  Tensor buffer = values.numel() == length ? new_empty(values, {length}) : new_zeros(values, {length});
  copy_(as_strided(buffer, values.sizes(), strides, offset), values);
  return buffer;
}

// Input and output meet only in their storage, so the gradient is gathered in a stand-in for the stretch that they use.
// Where several elements of the input are in one place, they take equal shares of what arrives there.
Tensor as_strided_backward(const Tensor& grad, const TensorInfo& input, IntSpan strides,
                           std::optional<int64_t> offset) {
  if (grad.numel() == 0 || input.numel() == 0) return zeros(input.sizes(), grad.options());
  const Layout output{grad.sizes(), strides, offset.value_or(input.storage_offset())};
  const Layout::Extent written = output.extent();
  const Layout::Extent read = input.layout().extent();
  const int64_t begin = written.begin < read.begin ? written.begin : read.begin;
  const int64_t length = (written.end > read.end ? written.end : read.end) - begin;
  const auto as_input = [&](const Tensor& buffer) {
    return as_strided(buffer, input.sizes(), input.strides(), input.storage_offset() - begin);
  };
  Tensor gathered = as_input(write_strided(grad, length, strides, output.offset - begin));
  if (input.is_contiguous() || !may_overlap_itself(input.sizes(), input.strides())) return gathered;
  const Tensor each_once = expand(ones(IntSpan(), {DType::Float64, grad.device()}), input.sizes());
  return gathered / as_input(_add_strided(each_once, length, input.strides(), input.storage_offset() - begin));
}

Tensor split_backward(TensorSpan grads, const TensorInfo& input, int64_t split_size, int64_t dim) {
  Dims sizes(grads.size(), split_size);
  sizes.back() = input.size(dim) - (grads.size() - 1) * split_size;
  return split_backward(grads, input, sizes, dim);
}

Tensor split_backward(TensorSpan grads, const TensorInfo& input, IntSpan split_sizes, int64_t dim) {
  TensorList pieces(grads);
  Dims sizes(input.sizes());
  for (int64_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].defined()) continue;
    sizes[wrap_dim(dim, input.dim())] = split_sizes[i];
    pieces[i] = repeated_zero(sizes, input);
  }
  return cat(pieces, dim);
}

Tensor unbind_backward(TensorSpan grads, const TensorInfo& input, int64_t dim) {
  Dims sizes(input.sizes());
  sizes.erase(wrap_dim(dim, input.dim()));
  TensorList pieces(grads);
  Tensor zero;
  for (Tensor& piece : pieces) {
    if (piece.defined()) continue;
    if (!zero.defined()) zero = repeated_zero(sizes, input);
    piece = zero;
  }
  return stack(pieces, dim);
}

Tensor view_as_real_backward(const Tensor& grad) {
  const bool is_paired = grad.is_contiguous() && grad.numel() > 0 && grad.storage_offset() % 2 == 0;
  return view_as_complex(is_paired ? grad : clone(grad, MemoryFormat::Contiguous));
}

}  // namespace gradients
}  // namespace rush
