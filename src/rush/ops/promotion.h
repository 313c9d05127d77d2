#pragma once

#include <optional>

#include "rush/core/tensor.h"

namespace rush {

/// Finds the dtype in which several operands meet. Tensors with dimensions outrank those without, which outrank
/// numbers; an operand of lower rank only counts if it is of a higher kind (bool < integer < floating < complex).
class Promotion {
 public:
  void add(const Tensor& tensor);
  void add(const Scalar& number);
  /// There must have been an operand.
  DType result() const;

 private:
  std::optional<DType> dimensioned_;
  std::optional<DType> dimensionless_;
  std::optional<DType> numbers_;
};

template <class... Operands>
DType common_dtype(const Operands&... operands) {
  Promotion promotion;
  (promotion.add(operands), ...);
  return promotion.result();
}

/// Integers and bools become the default dtype, as they do in exp() or a true division.
inline DType floating_dtype(DType dtype) { return is_integer_or_bool(dtype) ? default_dtype() : dtype; }

}  // namespace rush
