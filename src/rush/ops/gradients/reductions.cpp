#include "rush/ops/gradients/reductions.h"

#include "rush/api/assembly.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/scans.h"

namespace rush::gradients {
namespace {

constexpr double kInfinity = __builtin_inf();

/// A reduction's result in a shape that broadcasts against its input.
Tensor aligned(const Tensor& reduced, IntSpan sizes, OptionalIntSpan dim) {
  if (reduced.dim() == 0 || reduced.dim() == sizes.size()) return reduced;
  return view(reduced, ReducedDims(sizes, dim).result_sizes(true));
}

/// x / divisor, but zero where the divisor is, and so are its derivatives.
Tensor divide_or_zero(const Tensor& x, const Tensor& divisor) {
  return x / masked_fill(divisor, divisor == 0, kInfinity);
}

Tensor share_among(const Tensor& winners, const Tensor& grad, OptionalIntSpan dim) {
  // Half precision cannot count far enough.
  const Tensor count = to(sum(winners, dim, true), real_dtype(compute_dtype(grad.dtype())));
  return to(aligned(grad, winners.sizes(), dim) / count, grad.dtype()) * winners;
}

}  // namespace

Tensor sum_backward(const Tensor& grad, IntSpan sizes, OptionalIntSpan dim) {
  return expand(aligned(grad, sizes, dim), sizes);
}

Tensor mean_backward(const Tensor& grad, IntSpan sizes, OptionalIntSpan dim) {
  return sum_backward(grad / ReducedDims(sizes, dim).count(), sizes, dim);
}

Tensor prod_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim) {
  const Tensor scale = aligned(grad, self.sizes(), {dim});
  if (self.dim() == 0 || self.size(dim) <= 1) return expand(scale, self.sizes());
  if (has_no_zero(self)) return scale * conj(aligned(result, self.sizes(), {dim}) / self);
  const Tensor before = shift_in_one(cumprod(self, dim), dim);
  const Tensor after = flip(shift_in_one(cumprod(flip(self, {dim}), dim), dim), {dim});
  return scale * conj(before * after);
}

Tensor bound_backward(const Tensor& grad, const Tensor& self, const Tensor& result, IntSpan dim) {
  return share_among(self == aligned(result, self.sizes(), dim), grad, dim);
}

Tensor whole_bound_backward(const Tensor& grad, const Tensor& self, const Tensor& result) {
  const Tensor winners = (self == result) | isnan(self);
  return masked_fill(share_among(winners, grad, std::nullopt), ~winners, 0);
}

Tensor var_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& self, OptionalIntSpan dim,
                    const std::optional<Scalar>& correction) {
  Tensor through_mean = grad_mean.defined() ? mean_backward(grad_mean, self.sizes(), dim) : Tensor();
  if (!grad.defined()) return through_mean;
  const auto count = static_cast<double>(ReducedDims(self.sizes(), dim).count());
  const double freedom = count - (correction ? correction->to_double() : 1);
  const Tensor distances = to(self, compute_dtype(self.dtype())) - mean(self, dim, true, compute_dtype(self.dtype()));
  const Tensor result = distances * aligned(grad, self.sizes(), dim) * (freedom > 0 ? 2 / freedom : kInfinity);
  return through_mean.defined() ? result + through_mean : result;
}

Tensor std_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& self, const Tensor& result,
                    OptionalIntSpan dim, const std::optional<Scalar>& correction) {
  return var_backward(grad.defined() ? divide_or_zero(grad, 2 * result) : grad, grad_mean, self, dim, correction);
}

Tensor logsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result, IntSpan dim) {
  return aligned(grad, self.sizes(), dim) * conj(exp(self - aligned(result, self.sizes(), dim)));
}

Tensor norm_backward(const Tensor& grad, const Tensor& self, const Tensor& result, double order, OptionalIntSpan dim) {
  if (order == 0) return zeros(self.sizes(), self.options());
  const Tensor scale = aligned(grad, self.sizes(), dim);
  const Tensor norms = aligned(result, self.sizes(), dim);
  if (order == 1) return scale * sgn(self);
  if (order == 2) return scale * divide_or_zero(self, norms);
  if (order == kInfinity || order == -kInfinity) {
    // The bound is found again because `result` may have been rounded differently from these magnitudes.
    const Tensor magnitudes = abs(self);
    const Tensor bounds = linalg_vector_norm(magnitudes, order, dim, true);
    return sgn(self) * share_among((magnitudes == bounds) | isnan(magnitudes), grad, dim);
  }
  const Tensor ratios = divide_or_zero(abs(self), norms);
  const Tensor is_flat = ratios == 0;
  return scale * sgn(self) * masked_fill(pow(masked_fill(ratios, is_flat, 1), order - 1), is_flat, 0);
}

}  // namespace rush::gradients
