#pragma once

#include <string_view>

#include "rush/core/tensor.h"

namespace rush {

/// How a scatter merges the values that reach one element. A mean is a sum that is divided afterwards.
enum class Combine : uint8_t { Sum, Product, Max, Min, Mean };

/// Reads the `reduce` argument of scatter_reduce().
Combine parse_combine(std::string_view name);
/// Reads that of scatter(), which has names of its own.
Combine parse_scatter_combine(std::string_view name);
inline bool is_extremum(Combine combine) { return combine == Combine::Max || combine == Combine::Min; }
/// Complex numbers have no order, and booleans no mean.
void check_combines(DType dtype, Combine combine);

/// Whole slices of `self`, with `index_sizes` in the place of `dim`. The strides along those are zero.
Layout slices_layout(const Tensor& self, int64_t dim, IntSpan index_sizes);

/// The geometry of self[indices], where each index is undefined or holds positions along one dimension.
struct IndexPlan {
  IndexPlan(const Tensor& self, TensorSpan indices);

  Dims index_sizes;  // What the indices broadcast to.
  Dims sizes;        // The result's: those of the dimensions that are not indexed, with `index_sizes` among them.
  Dims strides;      // Self's for each of `sizes`, and zero for `index_sizes`.
  int64_t first_index_dim = 0;  // Adjacent indices stay in place; separated ones go first.
};

inline bool is_index_dtype(const Tensor& index) {
  return index.dtype() == DType::Int64 || index.dtype() == DType::Int32;
}

/// Masks use up as many dimensions as they have. Those of uint8 are deprecated.
inline bool is_mask(const Tensor& index) { return index.dtype() == DType::Bool || index.dtype() == DType::UInt8; }

/// The sizes of `tensor`, where one without dimensions counts as a vector of one element.
inline Dims sizes_as_vector(const Tensor& tensor) { return tensor.dim() > 0 ? Dims(tensor.sizes()) : Dims{1}; }

/// The same view of its elements, for use in kernels.
inline Tensor alias_as_vector(const Tensor& tensor) {
  return tensor.dim() > 0 ? tensor : tensor.alias({{1}, {1}, tensor.storage_offset()});
}

/// The corner of `src` that a scatter reads.
inline Tensor scattered_corner(const Tensor& src, const Tensor& index) {
  return src.dim() == 0 ? src : src.alias({sizes_as_vector(index), src.strides(), src.storage_offset()});
}

}  // namespace rush
