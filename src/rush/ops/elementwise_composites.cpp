// The operators of the element-wise families that are written with others.

#include <cmath>
#include <numbers>

#include "rush/api/activations.h"
#include "rush/api/assembly.h"
#include "rush/api/special.h"
#include "rush/api/views.h"
#include "rush/impl/activations.h"
#include "rush/impl/binary.h"
#include "rush/impl/comparison.h"
#include "rush/impl/special.h"
#include "rush/impl/unary.h"
#include "rush/ops/floating_limits.h"
#include "rush/ops/gradients/binary.h"
#include "rush/ops/promotion.h"

namespace rush::impl {
namespace {

template <class Exponent>
void raise_in_place(const Tensor& self, const Exponent& exponent) {
  const DType dtype = gradients::full_precision_dtype(self, exponent);
  check(self.dtype() == dtype,
        "the base given to float_power_ has dtype {} but the operation's result requires dtype {}", self.dtype(),
        dtype);
  rush::pow_(self, exponent);
}

TensorList glu_halves(const Tensor& self, int64_t dim) {
  check(self.dim() > 0, "glu does not support 0-dimensional tensors");
  check(self.size(dim) % 2 == 0, "Halving dimension must be even, but dimension {} is size {}", dim, self.size(dim));
  if (!self.is_floating_point()) fail_for_dtype("glu", self.dtype());
  return rush::chunk(self, 2, dim);
}

}  // namespace

Tensor nan_to_num(const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (is_integer_or_bool(self.dtype())) return rush::clone(self);
  const double largest = floating_limits(real_dtype(self.dtype())).largest;
  return rush::_nan_to_num(self, Tensor::wrap_number(nan.value_or(0)), Tensor::wrap_number(posinf.value_or(largest)),
                           Tensor::wrap_number(neginf.value_or(-largest)));
}

Tensors<2> frexp(const Tensor& self) {
  check(self.is_floating_point(), "torch.frexp() only supports floating-point dtypes, but got {}", self.dtype());
  const Tensor exponent = rush::to(rush::_frexp_exponent(self), DType::Int32);
  return {rush::ldexp(self, -exponent), exponent};
}

void float_power_in_place(const Tensor& self, const Tensor& exponent) { raise_in_place(self, exponent); }
void float_power_in_place(const Tensor& self, const Scalar& exponent) { raise_in_place(self, exponent); }

Tensor isclose(const Tensor& self, const Tensor& other, double rtol, double atol, bool equal_nan) {
  check(self.dtype() == other.dtype(), "{} did not match {}", self.dtype(), other.dtype());
  check(rtol >= 0, "rtol must be greater than or equal to zero, but got {}", rtol);
  check(atol >= 0, "atol must be greater than or equal to zero, but got {}", atol);
  Tensor is_close = self == other;
  if (equal_nan) is_close = is_close | (rush::isnan(self) & rush::isnan(other));
  if (rtol == 0 && atol == 0) return is_close;
  const DType dtype = floating_dtype(self.dtype());
  const Tensor expected = rush::to(other, dtype);
  const Tensor error = rush::abs(rush::to(self, dtype) - expected);
  return is_close | (rush::isfinite(error) & (error <= atol + rush::abs(rtol * expected)));
}

Tensor prelu(const Tensor& self, const Tensor& weight) {
  check(self.dtype() == weight.dtype(), "prelu: Type promoting not supported. Got {} and {}", self.dtype(),
        weight.dtype());
  check(weight.dim() <= 1, "prelu: Expected `weight` to be a scalar or 1D tensor, but got: ndim = {}", weight.dim());
  const int64_t channels = self.dim() > 1 ? self.size(1) : 1;
  check(weight.numel() == 1 || weight.numel() == channels,
        "Mismatch of parameter numbers and input channel size. Found parameter numbers = {} and channel size = {}",
        weight.numel(), channels);
  Dims sizes(self.dim(), 1);
  if (self.dim() > 1) sizes[1] = weight.numel();
  return rush::_prelu_kernel(self, rush::reshape(weight, sizes));
}

Tensor glu(const Tensor& self, int64_t dim) {
  const TensorList halves = glu_halves(self, dim);
  return halves[0] * rush::sigmoid(halves[1]);
}

Tensor glu_backward(const Tensor& grad_output, const Tensor& self, int64_t dim) {
  const TensorList halves = glu_halves(self, dim);
  const Tensor gate = rush::sigmoid(halves[1]);
  return rush::cat({grad_output * gate, rush::sigmoid_backward(grad_output * halves[0], gate)}, dim);
}

void polygamma_in_place(const Tensor& self, int64_t n) { rush::copy_(self, rush::polygamma(n, rush::clone(self))); }

Tensor mvlgamma(const Tensor& self, int64_t p) {
  check(self.dtype() != DType::Bool, "The input tensor may not be a boolean tensor");
  check(p >= 1, "p has to be greater than or equal to 1, but is {}", p);
  check<ErrorKind::Value>(p <= 1 << 16, "p is the number of terms in each sum and may be at most 65536, but is {}", p);
  const auto order = static_cast<double>(p);
  Tensor sum = rush::lgamma(self) + order * (order - 1) / 4 * std::log(std::numbers::pi);
  for (int64_t index = 1; index < p; ++index) sum = sum + rush::lgamma(self - static_cast<double>(index) / 2);
  return sum;
}

}  // namespace rush::impl
