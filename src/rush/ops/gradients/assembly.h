#pragma once

#include <cstdint>
#include <string_view>

#include "rush/core/tensor.h"
#include "rush/ops/tensor_spec.h"

namespace rush::gradients {

/// cat() leaves out a tensor of shape [0], whatever the shapes of the others.
inline bool is_placeholder(const TensorInfo& tensor) { return tensor.numel() == 0 && tensor.dim() == 1; }

inline Dims negated(IntSpan values) {
  Dims result;
  for (const int64_t value : values) result.push_back(static_cast<int64_t>(-static_cast<uint64_t>(value)));
  return result;
}

/// Contiguous copies.
Tensor copied(const Tensor& tensor);
TensorList copied(TensorSpan tensors);
/// The out= form of that.
void copy_pieces(TensorSpan targets, TensorSpan pieces);
/// The shape rule of the operator `name`, which keeps a part of each matrix.
TensorSpec matrices_like(const Tensor& self, std::string_view name);
/// pad() for exactly `dims` dimensions.
Tensor pad_dims(const Tensor& self, IntSpan padding, int64_t dims, std::string_view mode);

TensorList cat_backward(const Tensor& grad, Span<TensorInfo> inputs, int64_t dim);
Tensor repeat_backward(const Tensor& grad, IntSpan sizes, IntSpan repeats);

}  // namespace rush::gradients
