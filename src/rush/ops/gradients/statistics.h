#pragma once

// Helpers for ops/statistics.yaml.

#include <optional>

#include "rush/core/tensor.h"

namespace rush::impl {

/// `dim` counted from the end, where it stays when `y` is broadcast.
inline int64_t sample_dim(const Tensor& y, int64_t dim) { return wrap_dim(dim, y.dim()) - y.dim(); }

/// The area under `y` between each sample and the next.
Tensor trapezoid_areas(const Tensor& y, const Tensor& x, int64_t dim);
Tensor trapezoid_areas(const Tensor& y, const Scalar& dx, int64_t dim);

Dims one_or_all_dims(const Tensor& self, std::optional<int64_t> dim);

}  // namespace rush::impl
