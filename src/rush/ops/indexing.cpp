#include "rush/ops/indexing.h"

#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/impl/indexing.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/targets.h"

namespace rush {

Combine parse_combine(std::string_view name) {
  if (name == "sum") return Combine::Sum;
  if (name == "prod") return Combine::Product;
  if (name == "mean") return Combine::Mean;
  if (name == "amax" || name == "max") return Combine::Max;
  if (name == "amin" || name == "min") return Combine::Min;
  fail("reduce argument must be either sum, prod, mean, amax or amin, got {}", name);
}

Combine parse_scatter_combine(std::string_view name) {
  check(name == "add" || name == "multiply", "reduce argument must be either add or multiply. Got {}", name);
  return name == "add" ? Combine::Sum : Combine::Product;
}

void check_combines(DType dtype, Combine combine) {
  if (is_complex(dtype) ? is_extremum(combine) : dtype == DType::Bool && combine == Combine::Mean) {
    fail_for_dtype("scatter", dtype);
  }
}

Layout slices_layout(const Tensor& self, int64_t dim, IntSpan index_sizes) {
  Layout layout{self.sizes().first(dim), self.strides().first(dim)};
  layout.sizes.append(index_sizes);
  layout.strides.resize(layout.sizes.size(), 0);
  layout.sizes.append(self.sizes().drop_first(dim + 1));
  layout.strides.append(self.strides().drop_first(dim + 1));
  return layout;
}

namespace {

Dims broadcast_index_sizes(TensorSpan indices) {
  Dims sizes;
  try {
    for (const Tensor& index : indices) {
      if (index.defined()) sizes = sizes.empty() ? Dims(index.sizes()) : broadcast_sizes(sizes, index.sizes());
    }
  } catch (const Error&) {
    std::string shapes;
    for (const Tensor& index : indices) {
      if (index.defined()) shapes += format(shapes.empty() ? "{}" : ", {}", index.sizes());
    }
    fail<ErrorKind::Index>("shape mismatch: indexing tensors could not be broadcast together with shapes {}", shapes);
  }
  return sizes;
}

}  // namespace

IndexPlan::IndexPlan(const Tensor& self, TensorSpan indices) : index_sizes(broadcast_index_sizes(indices)) {
  check<ErrorKind::Index>(indices.size() <= self.dim(), "too many indices for tensor of dimension {} (got {})",
                          self.dim(), indices.size());
  int64_t indexed = 0;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d >= indices.size() || !indices[d].defined()) {
      sizes.push_back(self.sizes()[d]);
      strides.push_back(self.strides()[d]);
      continue;
    }
    check<ErrorKind::Index>(is_index_dtype(indices[d]),
                            "tensors used as indices must be long, int, byte or bool tensors, but one is {}",
                            indices[d].dtype());
    check<ErrorKind::Index>(self.sizes()[d] > 0 || checked_numel(index_sizes) == 0,
                            "index is out of bounds for dimension with size 0");
    if (indexed++ == 0) {
      first_index_dim = d;
    } else if (!indices[d - 1].defined()) {
      first_index_dim = 0;
    }
  }
  check<ErrorKind::Index>(indexed > 0, "at least one index must be provided");
  for (int64_t d = 0; d < index_sizes.size(); ++d) {
    sizes.insert(first_index_dim + d, index_sizes[d]);
    strides.insert(first_index_dim + d, 0);
  }
}

namespace impl {
namespace {

/// What the masks among some subscripts amount to.
struct Masks {
  bool any = false;
  int64_t alone_at = -1;  // If a mask is the only index: the first dimension that it covers.
};

Masks check_masks(const Tensor& self, TensorSpan indices) {
  Masks masks;
  int64_t dim = 0;
  int64_t defined = 0;
  for (const Tensor& index : indices) {
    defined += index.defined() ? 1 : 0;
    if (!index.defined() || !is_mask(index)) {
      ++dim;
      continue;
    }
    if (index.dtype() == DType::UInt8) {
      warn("indexing with dtype torch.uint8 is now deprecated, please use a dtype torch.bool instead.");
    }
    check<ErrorKind::Index>(dim + index.dim() <= self.dim(), "too many indices for tensor of dimension {}", self.dim());
    for (int64_t d = 0; d < index.dim(); ++d) {
      check<ErrorKind::Index>(
          index.sizes()[d] == self.sizes()[dim + d],
          "The shape of the mask {} at index {} does not match the shape of the indexed tensor {} at index {}",
          index.sizes(), d, self.sizes(), dim + d);
    }
    masks = {true, dim};
    dim += index.dim();
  }
  if (defined > 1) masks.alone_at = -1;
  return masks;
}

/// A subscript with nothing but positions, on the device of the tensor that they index.
struct Positions {
  Positions(const Tensor& indexed, TensorSpan subscripts) : self(indexed) {
    for (const Tensor& index : subscripts) {
      if (!index.defined() || !is_mask(index)) {
        add(index);
        continue;
      }
      // A mask without dimensions indexes a new one of size one.
      if (index.dim() == 0) self = rush::unsqueeze(self, indices.size());
      for (const Tensor& column : rush::nonzero_numpy(index)) add(column);
    }
  }

  void add(const Tensor& index) {
    if (!index.defined() || index.device() == self.device()) return indices.push_back(index);
    check(index.device().is_cpu(), "indices should be either on cpu or on the same device as the indexed tensor ({})",
          self.device());
    indices.push_back(rush::to(index, self.device(), index.dtype()));
  }

  Tensor self;
  TensorList indices;
};

void check_index_vector(const char* name, const Tensor& index) {
  check<ErrorKind::Index>(index.dim() <= 1, "{}(): Index is supposed to be a vector, but has shape {}", name,
                          index.sizes());
  check(is_index_dtype(index), "{}(): Expected dtype int32 or int64 for index, but got {}", name, index.dtype());
}

/// The kernel that would find the index out of range does not run for a tensor without elements.
void check_not_empty_along(const Tensor& self, int64_t dim, const Tensor& index) {
  check<ErrorKind::Index>(index.numel() == 0 || sizes_as_vector(self)[dim] > 0,
                          "index is out of bounds for dimension {} with size 0", dim);
}

/// `source` has one slice of `self` for each index.
void check_slices(const char* name, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim(dim, self.dim());
  check_index_vector(name, index);
  check(self.dtype() == source.dtype(), "{}(): self ({}) and source ({}) must have the same scalar type", name,
        self.dtype(), source.dtype());
  Dims expected = sizes_as_vector(self);
  const Dims given = sizes_as_vector(source);
  if (dim < given.size()) {
    check(index.numel() == given[dim],
          "{}(): Number of indices ({}) should be equal to source.size(dim): ({}), for dim: {}", name, index.numel(),
          given[dim], dim);
  }
  expected[dim] = index.numel();
  check(IntSpan(expected) == IntSpan(given),
        "source tensor shape must match self tensor shape, excluding the specified dimension. Got self.shape = {} "
        "source.shape = {}",
        self.sizes(), source.sizes());
  check_not_empty_along(self, dim, index);
}

/// `index` gives a coordinate along `dim`, and its own coordinates are the others. If it is empty, it may be anything.
void check_index_along(const char* name, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  if (index.numel() == 0) return;
  check(is_index_dtype(index), "{}(): Expected dtype int32/int64 for index, but got {}", name, index.dtype());
  const Dims bounds = sizes_as_vector(self);
  const Dims sizes = sizes_as_vector(index);
  check(sizes.size() == bounds.size(),
        "Index tensor must have the same number of dimensions as input tensor, but their shapes are {} and {}",
        index.sizes(), self.sizes());
  for (int64_t d = 0; d < sizes.size(); ++d) {
    check(d == dim || sizes[d] <= bounds[d],
          "Size does not match at dimension {} expected index {} to be no larger than self {} apart from dimension {}",
          d, index.sizes(), self.sizes(), dim);
  }
  check(bounds[dim] > 0, "index is out of bounds for dimension {} with size 0", dim);
}

void check_flat_index(const char* name, const Tensor& self, const Tensor& index) {
  check(index.dtype() == DType::Int64, "{}(): Expected a long tensor for index, but got {}", name, index.dtype());
  check<ErrorKind::Index>(self.numel() > 0 || index.numel() == 0, "{}(): tried to index an empty tensor", name);
}

}  // namespace

Tensor index(const Tensor& self, TensorSpan indices) {
  if (check_masks(self, indices).alone_at == 0 && indices.size() == 1 && indices[0].dim() == self.dim() &&
      indices[0].device() == self.device() && !self.layout().repeats_elements()) {
    return rush::masked_select(self, rush::to(indices[0], DType::Bool));
  }
  const Positions positions(self, indices);
  return rush::_index_by_positions(positions.self, positions.indices);
}

TensorSpec index_shape(const Tensor& self, TensorSpan indices) {
  return {IndexPlan(self, indices).sizes, self.dtype()};
}

void index_put_(const Tensor& self, TensorSpan indices, const Tensor& values, bool accumulate) {
  const Masks masks = check_masks(self, indices);
  const bool fills = masks.alone_at >= 0 && values.numel() == 1 && !accumulate;
  check(fills || values.dtype() == self.dtype(),
        "Index put requires the source and destination dtypes match, got {} for the destination and {} for the source.",
        self.dtype(), values.dtype());
  if (masks.any && self.is_meta()) return;  // Whether the values fit depends on the mask's contents.

  // An argument that is part of `self` must be read as it was before the call.
  const auto apart = [&](const Tensor& tensor) { return may_overlap(self, tensor) ? rush::clone(tensor) : tensor; };
  const bool moves = values.device() != self.device() && values.numel() == 1;
  const Tensor source = moves || fills ? rush::to(apart(values), self.device(), self.dtype()) : apart(values);
  if (fills && self.layout().is_dense() && !is_storage_only(self.dtype())) {
    const Tensor& mask = indices[masks.alone_at];
    Dims sizes = mask.sizes();
    sizes.resize(self.dim() - masks.alone_at, 1);
    // A mask of rows may pick few of them, which is no reason to visit the others.
    if (checked_numel(self.sizes().drop_first(masks.alone_at + mask.dim())) < 16) {
      const Tensor condition = rush::view(rush::to(apart(mask), self.device(), DType::Bool), sizes);
      rush::masked_fill_(self, condition, rush::view(source, IntSpan()));
      return;
    }
  }
  Positions positions(self, indices);
  for (Tensor& index : positions.indices) {
    if (index.defined()) index = apart(index);
  }
  rush::_put_by_positions_(positions.self, positions.indices, source, accumulate);
}

void check_index_put(const Tensor& self, TensorSpan indices, const Tensor& values) {
  const IndexPlan plan(self, indices);
  check(values.dtype() == self.dtype(), "expected values of {}, but got {}", self.dtype(), values.dtype());
  check(can_broadcast_to(values.sizes(), plan.sizes),
        "shape mismatch: value tensor of shape {} cannot be broadcast to indexing result of shape {}", values.sizes(),
        IntSpan(plan.sizes));
}

TensorSpec index_select_shape(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  check_index_vector("index_select", index);
  if (self.dim() == 0) {
    check(index.numel() == 1, "index_select(): Index to scalar can have only 1 value, got {} value(s)", index.numel());
    return TensorSpec::like(self);
  }
  check(index.numel() == 0 || self.size(dim) > 0, "index_select(): self indexing axis dim should be positive");
  Dims sizes = self.sizes();
  sizes[dim] = index.numel();
  return {sizes, self.dtype()};
}

void check_index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
  check_slices("index_add_", self, dim, index, source);
  if (!alpha.equals(1)) alpha.check_fits(compute_dtype(self.dtype()));
}

void check_index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                        std::string_view reduce) {
  check(reduce == "prod" || reduce == "mean" || reduce == "amax" || reduce == "amin",
        "index_reduce(): Expected reduce to be one of prod, mean, amax or amin but got {}.", reduce);
  check_slices("index_reduce_", self, dim, index, source);
}

void check_index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim(dim, self.dim());
  check<ErrorKind::Index>(self.dim() == source.dim() || self.dim() == 0 || source.dim() == 0,
                          "index_copy_(): When source and destination are not scalars, their dimensionality must "
                          "match. Source dimensionality ({}), destination dimensionality ({})",
                          source.dim(), self.dim());
  const int64_t slices = source.dim() == 0 ? 1 : source.size(dim);
  check<ErrorKind::Index>(index.numel() == slices,
                          "index_copy_(): Number of indices ({}) should be equal to source.size(dim) ({})",
                          index.numel(), slices);
  check_slices("index_copy_", self, dim, index, source);
}

void check_index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  check<ErrorKind::Index>(is_index_dtype(index), "index_fill_(): Expected dtype int64 for index, but got {}",
                          index.dtype());
  check(index.dim() <= 1, "Index has to be a vector/scalar, but has shape {}", index.sizes());
  check_not_empty_along(self, wrap_dim(dim, self.dim()), index);
  value.check_fits(self.dtype());
}

void check_index_fill_tensor(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  check(value.dim() == 0,
        "index_fill_ only supports a 0-dimensional value tensor, but got tensor with {} dimension(s).", value.dim());
  check(self.is_complex() || !value.is_complex(), "index_fill_(): cannot fill a {} tensor with a complex value",
        self.dtype());
  check_index_fill(self, dim, index, 1);
}

TensorSpec gather_shape(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
  check_index_along("gather", self, dim, index);
  return {index.sizes(), self.dtype()};
}

Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  check(indices.dtype() == DType::Int64, "torch.take_along_dim(): dtype of indices should be Long but got {}",
        indices.dtype());
  if (!dim) return rush::take(self, rush::flatten(indices));
  check(self.dim() == indices.dim(),
        "torch.take_along_dim(): input and indices should have the same number of dimensions, but got {} dimensions "
        "for input, and {} dimensions for indices",
        self.dim(), indices.dim());
  const int64_t d = wrap_dim(*dim, self.dim());
  if (self.dim() == 0) return rush::take(self, indices);
  Dims self_sizes = self.sizes();
  self_sizes[d] = 1;
  const Dims index_sizes = broadcast_sizes(self_sizes, indices.sizes());
  self_sizes = index_sizes;
  self_sizes[d] = self.size(d);
  const Tensor positions = rush::where(indices < 0, indices + self.size(d), indices);
  return rush::gather(rush::expand(self, self_sizes), d, rush::expand(positions, index_sizes));
}

void check_scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  check(self.dtype() == src.dtype(), "scatter(): Expected self.dtype to be equal to src.dtype, but got {} and {}",
        self.dtype(), src.dtype());
  check_index_along("scatter", self, dim, index);
  if (index.numel() == 0) return;
  const Dims bounds = sizes_as_vector(src);
  const Dims sizes = sizes_as_vector(index);
  check(sizes.size() == bounds.size(),
        "Index tensor must have the same number of dimensions as src tensor, but their shapes are {} and {}",
        index.sizes(), src.sizes());
  for (int64_t d = 0; d < sizes.size(); ++d) {
    check(sizes[d] <= bounds[d], "Expected index {} to be no larger size than src {}", index.sizes(), src.sizes());
  }
}

void check_scatter_value(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  check_index_along("scatter", self, dim, index);
  value.check_fits(self.dtype());
}

void check_scatter_combine(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                           std::string_view reduce) {
  parse_scatter_combine(reduce);
  check_scatter(self, dim, index, src);
}

void check_scatter_combine_value(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                                 std::string_view reduce) {
  parse_scatter_combine(reduce);
  check_scatter_value(self, dim, index, value);
}

void check_scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                          std::string_view reduce) {
  parse_combine(reduce);
  check_scatter(self, dim, index, src);
}

TensorSpec take_shape(const Tensor& self, const Tensor& index) {
  check_flat_index("take", self, index);
  return {index.sizes(), self.dtype()};
}

void check_put(const Tensor& self, const Tensor& index, const Tensor& source) {
  check_flat_index("put_", self, index);
  check(self.dtype() == source.dtype(),
        "put_(): self and source expected to have the same dtype, but got self.dtype = {} and source.dtype = {}",
        self.dtype(), source.dtype());
  check<ErrorKind::Index>(source.numel() == index.numel(),
                          "put_(): Expected source and index to have the same number of elements, but got "
                          "source.numel() = {}, index.numel() = {}",
                          source.numel(), index.numel());
}

void check_masked_select(const Tensor& /*self*/, const Tensor& mask) {
  check(mask.dtype() == DType::Bool, "masked_select: expected BoolTensor for mask, but got {}", mask.dtype());
}

void check_masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  check(mask.dtype() == DType::Bool, "masked_scatter_ only supports boolean masks, but got mask with dtype {}",
        mask.dtype());
  check(self.dtype() == source.dtype(),
        "masked_scatter: expected self and source to have same dtypes but got {} and {}", self.dtype(), source.dtype());
  check(can_broadcast_to(mask.sizes(), self.sizes()), "masked_scatter_: a mask of shape {} does not broadcast to {}",
        mask.sizes(), self.sizes());
  check_writable(self);
}

Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  check(size >= 0, "nonzero_static: 'size' must be an non-negative integer, but is {}", size);
  Tensor result = rush::full({size, self.dim()}, fill_value, {DType::Int64, self.device()});
  if (self.is_meta()) return result;
  const Tensor found = rush::slice(rush::nonzero(self), 0, 0, size);
  rush::copy_(rush::narrow(result, 0, 0, found.size(0)), found);
  return result;
}

void check_repeats(const Tensor& repeats) {
  check(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat, but got shape {}", repeats.sizes());
  if (!is_index_dtype(repeats)) fail_for_dtype("repeat_interleave", repeats.dtype());
}

Tensor repeat_by_tensor(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                        std::optional<int64_t> output_size) {
  check(repeats.dim() <= 1, "repeats must be 0-dim or 1-dim tensor, but has shape {}", repeats.sizes());
  const Tensor input = dim && self.dim() > 0 ? self : rush::flatten(self);
  const int64_t size = input.size(dim.value_or(0));
  check(repeats.numel() == 1 || repeats.numel() == size,
        "repeats must have the same size as input along dim, but got repeats.size(0) = {} and input.size({}) = {}",
        repeats.numel(), dim.value_or(0), size);
  const Tensor positions = repeats.is_meta() && output_size
                               ? rush::empty({*output_size}, repeats.options())
                               : rush::repeat_interleave(rush::expand(repeats, {size}), output_size);
  return rush::index_select(input, dim.value_or(0), rush::to(positions, self.device(), positions.dtype()));
}

Tensor repeat_by_count(const Tensor& self, int64_t repeats, std::optional<int64_t> dim,
                       std::optional<int64_t> output_size) {
  check(repeats >= 0, "Repeats must be non-negative, but got {}", repeats);
  const Tensor input = dim && self.dim() > 0 ? self : rush::flatten(self);
  const int64_t d = wrap_dim(dim.value_or(0), input.dim());
  const int64_t total = checked_numel({input.size(d), repeats});
  check(output_size.value_or(total) == total, "repeat_interleave: Invalid output_size, expected {} but got {}", total,
        output_size.value_or(total));
  Dims sizes = input.sizes();
  sizes.insert(d + 1, repeats);
  const Tensor repeated = rush::clone(rush::expand(rush::unsqueeze(input, d + 1), sizes), MemoryFormat::Contiguous);
  return rush::flatten(repeated, d, d + 1);
}

Tensor combinations(const Tensor& self, int64_t r, bool with_replacement) {
  check(self.dim() == 1, "Expect a 1D vector, but got shape {}", self.sizes());
  check(r >= 0, "Expect a non-negative number, but got {}", r);
  if (r == 0) return rush::empty({0}, self.options());
  // Position j of a combination is `j * gap` past a sequence that never falls, and that has this many values.
  const int64_t gap = with_replacement ? 0 : 1;
  const int64_t choices = self.numel() - (r - 1) * gap;
  int64_t count = choices > 0 ? 1 : 0;
  for (int64_t i = 1; i < choices && i <= r; ++i) {
    int64_t factor = 0;
    check(!__builtin_add_overflow(choices - i, r, &factor) && !__builtin_mul_overflow(count, factor, &count),
          "there are too many combinations of {} among {} elements", r, self.numel());
    count /= i;
  }
  const Tensor positions = Tensor::allocate({count, r}, DType::Int64);
  auto* row = positions.mutable_data<int64_t>();
  for (int64_t i = 0; i < count; ++i, row += r) {
    // The last position that can still rise does so, and those after it start again from there.
    int64_t rising = i == 0 ? 0 : r - 1;
    while (i > 0 && row[rising - r] - rising * gap == choices - 1) --rising;
    for (int64_t j = 0; j < rising; ++j) row[j] = row[j - r];
    row[rising] = i == 0 ? 0 : row[rising - r] + 1;
    for (int64_t j = rising + 1; j < r; ++j) row[j] = row[j - 1] + gap;
  }
  return rush::index(self, {positions});
}

Tensor one_hot(const Tensor& self, int64_t num_classes) {
  check(self.dtype() == DType::Int64, "one_hot is only applicable to index tensor of type LongTensor, but got {}",
        self.dtype());
  check(self.numel() > 0 || num_classes > 0, "Can not infer total number of classes from empty tensor.");
  // On a GPU, reading the values would wait for it. The scatter reports a bad one.
  if (self.numel() > 0 && (self.device().is_cpu() || num_classes == -1)) {
    const int64_t lowest = rush::item(rush::min(self)).to_int();
    const int64_t highest = rush::item(rush::max(self)).to_int();
    check(lowest >= 0, "Class values must be non-negative. One is {}", lowest);
    if (num_classes == -1 && highest < INT64_MAX) num_classes = highest + 1;
    check(highest < num_classes, "Class values must be smaller than num_classes. One is {}, and there are {} classes",
          highest, num_classes);
  }
  Dims sizes = self.sizes();
  sizes.push_back(num_classes);
  return rush::scatter_(rush::zeros(sizes, self.options()), -1, rush::unsqueeze(self, -1), Scalar(1));
}

}  // namespace impl
}  // namespace rush
