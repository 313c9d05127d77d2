#pragma once

#include <array>

#include "rush/core/tensor.h"

namespace rush {

/// What a shape rule says of one result. A default-made one stands for an undefined tensor.
struct TensorSpec {
  TensorSpec() = default;
  TensorSpec(IntSpan sizes, DType dtype) : layout{sizes}, dtype(dtype), is_defined(true) {}
  TensorSpec(IntSpan sizes, DType dtype, MemoryFormat format)
      : layout(Layout::packed(sizes, format)), dtype(dtype), is_defined(true) {}
  /// The layout must be dense, with no offset.
  static TensorSpec with_layout(Layout layout, DType dtype) {
    TensorSpec spec(IntSpan(), dtype);
    spec.layout = std::move(layout);
    return spec;
  }
  /// The sizes and dtype of `tensor`, contiguous.
  static TensorSpec like(const Tensor& tensor) { return {tensor.sizes(), tensor.dtype()}; }

  Layout layout;  // Without strides if it is contiguous.
  DType dtype = DType::Float32;
  bool is_defined = false;
};

template <size_t N>
using TensorSpecs = std::array<TensorSpec, N>;

}  // namespace rush
