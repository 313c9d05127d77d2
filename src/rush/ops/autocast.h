#pragma once

#include "rush/core/dtype.h"

namespace rush {

/// Mixed precision on the CPU, for the current thread: products and convolutions run in a half-precision dtype, and
/// losses and decompositions in float32. Tensors of float64, and in-place and out variants, are left alone.
bool is_autocast_enabled();
void set_autocast_enabled(bool enabled);
DType autocast_dtype();
void set_autocast_dtype(DType dtype);

}  // namespace rush
