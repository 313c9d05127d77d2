#include "rush/ops/promotion.h"

namespace rush {
namespace {

void widen(std::optional<DType>& dtype, DType other) { dtype = dtype ? promote_types(*dtype, other) : other; }

int kind_of(DType dtype) {
  if (is_floating_or_complex(dtype)) return is_complex(dtype) ? 3 : 2;
  return dtype == DType::Bool ? 0 : 1;
}

std::optional<DType> combine(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (kind_of(*lower) <= kind_of(*higher)) return higher;
  return is_floating(*higher) ? complex_dtype(*higher) : lower;
}

}  // namespace

void Promotion::add(const Tensor& tensor) {
  if (!tensor.is_wrapped_number()) return widen(tensor.dim() > 0 ? dimensioned_ : dimensionless_, tensor.dtype());
  if (tensor.is_complex()) return add(Scalar::complex(0, 0));
  if (tensor.is_floating_point()) return add(Scalar(0.0));
  widen(numbers_, tensor.dtype());
}

void Promotion::add(const Scalar& number) { widen(numbers_, number.natural_dtype()); }

DType Promotion::result() const {
  return combine(dimensioned_, combine(dimensionless_, numbers_)).value_or(default_dtype());
}

}  // namespace rush
