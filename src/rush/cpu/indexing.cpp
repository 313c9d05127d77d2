// The kernels that take tensors of indices. Each only says which elements it means: see Selection.

#include "rush/impl/indexing.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/aligned_tensor.h"
#include "rush/cpu/row_sums.h"
#include "rush/cpu/selection.h"
#include "rush/cpu/strided_loop.h"

namespace rush::cpu {
namespace {

// Operators differ in whether they take negative indices and in what they raise, as PyTorch's do.
constexpr IndexRule kSubscriptRule{true, ErrorKind::Index};
constexpr IndexRule kCopyRule{false, ErrorKind::Index};
constexpr IndexRule kGatherRule{false, ErrorKind::Runtime};
constexpr IndexRule kLookupRule{false, ErrorKind::Index,
                                "index out of range in self: dimension {1} has size {2}, but an index is {0}"};
constexpr IndexRule kFlatRule{true, ErrorKind::Index,
                              "out of range: tried to access index {0} on a tensor of {2} elements."};

Tensor element_of(const Scalar& number, DType dtype) {
  Tensor element = Tensor::allocate(IntSpan(), dtype);
  number.store(element.mutable_data(), dtype);
  return element;
}

/// `tensor` with dimensions of size one around its own.
Tensor padded(const Tensor& tensor, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return tensor;
  Layout layout{Dims(before, 1), Dims(before, 0), tensor.storage_offset()};
  layout.sizes.append(tensor.sizes());
  layout.strides.append(tensor.strides());
  layout.sizes.resize(layout.dim() + after, 1);
  layout.strides.resize(layout.dim(), 0);
  return tensor.alias(std::move(layout));
}

/// Whole slices of `self`, with the dimensions of `index` in the place of `dim`.
Selection select_slices(const Tensor& self, int64_t dim, const Tensor& index, const IndexRule& rule) {
  dim = wrap_dim(dim, self.dim());
  const Tensor source = alias_as_vector(self);
  const int64_t after = source.dim() - dim - 1;
  const Tensor positions = checked_positions(index, dim, source.size(dim), rule);
  Layout slices = slices_layout(source, dim, index.sizes());
  return {std::move(slices.sizes), std::move(slices.strides), padded(positions, dim, after), source.stride(dim)};
}

/// One element for each of `index`, which gives its coordinate along `dim`.
Selection select_along(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  const Tensor source = alias_as_vector(self);
  Tensor positions = checked_positions(alias_as_vector(index), dim, source.size(dim), kGatherRule);
  Selection selection{sizes_as_vector(index), source.strides(), std::move(positions), source.stride(dim)};
  selection.strides[dim] = 0;
  return selection;
}

/// Elements by their number in row-major order.
Selection select_flat(const Tensor& self, const Tensor& index) {
  Selection selection{index.sizes(), Dims(index.dim(), 0), checked_positions(index, 0, self.numel(), kFlatRule), 1};
  if (const std::optional<Layout> flat = self.layout().try_view({self.numel()})) {
    selection.step = flat->strides[0];
    return selection;
  }
  selection.positions = rush::clone(selection.positions, MemoryFormat::Contiguous);
  auto* positions = selection.positions.mutable_data<int64_t>();
  const Layout& layout = self.layout();
  parallel_for(index.numel(), grain_for(16 * layout.dim()), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      int64_t rest = std::exchange(positions[i], 0);
      for (int64_t d = layout.dim() - 1; d >= 0; rest /= layout.sizes[d--]) {
        positions[i] += rest % layout.sizes[d] * layout.strides[d];
      }
    }
  });
  return selection;
}

void add_scaled(const Tensor& offsets, const Tensor& positions, int64_t step) {
  StridedLoop loop(offsets.sizes());
  loop.add_output(offsets);
  loop.add_input(positions);
  loop.for_each([step](char* const* data, const int64_t* strides, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      *reinterpret_cast<int64_t*>(data[0] + i * strides[0]) +=
          step * *reinterpret_cast<const int64_t*>(data[1] + i * strides[1]);
    }
  });
}

/// self[indices]. Several indices are merged into one tensor of offsets.
Selection select_indexed(const Tensor& self, TensorSpan indices, const IndexPlan& plan) {
  int64_t index_count = 0;
  for (const Tensor& index : indices) index_count += index.defined() ? 1 : 0;
  Selection selection{plan.sizes, plan.strides, Tensor(), 1};
  if (index_count > 1) selection.positions = rush::zero_(Tensor::allocate(plan.index_sizes, DType::Int64));
  for (int64_t d = 0; d < indices.size(); ++d) {
    if (!indices[d].defined()) continue;
    Tensor positions = checked_positions(indices[d], d, self.size(d), kSubscriptRule);
    if (index_count > 1) {
      add_scaled(selection.positions, positions, self.stride(d));
    } else {
      selection.positions = std::move(positions);
      selection.step = self.stride(d);
    }
  }
  const int64_t after = plan.sizes.size() - plan.first_index_dim - plan.index_sizes.size();
  selection.positions = padded(selection.positions, plan.first_index_dim, after);
  return selection;
}

void put_selection(const Selection& selection, const Tensor& indexed, const Tensor& values, bool accumulate) {
  if (accumulate) return combine_selection(selection, indexed, values, Combine::Sum);
  write_selection(selection, indexed, values);
}

void reduce_selection(const Selection& selection, const Tensor& indexed, const Tensor& values, Combine combine,
                      bool include_self) {
  const DType dtype = indexed.dtype();
  check_combines(dtype, combine);
  if (!include_self) {
    // An extremum may start from any one of its values.
    write_selection(selection, indexed, is_extremum(combine) ? values : element_of(combine == Combine::Product, dtype));
  }
  combine_selection(selection, indexed, values, combine == Combine::Mean ? Combine::Sum : combine);
}

/// scatter_reduce() and index_reduce(). `select` gives the selection for any tensor of out's sizes.
void reduce_into(const Tensor& out, FunctionRef<Selection(const Tensor&)> select, const Tensor& values,
                 std::string_view reduce, bool include_self) {
  const Combine combine = parse_combine(reduce);
  reduce_selection(select(out), out, values, combine, include_self);
  if (combine != Combine::Mean) return;
  const Tensor counts = rush::fill_(Tensor::allocate(out.sizes(), DType::Int64), Scalar(1));
  reduce_selection(select(counts), counts, element_of(1, DType::Int64), Combine::Sum, include_self);
  rush::copy_(out, is_integer(out.dtype()) ? rush::floor_divide(out, counts) : rush::div(out, counts));
}

}  // namespace

void index_kernel(const Tensor& self, TensorSpan indices, const Tensor& out) {
  read_selection(select_indexed(self, indices, IndexPlan(self, indices)), self, out);
}

void index_put_kernel(const Tensor& self, TensorSpan indices, const Tensor& values, bool accumulate) {
  const IndexPlan plan(self, indices);
  if (checked_numel(plan.sizes) > 0) put_selection(select_indexed(self, indices, plan), self, values, accumulate);
}

void index_select_kernel(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& out) {
  read_selection(select_slices(self, dim, alias_as_vector(aligned(index)), kLookupRule), self, out);
}

void embedding_kernel(const Tensor& weight, const Tensor& indices, int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
                      bool /*sparse*/, const Tensor& out) {
  read_selection(select_slices(weight, 0, aligned(indices), kLookupRule), weight, out);
}

void index_add_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                      const Scalar& alpha, const Tensor& out) {
  const Selection selection = select_slices(out, dim, alias_as_vector(index), kLookupRule);
  if (alpha.equals(1)) return combine_selection(selection, out, source, Combine::Sum);
  const DType compute = compute_dtype(out.dtype());
  combine_selection(selection, out, rush::mul(rush::to(source, compute), element_of(alpha, compute)), Combine::Sum);
}

void index_reduce_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                         std::string_view reduce, bool include_self, const Tensor& out) {
  const auto select = [&](const Tensor& target) {
    return select_slices(target, dim, alias_as_vector(index), kLookupRule);
  };
  reduce_into(out, select, source, reduce, include_self);
}

void index_copy_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& source,
                       const Tensor& out) {
  write_selection(select_slices(out, dim, alias_as_vector(index), kCopyRule), out, source);
}

void index_fill_tensor_kernel(const Tensor& /*self*/, int64_t dim, const Tensor& index, const Tensor& value,
                              const Tensor& out) {
  write_selection(select_slices(out, dim, index, kSubscriptRule), out, rush::to(value, out.dtype()));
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
  combine_selection(select_along(out, dim, index), out, scattered_corner(src, index), parse_scatter_combine(reduce));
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
  reduce_into(out, select, scattered_corner(src, index), reduce, include_self);
}

void take_kernel(const Tensor& self, const Tensor& index, const Tensor& out) {
  read_selection(select_flat(self, index), self, out);
}

void put_kernel(const Tensor& /*self*/, const Tensor& index, const Tensor& source, bool accumulate, const Tensor& out) {
  Layout like_index = Layout::packed(index.sizes());
  like_index.offset = source.storage_offset();
  put_selection(select_flat(out, index), out, source.alias(std::move(like_index)), accumulate);
}

void sum_rows_kernel(const Tensor& table, const Tensor& sources, const Tensor& targets, const Tensor& weights,
                     int64_t count, const Tensor& out) {
  const Tensor checked_sources = checked_positions(sources, 0, table.size(0), kLookupRule);
  const Tensor checked_targets = checked_positions(targets, 0, count, kLookupRule);
  rush::zero_(out);
  switch_dtype<float, double>(out.dtype(), "embedding_bag", [&]<class T>() {
    const RowSums<T> rows{out.mutable_data<T>(),
                          table.data<T>(),
                          table.size(1),
                          checked_sources.data<int64_t>(),
                          checked_targets.data<int64_t>(),
                          weights.defined() ? weights.data<T>() : nullptr,
                          sources.numel()};
    // Each thread looks through all the terms for those of its own rows, so a row takes them in order.
    const int64_t threads = rows.terms > grain_for(rows.width) ? available_threads() : 1;
    parallel_for(count, (count + threads - 1) / threads,
                 [&](int64_t begin, int64_t end) { RUSH_WITH_ACTIVE_ISA(add_rows(rows, begin, end)); });
  });
}

Tensor repeat_positions_kernel(const Tensor& repeats, std::optional<int64_t> output_size) {
  const Tensor wide = rush::to(repeats, DType::Int64);
  const auto* counts = wide.data<int64_t>();
  int64_t total = 0;
  for (int64_t i = 0; i < wide.numel(); ++i) {
    check(counts[i] >= 0, "repeats can not be negative, but one is {}", counts[i]);
    check(!__builtin_add_overflow(total, counts[i], &total), "the sum of the repeats overflows");
  }
  check(output_size.value_or(total) == total,
        "allocated size does not match required size: output_size is {}, but the repeats add up to {}",
        output_size.value_or(total), total);
  const Tensor result = Tensor::allocate({total}, DType::Int64);
  auto* position = result.mutable_data<int64_t>();
  for (int64_t i = 0; i < wide.numel(); ++i) {
    for (const int64_t* end = position + counts[i]; position < end; ++position) *position = i;
  }
  return rush::to(result, repeats.dtype());
}

}  // namespace rush::cpu
