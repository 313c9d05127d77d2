// The kernels that take tensors of indices, or masks. Each only says which elements it means: see Selection.

#include "rush/impl/cuda/indexing.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/sorting.h"
#include "rush/api/views.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/device/masking.h"
#include "rush/cuda/selection.h"
#include "rush/impl/cuda/views.h"
#include "rush/ops/indexing.h"

namespace rush::cuda {
namespace {

Tensor element_of(const Scalar& number, DType dtype) { return fill_(allocate_tensor(IntSpan(), dtype), number); }

/// An index of a dtype that the kernels read, with dimensions of size one after its own.
Tensor prepared(const Tensor& index, int64_t trailing_dims = 0) {
  const Tensor indices = index.dtype() == DType::Int32 ? index : to(index, DType::Int64);
  Layout layout = indices.layout();
  layout.sizes.resize(indices.dim() + trailing_dims, 1);
  layout.strides.resize(layout.dim(), 0);
  return trailing_dims == 0 ? indices : indices.alias(std::move(layout));
}

/// Whole slices of `self`, with the dimensions of `index` in the place of `dim`.
Selection select_slices(const Tensor& self, int64_t dim, const Tensor& index, IndexRule rule) {
  dim = wrap_dim(dim, self.dim());
  const Tensor source = alias_as_vector(self);
  const int64_t after = source.dim() - dim - 1;
  const Layout slices = slices_layout(source, dim, index.sizes());
  return {slices.sizes, slices.strides, prepared(index, after), source.stride(dim), source.size(dim), dim, rule};
}

/// One element for each of `index`, which gives its coordinate along `dim`.
Selection select_along(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  const Tensor source = alias_as_vector(self);
  Selection selection{sizes_as_vector(index), source.strides(), prepared(index),
                      source.stride(dim),     source.size(dim), dim,
                      IndexRule::Gather};
  selection.strides[dim] = 0;
  return selection;
}

/// Elements of a vector.
Selection select_flat(const Tensor& vector, const Tensor& index) {
  return select_slices(vector, 0, index, IndexRule::Flat);
}

/// self[indices]. Several indices are first merged into one tensor of offsets.
Selection select_indexed(const Tensor& self, TensorSpan indices, const IndexPlan& plan) {
  const int64_t after = plan.sizes.size() - plan.first_index_dim - plan.index_sizes.size();
  int64_t index_count = 0;
  for (const Tensor& index : indices) index_count += index.defined() ? 1 : 0;
  Tensor offsets;
  for (int64_t d = 0; d < indices.size(); ++d) {
    if (!indices[d].defined()) continue;
    if (index_count == 1)
      return {plan.sizes, plan.strides,        prepared(indices[d], after), self.stride(d), self.size(d),
              d,          IndexRule::Subscript};
    const bool is_first = !offsets.defined();
    if (is_first) offsets = allocate_tensor(plan.index_sizes, DType::Int64);
    locate_selection({plan.index_sizes, Dims(plan.index_sizes.size(), 0), prepared(indices[d]), self.stride(d),
                      self.size(d), d, IndexRule::Subscript},
                     offsets, !is_first);
  }
  return {plan.sizes, plan.strides, offsets.defined() ? prepared(offsets, after) : offsets};
}

Transfer transfer_of(Combine combine) {
  switch (combine) {
    case Combine::Product: return Transfer::Product;
    case Combine::Max: return Transfer::Max;
    case Combine::Min: return Transfer::Min;
    default: return Transfer::Sum;
  }
}

void put_selection(Selector select, const Tensor& indexed, const Tensor& values, bool accumulate) {
  if (accumulate) return combine_selection(select, indexed, values, Transfer::Sum);
  write_selection(select(indexed), indexed, values);
}

/// scatter_reduce() and index_reduce().
void reduce_into(const Tensor& out, Selector select, const Tensor& values, Combine combine, bool include_self) {
  const DType dtype = out.dtype();
  check_combines(dtype, combine);
  // An extremum may start from any one of its values.
  if (!include_self)
    write_selection(select(out), out, is_extremum(combine) ? values : element_of(combine == Combine::Product, dtype));
  combine_selection(select, out, values, transfer_of(combine));
  if (combine != Combine::Mean) return;
  const Tensor counts = ones(out.sizes(), {DType::Int64, out.device()});
  reduce_into(counts, select, element_of(1, DType::Int64), Combine::Sum, include_self);
  copy_(out, is_integer(dtype) ? floor_divide(out, counts) : rush::div(out, counts));
}

/// The places of a mask's true elements, in row-major order, when it is broadcast to `sizes`. It waits for their
/// number.
Tensor find_true(const Tensor& mask, IntSpan sizes) {
  const Tensor packed = contiguous(expand(to(mask, DType::Bool), sizes));
  if (packed.numel() == 0) return allocate_tensor({0}, DType::Int64);
  const int64_t stretches = divide_up(packed.numel(), kMaskStretch);
  const LaunchShape shape = cover(32 * stretches, 32 * static_cast<int>(stretches < 4 ? stretches : 4));
  const Tensor counts = allocate_tensor({stretches}, DType::Int64);
  MaskArguments arguments{packed.data<uint8_t>(), packed.numel(), counts.mutable_data<int64_t>()};
  launch({"masking.cuh", "compact_mask"}, shape, arguments);
  const Tensor ends = stretches > 1 ? cumsum(counts, 0) : counts;
  Tensor positions = allocate_tensor({item(select(ends, 0, -1)).to_int()}, DType::Int64);
  arguments.stretch_ends = ends.mutable_data<int64_t>();
  arguments.positions = positions.mutable_data<int64_t>();
  if (positions.numel() > 0) launch({"masking.cuh", "compact_mask"}, shape, arguments);
  return positions;
}

}  // namespace

void index_kernel(const Tensor& self, TensorSpan indices, const Tensor& out) {
  read_selection(select_indexed(self, indices, IndexPlan(self, indices)), self, out);
}

void index_put_kernel(const Tensor& self, TensorSpan indices, const Tensor& values, bool accumulate) {
  if (checked_numel(IndexPlan(self, indices).sizes) == 0) return;
  const auto select = [&](const Tensor& target) { return select_indexed(target, indices, IndexPlan(target, indices)); };
  put_selection(select, self, values, accumulate);
}

void index_select_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& out) {
  read_selection(select_slices(self, dim, alias_as_vector(index), IndexRule::Lookup), self, out);
}

void embedding_kernel(const Tensor& weight, const Tensor& indices, int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
                      bool /*sparse*/, const Tensor& out) {
  read_selection(select_slices(weight, 0, indices, IndexRule::Lookup), weight, out);
}

void index_add_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                      const Scalar& alpha, const Tensor& out) {
  const auto select = [&](const Tensor& target) {
    return select_slices(target, dim, alias_as_vector(index), IndexRule::Lookup);
  };
  const DType compute = compute_dtype(out.dtype());
  combine_selection(select, out, alpha.equals(1) ? source : mul(to(source, compute), element_of(alpha, compute)),
                    Transfer::Sum);
}

void index_reduce_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                         std::string_view reduce, bool include_self, const Tensor& out) {
  const auto select = [&](const Tensor& target) {
    return select_slices(target, dim, alias_as_vector(index), IndexRule::Lookup);
  };
  reduce_into(out, select, source, parse_combine(reduce), include_self);
}

void index_copy_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                       const Tensor& out) {
  write_selection(select_slices(out, dim, alias_as_vector(index), IndexRule::Copy), out, source);
}

void index_fill_tensor_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& value,
                              const Tensor& out) {
  write_selection(select_slices(out, dim, index, IndexRule::Subscript), out, to(value, out.dtype()));
}

void index_fill_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value, const Tensor& out) {
  index_fill_tensor_kernel(self, dim, index, element_of(value, out.dtype()), out);
}

void gather_kernel(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/, const Tensor& out) {
  read_selection(select_along(self, dim, index), self, out);
}

void scatter_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& src, const Tensor& out) {
  if (index.numel() > 0) write_selection(select_along(out, dim, index), out, scattered_corner(src, index));
}

void scatter_value_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                          const Tensor& out) {
  scatter_kernel(self, dim, index, element_of(value, out.dtype()), out);
}

void scatter_combine_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& src,
                            std::string_view reduce, const Tensor& out) {
  if (index.numel() == 0) return;
  const auto select = [&](const Tensor& target) { return select_along(target, dim, index); };
  combine_selection(select, out, scattered_corner(src, index), transfer_of(parse_scatter_combine(reduce)));
}

void scatter_combine_value_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                                  std::string_view reduce, const Tensor& out) {
  scatter_combine_kernel(self, dim, index, element_of(value, out.dtype()), reduce, out);
}

void scatter_add_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src, const Tensor& out) {
  scatter_combine_kernel(self, dim, index, src, "add", out);
}

void scatter_reduce_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& src,
                           std::string_view reduce, bool include_self, const Tensor& out) {
  if (index.numel() == 0) return;
  const auto select = [&](const Tensor& target) { return select_along(target, dim, index); };
  reduce_into(out, select, scattered_corner(src, index), parse_combine(reduce), include_self);
}

void take_kernel(const Tensor& self, const Tensor& index, const Tensor& out) {
  const Tensor vector = reshape(self, {self.numel()});
  read_selection(select_flat(vector, index), vector, out);
}

void put_kernel(const Tensor& /*self*/, const Tensor& index, const Tensor& source, bool accumulate, const Tensor& out) {
  const Tensor packed = contiguous(out);
  const auto select = [&](const Tensor& target) { return select_flat(target, index); };
  put_selection(select, view(packed, {out.numel()}), view(source, index.sizes()), accumulate);
  if (!packed.is_same(out)) copy_(out, packed);
}

void add_strided_kernel(const Tensor& values, int64_t length, IntSpan stride, int64_t offset, const Tensor& out) {
  zero_(out);
  if (values.numel() == 0) return;
  const auto select = [&](const Tensor& /*target*/) { return Selection{values.sizes(), stride}; };
  combine_selection(select, narrow(out, 0, offset, length - offset), values, Transfer::Sum);
}

Tensor nonzero_kernel(const Tensor& self) {
  const Tensor positions = find_true(self, self.sizes());
  const int64_t count = positions.numel();
  // Each column is contiguous, as in PyTorch, because columns go on to be used as indices.
  const Layout layout = Layout::packed_in_order({count, self.dim()}, {0, 1});
  if (self.dim() == 1) return positions.alias(layout);
  Tensor result = Tensor::allocate(layout, DType::Int64, self.device());
  if (result.numel() == 0) return result;
  UnravelArguments arguments{positions.data<int64_t>(), result.mutable_data<int64_t>(), count, self.dim()};
  static_assert(UnravelArguments::kMostDims == kMaxDims);
  for (int64_t d = 0; d < self.dim(); ++d) arguments.sizes[d] = self.size(d);
  launch({"masking.cuh", "unravel"}, cover(count), arguments);
  return result;
}

Tensor masked_select_kernel(const Tensor& self, const Tensor& mask) {
  const Dims sizes = broadcast_sizes(self.sizes(), mask.sizes());
  return take(expand(self, sizes), find_true(mask, sizes));
}

void masked_scatter_kernel(const Tensor& self, const Tensor& mask, const Tensor& source) {
  const Tensor positions = find_true(mask, self.sizes());
  check(source.numel() >= positions.numel(), "Number of elements of source < number of ones in mask: {} and {}",
        source.numel(), positions.numel());
  const Tensor values = narrow(view(source, {source.numel()}), 0, 0, positions.numel());
  const Tensor vector = view(self, {self.numel()});
  write_selection(select_flat(vector, positions), vector, may_overlap(self, source) ? clone(values) : values);
}

Tensor repeat_positions_kernel(const Tensor& repeats, std::optional<int64_t> output_size) {
  const Tensor ends = cumsum(repeats, 0, DType::Int64);
  int64_t total = 0;
  if (repeats.numel() > 0) {
    const int64_t least = item(amin(repeats)).to_int();
    check(least >= 0, "repeats can not be negative, but one is {}", least);
    check(item(amin(ends)).to_int() >= 0, "the sum of the repeats overflows");
    total = item(select(ends, 0, -1)).to_int();
  }
  check(output_size.value_or(total) == total,
        "allocated size does not match required size: output_size is {}, but the repeats add up to {}",
        output_size.value_or(total), total);
  return searchsorted(ends, arange(total, ends.options()), repeats.dtype() == DType::Int32, true);
}

}  // namespace rush::cuda
