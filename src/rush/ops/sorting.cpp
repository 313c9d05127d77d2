#include "rush/api/sorting.h"

#include <limits>

#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/reductions.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/impl/sorting.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/sorting.h"
#include "rush/ops/indexing.h"
#include "rush/ops/promotion.h"
#include "rush/ops/value_checks.h"

namespace rush {
namespace {

void check_ordered(const char* name, DType dtype) {
  check(!is_complex(dtype), "{} does not support complex dtypes, which have no order", name);
  if (is_storage_only(dtype)) fail_for_dtype(name, dtype);
}

TensorSpecs<2> values_and_indices(IntSpan sizes, DType dtype) {
  return {TensorSpec(sizes, dtype), TensorSpec(sizes, DType::Int64)};
}

Tensor median_of_nothing(const Tensor& self) {
  return to(full(IntSpan(), std::numeric_limits<double>::quiet_NaN(), {DType::Float64, self.device()}), self.dtype());
}

/// Where each quantile falls among the sorted elements of each row.
Tensor quantile_ranks(const Tensor& sorted, const Tensor& q, bool skips_nan) {
  const int64_t last = sorted.size(-1) - 1;
  // Ranks round as PyTorch's do, for as long as float32 can tell them apart.
  const Tensor fractions = to(flatten(q), last < (1 << 24) ? q.dtype() : DType::Float64);
  if (skips_nan) return fractions * clamp_min(sum(sorted == sorted, {-1}, true) - 1, 0);
  const Tensor largest = narrow(sorted, -1, last, 1);
  return masked_fill(fractions * last, largest != largest, last);
}

Tensor quantiles(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                 std::string_view interpolation, bool skips_nan) {
  check(self.numel() > 0, "quantile() input tensor must be non-empty");
  check(self.dtype() == DType::Float32 || self.dtype() == DType::Float64,
        "quantile() input tensor must be either float or double dtype, but is {}", self.dtype());
  check(q.dim() <= 1, "quantile() q must be a scalar or 1D tensor, but has shape {}", q.sizes());
  check(q.dtype() == self.dtype(), "quantile() q tensor must be same dtype as the input tensor, but is {}", q.dtype());
  check(holds_everywhere((q >= 0) & (q <= 1)), "quantile() q values must be in the range [0, 1]");

  const int64_t d = wrap_dim(dim.value_or(0), self.dim());
  const Tensor sorted = sort(dim && self.dim() > 0 ? movedim(self, d, -1) : flatten(self))[0];
  const Tensor ranks = quantile_ranks(sorted, q, skips_nan);
  const auto at = [&](const Tensor& whole_ranks) { return gather(sorted, -1, to(whole_ranks, DType::Int64)); };
  Tensor values;
  if (interpolation == "linear") {
    values = lerp(at(ranks), at(ceil(ranks)), to(ranks - floor(ranks), self.dtype()));
  } else if (interpolation == "midpoint") {
    values = lerp(at(ranks), at(ceil(ranks)), Scalar(0.5));
  } else if (interpolation == "lower") {
    values = at(ranks);
  } else if (interpolation == "higher") {
    values = at(ceil(ranks));
  } else {
    check(interpolation == "nearest",
          "quantile() interpolation must be one of linear, lower, higher, midpoint or nearest, but got {}",
          interpolation);
    values = at(round(ranks));
  }

  Dims sizes = q.sizes();
  for (int64_t i = 0; i < self.dim(); ++i) {
    const bool is_reduced = !dim || i == d;
    if (!is_reduced || keepdim) sizes.push_back(is_reduced ? 1 : self.size(i));
  }
  return reshape(movedim(values, -1, 0), sizes);
}

Tensor quantile_fraction(const Tensor& self, double q) {
  check(q >= 0 && q <= 1, "quantile() q must be in the range [0, 1] but got {}", q);
  return full(IntSpan(), q, self.options());
}

/// The distinct elements or slices, where each of `self`'s is among them, and how often each occurs.
Tensors<3> find_unique(const Tensor& self, std::optional<int64_t> dim, bool consecutive, bool return_inverse,
                       bool return_counts) {
  if (!dim) {
    const Tensor flat = flatten(self);
    const auto [firsts, inverse, counts] = _group_rows(unsqueeze(flat, 1), consecutive, return_inverse);
    return {index_select(flat, 0, firsts), return_inverse ? clone(view(inverse, self.sizes())) : inverse,
            return_counts ? counts : empty({0}, counts.options())};
  }
  const int64_t count = self.size(*dim);
  check(count == 0 || self.numel() > 0,
        "There are 0 sized dimensions, and they aren't selected, so unique cannot be applied to shape {}",
        self.sizes());
  const Tensor rows = reshape(movedim(self, *dim, 0), {count, count > 0 ? self.numel() / count : 0});
  const auto [firsts, inverse, counts] = _group_rows(rows, consecutive, true);
  return {index_select(self, *dim, firsts), inverse, counts};
}

}  // namespace

Tensor gradients::share_among_equals(const Tensor& grad, const Tensor& self, const Tensor& value) {
  const Tensor is_equal = (self == value) | ((self != self) & (value != value));
  return masked_fill(expand(grad / sum(is_equal), self.sizes()), ~is_equal, Scalar(0));
}

namespace impl {

TensorSpecs<2> sort_shape(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool /*descending*/) {
  check_ordered("sort", self.dtype());
  wrap_dim(dim, self.dim());
  if (self.is_contiguous()) return values_and_indices(self.sizes(), self.dtype());
  const Layout layout = self.layout().packed_alike();
  return {TensorSpec::with_layout(layout, self.dtype()), TensorSpec::with_layout(layout, DType::Int64)};
}

TensorSpecs<2> topk_shape(const Tensor& self, int64_t k, int64_t dim, bool /*largest*/, bool /*sorted*/) {
  check_ordered("topk", self.dtype());
  dim = wrap_dim(dim, self.dim());
  const int64_t length = sizes_as_vector(self)[dim];
  check(k >= 0 && k <= length, "selected index k out of range: k is {}, and dimension {} has size {}", k, dim, length);
  Dims sizes = self.sizes();
  if (!sizes.empty()) sizes[dim] = k;
  return values_and_indices(sizes, self.dtype());
}

TensorSpecs<2> chosen_element_shape(const Tensor& self, int64_t dim, bool keepdim) {
  dim = wrap_dim(dim, self.dim());
  Dims sizes = self.sizes();
  if (sizes.empty()) return values_and_indices(sizes, self.dtype());
  check<ErrorKind::Index>(sizes[dim] > 0, "Expected reduction dim {} to have non-zero size.", dim);
  sizes[dim] = 1;
  if (!keepdim) sizes.erase(dim);
  return values_and_indices(sizes, self.dtype());
}

TensorSpecs<2> kthvalue_shape(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  TensorSpecs<2> specs = chosen_element_shape(self, dim, keepdim);
  const int64_t length = sizes_as_vector(self)[wrap_dim(dim, self.dim())];
  check(k >= 1 && k <= length, "kthvalue(): selected number k out of range for dimension {}: k is {}, and its size {}",
        dim, k, length);
  return specs;
}

Tensor value_selecting_reduction_backward(const Tensor& grad, int64_t dim, const Tensor& indices, IntSpan sizes,
                                          bool keepdim) {
  const Tensor result = rush::zeros(sizes, grad.options());
  if (keepdim || sizes.empty()) return rush::scatter_(result, dim, indices, grad);
  return rush::scatter_(result, dim, rush::unsqueeze(indices, dim), rush::unsqueeze(grad, dim));
}

Tensor median_of_all(const Tensor& self) {
  return self.numel() == 0 ? median_of_nothing(self) : rush::median(rush::flatten(self), 0)[0];
}

Tensor nanmedian_of_all(const Tensor& self) {
  return self.numel() == 0 ? median_of_nothing(self) : rush::nanmedian(rush::flatten(self), 0)[0];
}

Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return quantiles(self, q, dim, keepdim, interpolation, false);
}

Tensor nanquantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return quantiles(self, q, dim, keepdim, interpolation, true);
}

Tensor quantile_of_number(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                          std::string_view interpolation) {
  return quantiles(self, quantile_fraction(self, q), dim, keepdim, interpolation, false);
}

Tensor nanquantile_of_number(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                             std::string_view interpolation) {
  return quantiles(self, quantile_fraction(self, q), dim, keepdim, interpolation, true);
}

TensorSpec searchsorted_shape(const Tensor& sorted_sequence, const Tensor& self, bool out_int32, bool right,
                              std::optional<std::string_view> side, const Tensor& sorter) {
  check_ordered("searchsorted", common_dtype(sorted_sequence, self));
  check(!side || side == "left" || side == "right",
        "torch.searchsorted(): side can only be 'left' or 'right' but got {}", side.value_or(""));
  check(!right || side != "left",
        "torch.searchsorted(): side and right can't be set to opposites, got side of left while right was True");
  check(sorted_sequence.dim() > 0,
        "torch.searchsorted(): boundaries tensor should have positive dimension, but got 0 dimension");
  check(sorted_sequence.dim() == 1 ||
            (self.dim() > 0 && sorted_sequence.sizes().drop_last(1) == self.sizes().drop_last(1)),
        "torch.searchsorted(): boundaries tensor should be 1 dimension or the first N-1 dimensions of boundaries "
        "tensor and input value tensor must match, but we got boundaries tensor {} and input value tensor {}",
        sorted_sequence.sizes(), self.sizes());
  check(!out_int32 || sorted_sequence.size(-1) <= INT32_MAX,
        "torch.searchsorted(): positions among {} boundaries do not fit int32", sorted_sequence.size(-1));
  if (sorter.defined()) {
    check(sorter.dtype() == DType::Int64,
          "torch.searchsorted(): sorter must be a tensor of long dtype but got dtype {}", sorter.dtype());
    check(sorter.sizes() == sorted_sequence.sizes(),
          "torch.searchsorted(): boundary and sorter must have the same size, but got boundary tensor {} and got "
          "sorter tensor {}",
          sorted_sequence.sizes(), sorter.sizes());
  }
  return {self.sizes(), out_int32 ? DType::Int32 : DType::Int64};
}

Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  check(boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim({})", boundaries.dim());
  return rush::searchsorted(boundaries, self, out_int32, right);
}

TensorSpec isin_shape(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/, bool /*invert*/) {
  check_ordered("isin", common_dtype(elements, test_elements));
  return {elements.sizes(), DType::Bool};
}

Tensors<3> unique_elements(const Tensor& self, bool /*sorted*/, bool return_inverse, bool return_counts) {
  return find_unique(self, std::nullopt, false, return_inverse || return_counts, return_counts);
}

Tensors<3> unique_slices(const Tensor& self, int64_t dim, bool /*sorted*/, bool return_inverse, bool return_counts) {
  return find_unique(self, dim, false, return_inverse, return_counts);
}

Tensors<3> unique_consecutive(const Tensor& self, bool return_inverse, bool return_counts, std::optional<int64_t> dim) {
  return find_unique(self, dim, true, return_inverse, return_counts);
}

void check_bincount(const Tensor& self, const Tensor& weights, int64_t minlength) {
  check(self.dim() == 1, "bincount only supports 1-d non-negative integral inputs. This one has shape {}",
        self.sizes());
  check(minlength >= 0, "minlength should be >= 0, but is {}", minlength);
  if (!weights.defined()) return;
  check(weights.sizes() == self.sizes(), "weights should be 1-d and have the same length as input, but got {} and {}",
        weights.sizes(), self.sizes());
}

TensorSpec histc_shape(const Tensor& self, int64_t bins, const Scalar& min, const Scalar& max) {
  check(bins > 0, "torch.histc: bins must be > 0, but got {}", bins);
  check(!(min.to_double() > max.to_double()), "torch.histc: max must be larger than min, but got {} and {}", max, min);
  return {{bins}, self.dtype()};
}

}  // namespace impl
}  // namespace rush
