#pragma once

#include <cstdint>
#include <optional>

#include "rush/core/tensor.h"

namespace rush::gradients {

// What the bounds of a slice are when they are left out.
inline int64_t slice_start(std::optional<int64_t> start, int64_t step) {
  return start.value_or(step > 0 ? 0 : INT64_MAX);
}
inline int64_t slice_end(std::optional<int64_t> end, int64_t step) {
  return end.value_or(step > 0 ? INT64_MAX : INT64_MIN);
}

/// A view with at least `rank` dimensions, which is at most 3, placed as NumPy places them.
Tensor at_least(const Tensor& tensor, int64_t rank);
TensorList at_least(TensorSpan tensors, int64_t rank);
/// Swaps the last two dimensions. `name` is how the caller is spelled after "tensor." in an error.
Tensor transpose_matrices(const Tensor& self, const char* name);

// The dimension that hsplit(), vsplit() and dsplit() cut.
int64_t horizontal_dim(const Tensor& self);
int64_t vertical_dim(const Tensor& self);
int64_t depth_dim(const Tensor& self);
TensorList split_evenly(const Tensor& self, int64_t sections, const char* name, int64_t dim);

Dims inverse_permutation(IntSpan dims);
/// as_strided() on the elements of the vector `buffer`, wherever they are in its storage.
Tensor read_strided(const Tensor& buffer, IntSpan sizes, IntSpan strides, int64_t offset);
/// The adjoint of read_strided(): a vector of `length` zeros, to which `values` are added.
Tensor write_strided(const Tensor& values, int64_t length, IntSpan strides, int64_t offset);
Tensor as_strided_backward(const Tensor& grad, const TensorInfo& input, IntSpan strides, std::optional<int64_t> offset);
Tensor split_backward(TensorSpan grads, const TensorInfo& input, int64_t split_size, int64_t dim);
Tensor split_backward(TensorSpan grads, const TensorInfo& input, IntSpan split_sizes, int64_t dim);
Tensor unbind_backward(TensorSpan grads, const TensorInfo& input, int64_t dim);
Tensor view_as_real_backward(const Tensor& grad);

}  // namespace rush::gradients
