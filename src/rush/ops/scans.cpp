// The shape rules and derivatives of ops/scans.yaml.

#include "rush/impl/scans.h"

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/scans.h"
#include "rush/ops/reduced_dims.h"

namespace rush::impl {

TensorSpec accumulation_shape(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  wrap_dim(dim, self.dim());
  return {self.sizes(), accumulation_dtype(self.dtype(), dtype)};
}

TensorSpecs<2> running_extreme_shapes(const Tensor& self, int64_t dim) {
  wrap_dim(dim, self.dim());
  return {TensorSpec::like(self), TensorSpec(self.sizes(), DType::Int64)};
}

}  // namespace rush::impl

namespace rush::gradients {
namespace {

bool is_trivial_scan(const Tensor& x, int64_t dim) { return x.numel() <= 1 || x.size(dim) == 1; }

Tensor drop_first(const Tensor& x, int64_t dim, int64_t count) { return narrow(x, dim, count, x.size(dim) - count); }
Tensor drop_last(const Tensor& x, int64_t dim, int64_t count) { return narrow(x, dim, 0, x.size(dim) - count); }

/// Solves s[k] = terms[k] + links[k] * s[k + 1], where there is one link fewer than terms. Each round doubles how far
/// a term has reached. Nothing is divided, so the result and its derivatives are right where a link is zero.
Tensor solve_backwards(Tensor terms, Tensor links, int64_t dim) {
  const int64_t length = terms.size(dim);
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const Tensor joined = drop_last(terms, dim, reach) + links * drop_first(terms, dim, reach);
    terms = cat({joined, drop_first(terms, dim, length - reach)}, dim);
    if (2 * reach < length) links = drop_last(links, dim, reach) * drop_first(links, dim, reach);
  }
  return terms;
}

Tensor widened(const Tensor& x) { return to(x, compute_dtype(x.dtype())); }

}  // namespace

bool has_no_zero(const Tensor& x) { return !x.is_meta() && is_nonzero(all(x)); }

Tensor shift_in_one(const Tensor& x, int64_t dim) {
  return cat({ones(ReducedDims::one(x.sizes(), dim).result_sizes(true), x.options()), drop_last(x, dim, 1)}, dim);
}

Tensor reverse_cumsum(const Tensor& x, int64_t dim) {
  return is_trivial_scan(x, dim) ? x : flip(cumsum(flip(x, {dim}), dim), {dim});
}

Tensor cumprod_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim) {
  if (is_trivial_scan(self, dim)) return grad;
  const Tensor products = conj(widened(result));
  if (has_no_zero(result)) return reverse_cumsum(grad * products, dim) / conj(self);
  const Tensor links = conj(drop_first(to(self, products.dtype()), dim, 1));
  return shift_in_one(products, dim) * solve_backwards(widened(grad), links, dim);
}

Tensor logcumsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim) {
  if (is_trivial_scan(self, dim)) return grad;
  // The results never fall, so no exponent is positive.
  const Tensor x = widened(self);
  const Tensor sums = x.dtype() == result.dtype() ? result : logcumsumexp(x, dim);
  const Tensor links = conj(exp(drop_last(sums, dim, 1) - drop_first(sums, dim, 1)));
  return conj(exp(x - sums)) * solve_backwards(widened(grad), links, dim);
}

}  // namespace rush::gradients
