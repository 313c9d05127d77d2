#pragma once

#include <string_view>

#include "rush/core/tensor.h"

namespace rush::gradients {

/// `corner` followed by zeros along each dimension, up to `sizes`.
Tensor pad_corner(const Tensor& corner, IntSpan sizes);

/// The index with which scatter() does what index_copy() does with `index` and a source of `sizes`.
Tensor spread_index(const Tensor& index, int64_t dim, IntSpan sizes);

/// The gradients of `self` and `src`.
Tensors<2> scatter_reduce_backward(const Tensor& grad, const Tensor& self, int64_t dim, const Tensor& index,
                                   const Tensor& src, std::string_view reduce, bool include_self, const Tensor& result);

Tensor embedding_double_backward(const Tensor& grad, const Tensor& indices, int64_t padding_idx,
                                 bool scale_grad_by_freq);

}  // namespace rush::gradients
