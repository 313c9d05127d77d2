// Views that keep every element: new sizes, a new order of dimensions, broadcasts and other dtypes.

#include "rush/api/views.h"

#include <cstdlib>

#include "rush/api/copies.h"
#include "rush/impl/views.h"
#include "rush/ops/gradients/views.h"

namespace rush {
namespace {

/// `shape` with its -1, if it has one, made to fit `numel` elements; nullopt if they cannot fit.
std::optional<Dims> try_infer_sizes(IntSpan shape, int64_t numel) {
  int64_t unknown = -1;
  int64_t known = 1;
  bool overflowed = false;
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (shape[d] >= 0) {
      overflowed = (__builtin_mul_overflow(known, shape[d], &known) || overflowed) && shape[d] != 0;
      continue;
    }
    check(shape[d] == -1, "invalid shape dimension {} at index {} of shape {}", shape[d], d, shape);
    check(unknown < 0, "only one dimension can be inferred, but the shape is {}", shape);
    unknown = d;
  }
  if (overflowed) return std::nullopt;
  if (unknown < 0) return known == numel ? std::optional<Dims>(shape) : std::nullopt;
  check(known != 0 || numel != 0,
        "cannot reshape tensor of 0 elements into shape {} because the unspecified dimension size -1 can be any "
        "value and is ambiguous",
        shape);
  if (known == 0 || numel % known != 0) return std::nullopt;
  Dims sizes(shape);
  sizes[unknown] = numel / known;
  return sizes;
}

Dims infer_sizes(IntSpan shape, int64_t numel) {
  std::optional<Dims> sizes = try_infer_sizes(shape, numel);
  check(sizes.has_value(), "shape '{}' is invalid for input of size {}", shape, numel);
  return std::move(*sizes);
}

/// Infers the size that is -1, if there is one, and sets the strides. False if anything is unusual or wrong.
bool complete_packed_layout(Layout& layout, int64_t numel) {
  int64_t* sizes = layout.sizes.data();
  int64_t* strides = layout.strides.data();
  int64_t known = 1;
  int64_t unknown = -1;
  for (int64_t d = layout.dim() - 1; d >= 0; --d) {
    strides[d] = known;
    if (sizes[d] == -1 && unknown < 0) {
      unknown = d;
    } else if (sizes[d] <= 0 || __builtin_mul_overflow(known, sizes[d], &known)) {
      return false;
    }
  }
  if (unknown < 0) return known == numel;
  if (numel == 0 || numel % known != 0) return false;
  sizes[unknown] = numel / known;
  for (int64_t d = 0; d < unknown; ++d) strides[d] *= sizes[unknown];
  return true;
}

/// Drops those of the dimensions in `mask` that have size 1.
Tensor squeeze_masked(const Tensor& self, uint64_t mask) {
  Layout layout;
  layout.offset = self.storage_offset();
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (self.sizes()[d] == 1 && ((mask >> d) & 1U) != 0) continue;
    layout.sizes.push_back(self.sizes()[d]);
    layout.strides.push_back(self.strides()[d]);
  }
  return self.alias(std::move(layout));
}

/// The stride that a new dimension of size 1 gets just outside dimension `d`.
int64_t stride_outside(const Layout& layout, int64_t d) {
  return d < layout.dim() ? std::abs(layout.sizes[d] * layout.strides[d]) : 1;
}

/// One bit for each of `dims`, or nullopt if one of them appears twice.
std::optional<uint64_t> distinct_dims(IntSpan dims, int64_t rank) {
  uint64_t mask = 0;
  for (const int64_t dim : dims) {
    const uint64_t bit = uint64_t{1} << wrap_dim(dim, rank);
    if ((mask & bit) != 0) return std::nullopt;
    mask |= bit;
  }
  return mask;
}

/// The real or imaginary parts as the storage holds them, whatever the conjugate bit says.
Tensor stored_part(const Tensor& self, int64_t part) {
  return rush::select(rush::view_as_real(self.is_conj() ? rush::_conj(self) : self), -1, part);
}

}  // namespace

namespace impl {

Tensor view(const Tensor& self, IntSpan size) {
  if (self.is_contiguous() && self.dim() > 0 && self.strides().back() == 1) {
    Layout packed{size, size, self.storage_offset()};
    if (complete_packed_layout(packed, self.numel())) return self.alias(std::move(packed));
  }
  std::optional<Layout> layout = self.layout().try_view(infer_sizes(size, self.numel()));
  if (!layout) {
    fail(
        "view size is not compatible with input tensor's size and stride (at least one dimension spans across two "
        "contiguous subspaces). Use .reshape(...) instead. The input has sizes {} and strides {}, and the view {}",
        self.sizes(), self.strides(), size);
  }
  return self.alias(std::move(*layout));
}

Tensor reshape(const Tensor& self, IntSpan shape) {
  if (self.is_contiguous() || self.layout().try_view(infer_sizes(shape, self.numel()))) return rush::view(self, shape);
  return rush::_unsafe_view(rush::clone(self, MemoryFormat::Contiguous), shape);
}

Tensor flatten(const Tensor& self, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim(start_dim, self.dim());
  const int64_t last = wrap_dim(end_dim, self.dim());
  check(first <= last, "flatten() has invalid args: start_dim cannot come after end_dim, but they are {} and {}",
        start_dim, end_dim);
  if (self.dim() == 0) return rush::view(self, {1});
  if (first == last) return self;
  Dims sizes(self.sizes().first(first));
  sizes.push_back(checked_numel(self.sizes().first(last + 1).drop_first(first)));
  sizes.append(self.sizes().drop_first(last + 1));
  return impl::reshape(self, sizes);
}

Tensor unflatten(const Tensor& self, int64_t dim, IntSpan sizes) {
  dim = wrap_dim(dim, self.dim());
  check(!sizes.empty(), "unflatten: sizes must be non-empty");
  check(self.dim() > 0, "unflatten: the tensor has no dimensions");
  const std::optional<Dims> parts = try_infer_sizes(sizes, self.size(dim));
  if (!parts) {
    fail("unflatten: Provided sizes {} don't multiply up to the size of dim {} ({}) in the input tensor", sizes, dim,
         self.size(dim));
  }
  Dims shape(self.sizes().first(dim));
  shape.append(*parts);
  shape.append(self.sizes().drop_first(dim + 1));
  return rush::view(self, shape);
}

Tensor squeeze_all(const Tensor& self) { return squeeze_masked(self, UINT64_MAX); }

Tensor squeeze(const Tensor& self, IntSpan dim) { return squeeze_masked(self, dim_mask(dim, self.dim())); }

Tensor unsqueeze(const Tensor& self, int64_t dim) {
  dim = wrap_dim(dim, self.dim() + 1);
  Layout layout = self.layout();
  layout.strides.insert(dim, stride_outside(self.layout(), dim));
  layout.sizes.insert(dim, 1);
  return self.alias(std::move(layout));
}

Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  dim0 = wrap_dim(dim0, self.dim());
  dim1 = wrap_dim(dim1, self.dim());
  Layout layout = self.layout();
  if (dim0 != dim1) {
    std::swap(layout.sizes[dim0], layout.sizes[dim1]);
    std::swap(layout.strides[dim0], layout.strides[dim1]);
  }
  return self.alias(std::move(layout));
}

Tensor t(const Tensor& self) {
  check(self.dim() <= 2, "t() expects a tensor with <= 2 dimensions, but self is {}D", self.dim());
  return impl::transpose(self, 0, -1);
}

Tensor permute(const Tensor& self, IntSpan dims) {
  check(dims.size() == self.dim(),
        "permute(): number of dimensions in the tensor input does not match the length of the desired ordering of "
        "dimensions i.e. input.dim() = {} is not equal to len(dims) = {}",
        self.dim(), dims.size());
  check(distinct_dims(dims, self.dim()).has_value(), "permute(): duplicate dims are not allowed, but got {}", dims);
  Layout layout = self.layout();
  for (int64_t d = 0; d < dims.size(); ++d) {
    layout.sizes[d] = self.size(dims[d]);
    layout.strides[d] = self.stride(dims[d]);
  }
  return self.alias(std::move(layout));
}

Tensor movedim(const Tensor& self, IntSpan source, IntSpan destination) {
  check(source.size() == destination.size(),
        "movedim: Invalid source or destination dims: source ({} dims) should contain the same number of dims as "
        "destination ({} dims)",
        source, destination);
  const int64_t rank = self.dim();
  const std::optional<uint64_t> moved = distinct_dims(source, rank);
  if (!moved) fail("movedim: repeated dim in `source` ({})", source);
  check(distinct_dims(destination, rank).has_value(), "movedim: repeated dim in `destination` ({})", destination);
  if (rank == 0) return rush::alias(self);
  Dims order(rank, -1);
  for (int64_t i = 0; i < source.size(); ++i) order[wrap_dim(destination[i], rank)] = wrap_dim(source[i], rank);
  int64_t next = 0;
  for (int64_t& dim : order) {
    if (dim >= 0) continue;
    while (((*moved >> next) & 1U) != 0) ++next;
    dim = next++;
  }
  return rush::permute(self, order);
}

Tensor reverse_dims(const Tensor& self) {
  Dims order;
  for (int64_t d = self.dim() - 1; d >= 0; --d) order.push_back(d);
  return rush::permute(self, order);
}

Tensor hermitian_transpose(const Tensor& self) {
  check(self.dim() == 0 || self.dim() == 2, "tensor.H is only supported on matrices (2-D tensors). Got {}-D tensor.{}",
        self.dim(), std::string_view(self.dim() > 2 ? " For batches of matrices, consider using tensor.mH" : ""));
  return rush::conj(rush::t(self));
}

Tensor expand(const Tensor& self, IntSpan size, bool /*implicit*/) {
  const int64_t lead = size.size() - self.dim();
  check(lead >= 0,
        "expand({}, size={}): the number of sizes provided ({}) must be greater or equal to the number of dimensions "
        "in the tensor ({})",
        self.sizes(), size, size.size(), self.dim());
  Layout layout{size, size, self.storage_offset()};
  for (int64_t d = size.size() - 1; d >= 0; --d) {
    if (d < lead) {
      check(size[d] >= 0, "The expanded size of the tensor ({}) isn't allowed in a leading, non-existing dimension {}",
            size[d], d);
      layout.strides[d] = size[d] == 1 && self.dim() > 0 ? stride_outside(layout, d + 1) : 0;
      continue;
    }
    const int64_t existing = self.sizes()[d - lead];
    if (size[d] == -1) layout.sizes[d] = existing;
    check(layout.sizes[d] == existing || existing == 1,
          "The expanded size of the tensor ({}) must match the existing size ({}) at non-singleton dimension {}.  "
          "Target sizes: {}.  Tensor sizes: {}",
          size[d], existing, d, size, self.sizes());
    layout.strides[d] = layout.sizes[d] == existing ? self.strides()[d - lead] : 0;
  }
  return self.alias(std::move(layout));
}

TensorList broadcast_tensors(TensorSpan tensors) {
  Dims sizes;
  for (const Tensor& tensor : tensors) sizes = broadcast_sizes(sizes, tensor.sizes());
  TensorList results;
  for (const Tensor& tensor : tensors)
    results.push_back(tensor.sizes() == sizes ? tensor : rush::expand(tensor, sizes));
  return results;
}

Tensor as_strided(const Tensor& self, IntSpan size, IntSpan stride, std::optional<int64_t> storage_offset) {
  const int64_t offset = storage_offset.value_or(self.storage_offset());
  check(offset >= 0, "Tensor: invalid storage offset {}", offset);
  Tensor result = self.alias({size, stride, offset});
  const auto [begin, end] = result.layout().extent();
  const int64_t nbytes = self.storage()->nbytes();
  check(begin == end || (begin >= 0 && end <= nbytes / self.itemsize()),
        "setStorage: sizes {}, strides {}, storage offset {}, and itemsize {} reach from element {} to {}, and are "
        "out of bounds for storage of size {}",
        size, stride, offset, self.itemsize(), begin, end, nbytes);
  return result;
}

Tensor view_as_dtype(const Tensor& self, DType dtype) {
  if (dtype == self.dtype()) return self.alias(self.layout());
  check(!self.is_conj(),
        "torch.Tensor.view is not supported for conjugate view tensors when converting to a different dtype.");
  check(!self.is_neg(),
        "torch.Tensor.view is not supported for tensors with negative bit set when converting to a different dtype.");
  Layout layout = self.layout();
  if (itemsize(dtype) == self.itemsize()) return self.alias(std::move(layout), dtype, 0);

  const auto goal = [&] { return format("to view {} as {} (different element sizes)", self.dtype(), dtype); };
  if (self.dim() == 0) fail("self.dim() cannot be 0 {}", goal());
  if (self.stride(-1) != 1) fail("self.stride(-1) must be 1 {}, but got {}", goal(), self.stride(-1));
  const auto rescale = [&](int64_t& count, const char* name, int64_t dim) {
    if (itemsize(dtype) < self.itemsize()) {
      check(!__builtin_mul_overflow(count, self.itemsize() / itemsize(dtype), &count),
            "Storage size calculation overflowed with sizes={} and strides={}", self.sizes(), self.strides());
      return;
    }
    const int64_t ratio = itemsize(dtype) / self.itemsize();
    if (count % ratio != 0)
      fail("self.{} must be divisible by {} {}, but got {}", format(name, dim), ratio, goal(), count);
    count /= ratio;
  };
  rescale(layout.sizes.back(), "size({})", -1);
  rescale(layout.offset, "storage_offset()", 0);
  for (int64_t d = 0; d + 1 < layout.dim(); ++d) rescale(layout.strides[d], "stride({})", d);
  return self.alias(std::move(layout), dtype, 0);
}

Tensor toggle_conjugate(const Tensor& self) {
  check(self.is_complex(), "only a complex tensor has a conjugate bit, but this one is {}", self.dtype());
  return self.alias(self.layout(), self.dtype(), self.lazy_bits() ^ keys::kConjugate);
}

Tensor view_as_real(const Tensor& self) {
  check(self.is_complex(), "view_as_real is only supported for complex tensors, but got {}", self.dtype());
  check(!self.is_conj(),
        "view_as_real doesn't work on unresolved conjugated tensors. Call resolve_conj() first, which makes a copy");
  Layout layout = self.layout();
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.offset *= 2;
  layout.sizes.push_back(2);
  layout.strides.push_back(1);
  return self.alias(std::move(layout), real_dtype(self.dtype()), self.lazy_bits());
}

Tensor view_as_complex(const Tensor& self) {
  const DType dtype = complex_dtype(self.dtype());
  check(real_dtype(dtype) == self.dtype(),
        "view_as_complex is only supported for half, float and double tensors, but got a tensor of scalar type: {}",
        self.dtype());
  check(self.dim() > 0, "Input tensor must have one or more dimensions");
  check(self.size(-1) == 2, "Tensor must have a last dimension of size 2, but has shape {}", self.sizes());
  check(self.stride(-1) == 1, "Tensor must have a last dimension with stride 1, but has strides {}", self.strides());
  Layout layout{self.sizes().drop_last(1), self.strides().drop_last(1), self.storage_offset() / 2};
  for (int64_t d = 0; d < layout.dim(); ++d) {
    check(layout.strides[d] % 2 == 0 || layout.sizes[d] == 1,
          "Tensor must have a stride divisible by 2 for all but last dimension, but has strides {}", self.strides());
    layout.strides[d] /= 2;
  }
  check(self.storage_offset() % 2 == 0, "Tensor must have a storage_offset divisible by 2, but has {}",
        self.storage_offset());
  return self.alias(std::move(layout), dtype, self.lazy_bits());
}

Tensor real(const Tensor& self) { return self.is_complex() ? stored_part(self, 0) : self; }

Tensor imag(const Tensor& self) {
  check(self.is_complex(), "imag is not implemented for tensors with non-complex dtypes.");
  return self.is_conj() ? rush::_neg_view(stored_part(self, 1)) : stored_part(self, 1);
}

}  // namespace impl

namespace gradients {

Tensor at_least(const Tensor& tensor, int64_t rank) {
  Tensor result = tensor;
  while (result.dim() < rank) result = unsqueeze(result, result.dim() < 2 ? 0 : 2);
  return result;
}

TensorList at_least(TensorSpan tensors, int64_t rank) {
  TensorList results;
  for (const Tensor& tensor : tensors) results.push_back(at_least(tensor, rank));
  return results;
}

Tensor transpose_matrices(const Tensor& self, const char* name) {
  check(self.dim() != 1, "tensor.{} is only supported on matrices or batches of matrices. Got 1-D tensor.",
        std::string_view(name));
  return self.dim() == 0 ? self : transpose(self, -2, -1);
}

}  // namespace gradients
}  // namespace rush
