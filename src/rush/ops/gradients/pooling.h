#pragma once

#include "rush/core/tensor.h"

namespace rush::gradients {

/// The elements at `indices`, which count within each plane of the last `rank` dimensions.
Tensor gather_planes(const Tensor& planes, const Tensor& indices, int64_t rank);

}  // namespace rush::gradients

namespace rush::impl {

// Each of these serves the operators of its name in one, two and three dimensions.

/// The indices are undefined unless they are asked for.
Tensors<2> max_pool(const Tensor& self, int64_t rank, IntSpan kernel_size, IntSpan stride, IntSpan padding,
                    IntSpan dilation, bool ceil_mode, bool with_indices);
Tensors<2> adaptive_max_pool(const Tensor& self, int64_t rank, IntSpan output_size);
Tensor max_unpool(const Tensor& self, const Tensor& indices, int64_t rank, IntSpan output_size);
Tensor avg_pool(const Tensor& self, int64_t rank, IntSpan kernel_size, IntSpan stride, IntSpan padding, bool ceil_mode,
                bool count_include_pad, std::optional<int64_t> divisor_override);
Tensor adaptive_avg_pool(const Tensor& self, int64_t rank, IntSpan output_size);

/// Whether something may go on to differentiate max pooling.
bool needs_indices(const Tensor& self);
/// Whether adaptive pooling has a single window, so that global_mean() serves.
bool is_global(const Tensor& self, int64_t rank, IntSpan output_size);
Tensor global_mean(const Tensor& self, int64_t rank);

/// The last `rank` sizes. Throws unless channels, and optionally a batch, come before them.
IntSpan spatial_sizes(const Tensor& self, int64_t rank);

}  // namespace rush::impl
