// The shape rules and composites of ops/reductions.yaml.

#include "rush/impl/reductions.h"

#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/reductions.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/dispatch/call.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/reductions.h"
#include "rush/ops/promotion.h"

namespace rush::impl {
namespace {

/// For reductions that have no identity. kKind is the error for an empty tensor when no dimension is named.
template <ErrorKind kKind = ErrorKind::Runtime>
void check_has_elements(std::string_view name, const Tensor& self, const ReducedDims& dims) {
  if (self.numel() > 0) return;
  check<kKind>(!dims.is_implicit(),
               "{}(): Expected reduction dim to be specified for input.numel() == 0, but the input has shape {}", name,
               self.sizes());
  if (const std::optional<int64_t> dim = dims.first_empty()) {
    fail<ErrorKind::Index>("{}(): Expected reduction dim {} to have non-zero size, but the input has shape {}", name,
                           *dim, self.sizes());
  }
}

/// The norm of each slice across `dim`, in a shape that broadcasts against `self`.
Tensor slice_norms(const Tensor& self, const Scalar& order, int64_t dim) {
  // The extra dimension keeps the list from being empty, which would mean all of them.
  Dims others{self.dim()};
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d != wrap_dim(dim, self.dim())) others.push_back(d);
  }
  return rush::squeeze(rush::linalg_vector_norm(rush::unsqueeze(self, -1), order, others, true), -1);
}

void check_norm_dtype(DType input, DType dtype) {
  check(is_floating_or_complex(dtype), "linalg.vector_norm: dtype should be floating point or complex, but got {}",
        dtype);
  check(is_complex(dtype) == is_complex(input), "linalg.vector_norm: dtype should be {0} for {0} inputs, but got {1}",
        std::string_view(is_complex(input) ? "complex" : "real"), dtype);
  check(promote_types(input, dtype) == dtype,
        "linalg.vector_norm: the dtype of the input ({}) should be convertible without narrowing to the specified "
        "dtype ({})",
        input, dtype);
}

}  // namespace

TensorSpec sum_shape(const Tensor& self, OptionalIntSpan dim, bool keepdim, std::optional<DType> dtype) {
  const IntSpan sizes = self.sizes();
  const ReducedDims dims(sizes, dim);
  TensorSpec spec(IntSpan(), accumulation_dtype(self.dtype(), dtype));
  for (int64_t d = 0; d < sizes.size(); ++d) {
    if (keepdim || !dims.contains(d)) spec.layout.sizes.push_back(dims.contains(d) ? 1 : sizes[d]);
  }
  return spec;
}

TensorSpec nansum_shape(const Tensor& self, OptionalIntSpan dim, bool keepdim, std::optional<DType> dtype) {
  check(!self.is_complex(), "nansum on CPU does not support complex inputs");
  return sum_shape(self, dim, keepdim, dtype);
}

TensorSpec mean_shape(const Tensor& self, OptionalIntSpan dim, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(self.dtype());
  check(is_floating_or_complex(result),
        "mean(): could not infer output dtype. {} dtype must be either a floating point or complex dtype. Got: {}",
        std::string_view(dtype ? "Optional" : "Input"), result);
  return sum_shape(self, dim, keepdim, result);
}

TensorSpec bound_shape(std::string_view name, const Tensor& self, IntSpan dim, bool keepdim) {
  const ReducedDims dims(self.sizes(), dim);
  check_has_elements(name, self, dims);
  return {dims.result_sizes(keepdim), self.dtype()};
}

TensorSpec extreme_index_shape(std::string_view name, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  check(self.dtype() != DType::Bool, "{}(): does not support bool input", name);
  check(!self.is_complex(), "{}(): does not support complex input", name);
  const ReducedDims dims = ReducedDims::one(self.sizes(), dim);
  check_has_elements<ErrorKind::Index>(name, self, dims);
  return {dims.result_sizes(keepdim), DType::Int64};
}

TensorSpecs<2> extreme_shapes(std::string_view name, const Tensor& self, int64_t dim, bool keepdim) {
  check(!self.is_complex(), "{}(): does not support complex input", name);
  const TensorSpec values = bound_shape(name, self, {dim}, keepdim);
  return {values, TensorSpec(values.layout.sizes, DType::Int64)};
}

void check_max(const Tensor& self) { check_has_elements("max", self, ReducedDims(self.sizes(), std::nullopt)); }
void check_min(const Tensor& self) { check_has_elements("min", self, ReducedDims(self.sizes(), std::nullopt)); }

TensorSpec truth_shape(const Tensor& self, OptionalIntSpan dim, bool keepdim) {
  const DType dtype = self.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
  return {ReducedDims::exactly(self.sizes(), dim).result_sizes(keepdim), dtype};
}

TensorSpecs<2> spread_shapes(std::string_view name, const Tensor& self, OptionalIntSpan dim,
                             const std::optional<Scalar>& correction, bool keepdim) {
  check(is_floating_or_complex(self.dtype()), "std and var only support floating point and complex dtypes, but got {}",
        self.dtype());
  const ReducedDims dims(self.sizes(), dim);
  const double lost = correction ? correction->to_double() : 1;
  if (static_cast<double>(dims.count()) <= lost) {
    warn(format("{}(): degrees of freedom is <= 0. Each result comes from {} elements, and the correction is {}", name,
                dims.count(), lost));
  }
  const Dims sizes = dims.result_sizes(keepdim);
  return {TensorSpec(sizes, real_dtype(self.dtype())), TensorSpec(sizes, self.dtype())};
}

TensorSpec vector_norm_shape(const Tensor& self, const Scalar& ord, OptionalIntSpan dim, bool keepdim,
                             std::optional<DType> dtype) {
  check(is_floating_or_complex(self.dtype()),
        "linalg.vector_norm: Expected a floating point or complex tensor as input. Got {}", self.dtype());
  check(!ord.is_complex(), "linalg.vector_norm: Expected a non-complex scalar as the order of norm, but got {}", ord);
  if (dtype) check_norm_dtype(self.dtype(), *dtype);
  const ReducedDims dims(self.sizes(), dim);
  const bool has_identity = ord.real() >= 0 && ord.real() != __builtin_inf();
  check(has_identity || !dims.first_empty(),
        "linalg.vector_norm cannot compute the {} norm over an empty dimension of shape {}, because the operation does "
        "not have an identity",
        ord, self.sizes());
  return {dims.result_sizes(keepdim), real_dtype(dtype.value_or(self.dtype()))};
}

TensorSpec hash_shape(const Tensor& self, IntSpan dim, bool keepdim, int64_t mode) {
  check(mode == 0, "Unknown hash_tensor mode: {}", mode);
  return {bound_shape("hash_tensor", self, dim, keepdim).layout.sizes, DType::UInt64};
}

Tensor nanmean(const Tensor& self, OptionalIntSpan dim, bool keepdim, std::optional<DType> dtype) {
  check(is_floating_or_complex(self.dtype()),
        "nanmean(): expected input to have floating point or complex dtype but got {}", self.dtype());
  const DType result = mean_shape(self, dim, keepdim, dtype).dtype;
  const Tensor total = rush::nansum(self, dim, keepdim, compute_dtype(result));
  return rush::to(total / rush::sum(~rush::isnan(self), dim, keepdim), result);
}

Tensors<2> aminmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  check(dim || self.numel() > 0,
        "aminmax(): cannot compute aminmax over an empty dimension as the operation has no identity");
  check_has_elements("aminmax", self, ReducedDims::one(self.sizes(), dim));
  const Dims dims = dim ? Dims{*dim} : Dims();
  return {rush::amin(self, dims, keepdim), rush::amax(self, dims, keepdim)};
}

Tensor logsumexp(const Tensor& self, IntSpan dim, bool keepdim) {
  const Tensor x = rush::to(self, floating_dtype(self.dtype()));
  if (x.numel() == 0) return rush::log(rush::sum(x, dim, keepdim));
  Tensor shift = rush::amax(x.is_complex() ? rush::real(x) : x, dim, true);
  shift = rush::masked_fill(shift, rush::isinf(shift), 0);
  const Tensor total = rush::sum(rush::exp_(x - shift), dim, keepdim);
  return rush::log(total) + rush::view(shift, total.sizes());
}

Tensor norm_except_dim(const Tensor& v, int64_t pow, int64_t dim) {
  return dim == -1 ? rush::linalg_vector_norm(v, pow) : slice_norms(v, pow, dim);  // Here -1 excepts nothing.
}

Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  check(!p.is_complex() && !maxnorm.is_complex(), "renorm: p and maxnorm must be real-valued");
  check(p.real() > 0, "renorm: non-positive-norm not supported, but p is {}", p);
  check(maxnorm.real() >= 0, "renorm: expected maxnorm to be >= 0 but got {}", maxnorm);
  check(self.dim() > 1, "renorm: input needs at least 2 dimensions, got {} dimensions", self.dim());
  const Tensor norms = slice_norms(self, p, dim);
  return self * rush::masked_fill(maxnorm / (norms + 1e-7), ~(norms > maxnorm), 1);
}

bool equal(const Tensor& self, const Tensor& other) {
  if (self.sizes() != other.sizes()) return false;
  const auto are_equal = [](const Tensor& a, const Tensor& b) { return rush::is_nonzero(rush::all(a == b)); };
  // Large tensors that differ mostly do so from the start.
  if (self.numel() > 1 << 16 && self.device().is_cpu() && !is_seen_by_python({self, other})) {
    const int64_t rows = self.size(0) / 64;
    if (!are_equal(rush::narrow(self, 0, 0, rows), rush::narrow(other, 0, 0, rows))) return false;
  }
  return are_equal(self, other);
}

}  // namespace rush::impl
