// The kernels of ops/reductions.yaml.

#include "rush/impl/cuda/reductions.h"

#include <cmath>

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/cuda/device/reductions.h"
#include "rush/cuda/reduce.h"

namespace rush::cuda {
namespace {

/// The same memory, as another dtype of the same size.
Tensor bits_as(const Tensor& tensor, DType dtype) { return tensor.alias(tensor.layout(), dtype, 0); }

/// Rare dtypes are converted first, since each that is read directly is one more kernel to compile.
Tensor in_common_dtype(const Tensor& self) {
  const DType dtype = self.dtype();
  const bool is_common = dtype == DType::UInt8 || kFloatingTypes.contains(dtype);
  return is_common ? self : to(self, dtype == DType::Bool ? DType::UInt8 : compute_dtype(dtype));
}

void run(const char* reducer, const Tensor& self, const ReducedDims& dims, const Tensor& out,
         ReductionOperands operands = {}) {
  const Tensor input = in_common_dtype(self);
  operands.result = results_to_write(out);
  operands.length = dims.count();
  ReductionPlan(input, dims.mask()).run("reductions.cuh", reducer, input.dtype(), operands);
}

void count_nonzeros(const Tensor& self, const ReducedDims& dims, Tally tally, const Tensor& out) {
  run("CountNonzero", self.dtype() == DType::Bool ? bits_as(self, DType::UInt8) : self, dims, out, {.tally = tally});
}

/// `self`, in a dtype whose arithmetic suits a result of `dtype`.
Tensor computable_as(const Tensor& self, DType dtype) {
  const bool is_ready =
      is_integer(dtype) ? is_integer_or_bool(self.dtype()) : compute_dtype(self.dtype()) == compute_dtype(dtype);
  return is_ready ? self : to(self, is_integer(dtype) ? DType::Int64 : compute_dtype(dtype));
}

/// A `dtype` argument rounds the elements as well as the result.
Tensor rounded_to(const Tensor& self, DType dtype) {
  return is_half(real_dtype(dtype)) ? to(self, dtype) : computable_as(self, dtype);
}

void add_up(const Tensor& self, const ReducedDims& dims, Term term, const Tensor& out) {
  if (out.dtype() == DType::Bool) return count_nonzeros(self, dims, Tally::Any, out);
  if (self.dtype() == DType::Bool && !is_half(out.dtype())) return count_nonzeros(self, dims, Tally::Count, out);
  run("Sum", rounded_to(self, out.dtype()), dims, out, {.term = term});
}

void multiply_out(const Tensor& self, const ReducedDims& dims, const Tensor& out) {
  if (out.dtype() == DType::Bool) return count_nonzeros(self, dims, Tally::All, out);
  run("Product", rounded_to(self, out.dtype()), dims, out);
}

void find_bound(const Tensor& self, const ReducedDims& dims, bool seeks_largest, const Tensor& out) {
  if (self.dtype() == DType::Bool) return count_nonzeros(self, dims, seeks_largest ? Tally::Any : Tally::All, out);
  run("Bound", self, dims, out, {.seeks_largest = seeks_largest});
}

void find_extremes(const Tensor& self, std::optional<int64_t> dim, bool seeks_largest, const Tensor& values,
                   const Tensor& indices) {
  // Only in a contiguous tensor is the order in memory that of the indices.
  run("Extreme", dim ? self : contiguous(self), ReducedDims::one(self.sizes(), dim), values,
      {.second_result = results_to_write(indices), .seeks_largest = seeks_largest});
}

void find_spread(const Tensor& self, const OptionalIntSpan& dim, const std::optional<Scalar>& correction,
                 bool takes_root, const Tensor& spread, const Tensor& mean) {
  if (self.is_complex()) {
    const auto part = [&] { return allocate_tensor(spread.sizes(), compute_dtype(spread.dtype())); };
    const Tensor variances[] = {part(), part()};
    find_spread(real(self), dim, correction, false, variances[0], Tensor());
    find_spread(imag(self), dim, correction, false, variances[1], Tensor());
    add_(variances[0], variances[1]);
    copy_(spread, takes_root ? sqrt_(variances[0]) : variances[0]);
    if (mean.defined()) mean_kernel(self, dim, false, std::nullopt, mean);
    return;
  }
  const ReducedDims dims(self.sizes(), dim);
  const double freedom = std::fmax(static_cast<double>(dims.count()) - (correction ? correction->to_double() : 1), 0);
  run("Spread", self, dims, spread,
      {.second_result = results_to_write(mean), .divisor = freedom, .takes_root = takes_root});
}

}  // namespace

void sum_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                const Tensor& out) {
  add_up(self, ReducedDims(self.sizes(), dim), Term::Itself, out);
}

void nansum_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                   const Tensor& out) {
  // NaN must go before a cast, which would make a number of it.
  const bool is_cast = self.is_floating_point() && !out.is_floating_point();
  add_up(is_cast ? nan_to_num(self, 0, INFINITY, -INFINITY) : self, ReducedDims(self.sizes(), dim), Term::ZeroForNan,
         out);
}

void mean_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                 const Tensor& out) {
  const ReducedDims dims(self.sizes(), dim);
  run("Sum", computable_as(self, out.dtype()), dims, out, {.divisor = static_cast<double>(dims.count())});
}

void prod_kernel(const Tensor& self, std::optional<DType> /*dtype*/, const Tensor& out) {
  multiply_out(self, ReducedDims(self.sizes(), std::nullopt), out);
}

void prod_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                     const Tensor& out) {
  multiply_out(self, ReducedDims::one(self.sizes(), dim), out);
}

void amax_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, const Tensor& out) {
  find_bound(self, ReducedDims(self.sizes(), dim), true, out);
}

void amin_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, const Tensor& out) {
  find_bound(self, ReducedDims(self.sizes(), dim), false, out);
}

void max_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_extremes(self, dim, true, values, indices);
}

void min_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_extremes(self, dim, false, values, indices);
}

void argmax_kernel(const Tensor& self, std::optional<int64_t> dim, bool /*keepdim*/, const Tensor& out) {
  find_extremes(self, dim, true, Tensor(), out);
}

void argmin_kernel(const Tensor& self, std::optional<int64_t> dim, bool /*keepdim*/, const Tensor& out) {
  find_extremes(self, dim, false, Tensor(), out);
}

void all_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, const Tensor& out) {
  count_nonzeros(self, ReducedDims::exactly(self.sizes(), dim), Tally::All, out);
}

void any_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, const Tensor& out) {
  count_nonzeros(self, ReducedDims::exactly(self.sizes(), dim), Tally::Any, out);
}

void count_nonzero_kernel(const Tensor& self, IntSpan dim, const Tensor& out) {
  count_nonzeros(self, ReducedDims(self.sizes(), dim), Tally::Count, out);
}

void hash_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, int64_t /*mode*/, const Tensor& out) {
  const Tensor wide = to(self, self.is_floating_point() ? DType::Float64 : DType::Int64);
  run("Xor", bits_as(wide, DType::UInt64), ReducedDims(self.sizes(), dim), out);
}

void var_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                const Tensor& out) {
  find_spread(self, dim, correction, false, out, Tensor());
}

void std_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                const Tensor& out) {
  find_spread(self, dim, correction, true, out, Tensor());
}

void var_mean_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                     const Tensor& spread, const Tensor& mean) {
  find_spread(self, dim, correction, false, spread, mean);
}

void std_mean_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                     const Tensor& spread, const Tensor& mean) {
  find_spread(self, dim, correction, true, spread, mean);
}

void vector_norm_kernel(const Tensor& self, const Scalar& ord, OptionalIntSpan dim, bool /*keepdim*/,
                        std::optional<DType> /*dtype*/, const Tensor& out) {
  const ReducedDims dims(self.sizes(), dim);
  const double order = ord.to_double();
  if (order == 0) return count_nonzeros(self, dims, Tally::Count, out);
  const Tensor x = self.is_complex() ? rush::abs(to(self, complex_dtype(compute_dtype(out.dtype()))))
                                     : computable_as(self, out.dtype());
  // The norm of one element needs no power, which might overflow.
  if (order == 1 || dims.count() == 1) return run("Sum", x, dims, out, {.term = Term::Magnitude});
  if (order == 2) return run("Sum", x, dims, out, {.term = Term::Square, .takes_root = true});
  if (std::isinf(order)) return run("Bound", x, dims, out, {.term = Term::Magnitude, .seeks_largest = order > 0});
  const Tensor sums = allocate_tensor(out.sizes(), DType::Float64);
  run("Sum", pow_(rush::abs(to(x, DType::Float64)), Scalar(order)), dims, sums);
  copy_(out, pow_(sums, Scalar(1 / order)));
}

}  // namespace rush::cuda
