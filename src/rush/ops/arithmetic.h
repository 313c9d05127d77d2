#pragma once

#include "rush/core/tensor.h"

namespace rush {

// C++ spellings of the element-wise operators. A number on either side promotes as a Python number does.
#define RUSH_DECLARE_OPERATOR(symbol)                       \
  Tensor operator symbol(const Tensor& a, const Tensor& b); \
  Tensor operator symbol(const Tensor& a, const Scalar& b); \
  Tensor operator symbol(const Scalar& a, const Tensor& b);
RUSH_DECLARE_OPERATOR(+)
RUSH_DECLARE_OPERATOR(-)
RUSH_DECLARE_OPERATOR(*)
RUSH_DECLARE_OPERATOR(/)
RUSH_DECLARE_OPERATOR(==)
RUSH_DECLARE_OPERATOR(!=)
RUSH_DECLARE_OPERATOR(<)
RUSH_DECLARE_OPERATOR(<=)
RUSH_DECLARE_OPERATOR(>)
RUSH_DECLARE_OPERATOR(>=)
RUSH_DECLARE_OPERATOR(&)
RUSH_DECLARE_OPERATOR(|)
#undef RUSH_DECLARE_OPERATOR

Tensor operator-(const Tensor& a);
Tensor operator~(const Tensor& a);

}  // namespace rush
