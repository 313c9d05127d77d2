// The checks of the element-wise families, and the choices between an operator's formulas.

#include <string_view>

#include "rush/api/copies.h"
#include "rush/dispatch/value.h"
#include "rush/impl/activations.h"
#include "rush/impl/binary.h"
#include "rush/impl/comparison.h"
#include "rush/impl/special.h"
#include "rush/impl/unary.h"
#include "rush/ops/promotion.h"

namespace rush::impl {
namespace {

DType dtype_of(const Value& operand) {
  return operand.is_number() ? operand.number().dtype() : operand.tensor().dtype();
}

void check_same_dtype(const Tensor& self, const Tensor& other, const char* other_name) {
  check(self.dtype() == other.dtype(), "expected dtype {} for `{}` but got dtype {}", self.dtype(), other_name,
        other.dtype());
}

}  // namespace

void check_neg(const Tensor& self) {
  check(self.dtype() != DType::Bool,
        "Negation, the `-` operator, on a bool tensor is not supported; `~` or logical_not() inverts a mask");
}

void check_positive(const Tensor& self) {
  check(self.dtype() != DType::Bool, "The `+` operator, on a bool tensor is not supported");
}

void check_sign(const Tensor& self) {
  check<ErrorKind::NotImplemented>(!self.is_complex(),
                                   "Unlike NumPy, torch.sign is not intended to support complex numbers; sgn() does");
}

void check_add(const Value& self, const Value& other, const Scalar& alpha) {
  if (alpha.is_integer()) return;
  // Only the kind of the result matters, and that is the highest kind among the operands.
  const DType first = dtype_of(self);
  const DType second = dtype_of(other);
  check(!alpha.is_bool() || (first == DType::Bool && second == DType::Bool),
        "Boolean alpha only supported for Boolean results, but the operands are {} and {}", first, second);
  check(alpha.is_bool() || is_floating_or_complex(first) || is_floating_or_complex(second),
        "For integral input tensors, argument alpha must not be a floating point number, but it is {}", alpha);
  check(!alpha.is_complex() || is_complex(first) || is_complex(second),
        "For non-complex input tensors, argument alpha must not be a complex number, but it is {}", alpha);
}

void check_sub(const Value& self, const Value& other, const Scalar& alpha) {
  const bool is_first_bool = dtype_of(self) == DType::Bool;
  const bool is_second_bool = dtype_of(other) == DType::Bool;
  check(!is_first_bool || !is_second_bool,
        "Subtraction, the `-` operator, with two bool tensors is not supported; `^` or logical_xor() compares masks");
  check(!is_first_bool && !is_second_bool,
        "Subtraction, the `-` operator, with a bool tensor is not supported; `~` or logical_not() inverts a mask");
  check_add(self, other, alpha);
}

int choose_division(std::optional<std::string_view> rounding_mode) {
  if (!rounding_mode) return 0;
  if (rounding_mode == "trunc") return 1;
  check(rounding_mode == "floor", "div expected rounding_mode to be one of None, 'trunc', or 'floor' but found '{}'",
        *rounding_mode);
  return 2;
}

int choose_power(const Tensor& self, const Scalar& exponent) {
  if (is_integer_or_bool(self.dtype())) {
    check(!exponent.is_integer() || exponent.real() >= 0,
          "Integers to negative integer powers are not allowed, but the exponent is {}", exponent);
    return 0;
  }
  if (exponent.is_complex()) return 0;
  constexpr double kShortcuts[] = {2, 3, 0.5, -0.5, -1, -2, 1};  // In the table's order.
  for (int index = 0; index < static_cast<int>(std::size(kShortcuts)); ++index) {
    if (exponent.real() == kShortcuts[index]) return index + 1;
  }
  return 0;
}

int choose_nextafter(const Tensor& self, const Tensor& other) {
  switch (common_dtype(self, other)) {
    case DType::Float16: return 1;
    case DType::BFloat16: return 2;
    default: return 0;
  }
}

void check_heaviside(const Tensor& self, const Tensor& values) { check_same_dtype(self, values, "values"); }

void check_complex_parts(const Tensor& first, const Tensor& second) {
  const auto is_part = [](DType dtype) { return real_dtype(complex_dtype(dtype)) == dtype; };
  check(is_part(first.dtype()) && is_part(second.dtype()),
        "Expected both inputs to be Half, Float or Double tensors but got {} and {}", first.dtype(), second.dtype());
  check(first.dtype() == second.dtype(), "Expected object of scalar type {} but got scalar type {} for second argument",
        first.dtype(), second.dtype());
}

void check_lerp(const Tensor& self, const Tensor& end) { check_same_dtype(self, end, "end"); }

void check_lerp_with_weights(const Tensor& self, const Tensor& end, const Tensor& weight) {
  check_lerp(self, end);
  if (weight.dim() > 0) check_same_dtype(self, weight, "weight");
}

void check_addcdiv(const Tensor& tensor1, const Tensor& tensor2) {
  check(is_floating_or_complex(tensor1.dtype()) || is_floating_or_complex(tensor2.dtype()),
        "Integer division with addcdiv is no longer supported, and the operands are {} and {}; div() takes a "
        "rounding_mode",
        tensor1.dtype(), tensor2.dtype());
}

int choose_clamp(const Value& min, const Value& max) {
  check(!min.is_none() || !max.is_none(), "torch.clamp: At least one of 'min' or 'max' must not be None");
  return max.is_none() ? 1 : min.is_none() ? 2 : 0;
}

void check_condition(const Tensor& condition) {
  if (condition.dtype() == DType::Bool) return;
  check(condition.dtype() == DType::UInt8,
        "where expected condition to be a boolean tensor, but got a tensor with dtype {}", condition.dtype());
  warn("where received a uint8 condition tensor, which is deprecated; convert it with .bool()");
}

void check_mask(const Tensor& mask) {
  check(mask.dtype() == DType::Bool, "masked_fill only supports boolean masks, but got dtype {}", mask.dtype());
}

void check_masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  check(value.dim() == 0, "masked_fill only supports a 0-dimensional value tensor, but got tensor with {} dimension(s)",
        value.dim());
  check_mask(mask);
  if (value.device().is_cpu()) {
    Scalar::load(value.data(), value.dtype()).check_fits(self.dtype());
  } else if (value.is_complex() && !self.is_complex() && !value.is_meta()) {
    item(value).check_fits(self.dtype());  // Rare enough to wait for the GPU.
  }
}

int choose_gelu(std::string_view approximate) {
  if (approximate == "none") return 0;
  check(approximate == "tanh", "approximate argument must be either none or tanh, but is '{}'", approximate);
  return 1;
}

int choose_elu_backward(bool is_result) { return is_result ? 1 : 0; }

void check_celu(const Scalar& alpha) { check(!alpha.equals(0), "ZeroDivisionError: alpha cannot be 0 for CELU"); }

void check_softshrink(const Scalar& lambd) {
  check(lambd.to_double() >= 0, "lambda must be in range [0, inf), but is {}", lambd);
}

int choose_erfinv(const Tensor& self) { return floating_dtype(self.dtype()) == DType::Float64 ? 0 : 1; }

int choose_logit(std::optional<double> eps) { return eps && *eps >= 0 ? 1 : 0; }

void check_polygamma(int64_t n) {
  check(n >= 0, "polygamma(n, x) does not support negative n, but n is {}", n);
  check(n <= INT32_MAX, "polygamma(n, x) needs an n below 2^31, but n is {}", n);
}

}  // namespace rush::impl
