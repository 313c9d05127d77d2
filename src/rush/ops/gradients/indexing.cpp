#include "rush/ops/gradients/indexing.h"

#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/indexing.h"
#include "rush/api/views.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/indexing.h"

namespace rush::gradients {
namespace {

Tensor corner_of(Tensor tensor, IntSpan sizes) {
  if (tensor.dim() == 0 || sizes.empty()) return view(tensor.dim() == 0 ? tensor : narrow(tensor, 0, 0, 1), sizes);
  for (int64_t d = 0; d < sizes.size(); ++d) tensor = narrow(tensor, d, 0, sizes[d]);
  return tensor;
}

Tensor zero_where(const Tensor& condition, const Tensor& tensor) { return masked_fill(tensor, condition, Scalar(0)); }

/// The terms that a scatter reduces into each element of its result: one from `self`, and any number from `src`.
struct Terms {
  /// Reduces a quantity that is given for each term. Where `self` is left out, its own does not count.
  Tensor reduce(const Tensor& of_self, const Tensor& of_src, std::string_view how) const {
    return scatter_reduce(of_self, dim, index, of_src, how, include_self);
  }
  Tensor count(const Tensor& in_self, const Tensor& in_src) const {
    return reduce(to(in_self, DType::Int64), to(in_src, DType::Int64), "sum");
  }
  /// For each term from `src`, the element that it went to.
  Tensor at_src(const Tensor& tensor) const { return gather(tensor, dim, index); }

  int64_t dim;
  const Tensor& index;
  bool include_self;
};

/// A term's gradient is the product of the others. Zeros cannot be divided out, so they are counted apart.
Tensors<2> product_backward(const Tensor& grad, const Tensor& self, const Tensor& src, const Terms& terms) {
  const auto without_zeros = [](const Tensor& x) { return masked_fill(x, x == 0, Scalar(1)); };
  const auto only_zeros = [](const Tensor& x) { return zero_where(x != 0, x); };
  const auto others = [&](const Tensor& x, const Tensor& product, const Tensor& zero_count, const Tensor& zero_sum) {
    const Tensor other_zeros = zero_count - to(x == 0, DType::Int64);
    // A lone zero among the others stays a factor, for the sake of second derivatives.
    const Tensor lone_zero = zero_where(other_zeros != 1, zero_sum - only_zeros(x));
    return conj(product / without_zeros(x) * masked_fill(lone_zero, other_zeros == 0, Scalar(1)));
  };
  const Tensor product = terms.reduce(without_zeros(self), without_zeros(src), "prod");
  const Tensor zero_count = terms.count(self == 0, src == 0);
  const Tensor zero_sum = terms.reduce(only_zeros(self), only_zeros(src), "sum");
  return {grad * others(self, product, zero_count, zero_sum),
          terms.at_src(grad) * others(src, terms.at_src(product), terms.at_src(zero_count), terms.at_src(zero_sum))};
}

/// The terms that equal the result share its gradient evenly.
Tensors<2> extremum_backward(const Tensor& grad, const Tensor& self, const Tensor& src, const Tensor& result,
                             const Terms& terms) {
  const Tensor self_wins = (self == result) | (self != self);
  const Tensor src_wins = (src == terms.at_src(result)) | (src != src);
  const Tensor share = grad / terms.count(self_wins, src_wins);
  return {zero_where(~self_wins, share), zero_where(~src_wins, terms.at_src(share))};
}

}  // namespace

Tensor pad_corner(const Tensor& corner, IntSpan sizes) {
  if (corner.sizes() == sizes) return corner;
  Tensor padded = new_zeros(corner, sizes);
  if (corner.numel() > 0) copy_(corner_of(padded, corner.sizes()), corner);
  return padded;
}

Tensor spread_index(const Tensor& index, int64_t dim, IntSpan sizes) {
  Dims along_dim(sizes.size(), 1);
  if (!sizes.empty()) along_dim[wrap_dim(dim, sizes.size())] = index.numel();
  return expand(reshape(index, along_dim), sizes);
}

Tensors<2> scatter_reduce_backward(const Tensor& grad, const Tensor& self, int64_t dim, const Tensor& index,
                                   const Tensor& src, std::string_view reduce, bool include_self,
                                   const Tensor& result) {
  if (index.numel() == 0) return {grad, zeros(src.sizes(), grad.options())};
  const Terms terms{dim, index, include_self};
  Tensors<2> grads;
  switch (parse_combine(reduce)) {
    case Combine::Sum: grads = {grad, terms.at_src(grad)}; break;
    case Combine::Mean: {
      const TensorOptions counts(DType::Int64, grad.device());
      const Tensor share = grad / terms.count(ones(self.sizes(), counts), ones(index.sizes(), counts));
      grads = {share, terms.at_src(share)};
      break;
    }
    case Combine::Product: grads = product_backward(grad, self, corner_of(src, index.sizes()), terms); break;
    default: grads = extremum_backward(grad, self, corner_of(src, index.sizes()), result, terms);
  }
  return {include_self ? grads[0] : scatter(grads[0], dim, index, Scalar(0)), pad_corner(grads[1], src.sizes())};
}

}  // namespace rush::gradients
