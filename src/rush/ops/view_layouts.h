#pragma once

// For callers that take several views in a row and want only the last, as a subscript does.

#include "rush/core/tensor.h"

namespace rush {

/// What slice() and select() do to a layout. `dim` must exist, `step` must not be zero, and `index` must be in range.
void slice_layout(Layout& layout, int64_t dim, int64_t start, int64_t end, int64_t step);
void select_layout(Layout& layout, int64_t dim, int64_t index);

/// True if no layer would do more with a view of the tensor than link it to its base.
bool has_plain_views(const Tensor& tensor);
/// The view that an operator would give of such a tensor.
Tensor plain_view(const Tensor& parent, Layout layout);

}  // namespace rush
