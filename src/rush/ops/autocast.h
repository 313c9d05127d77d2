#pragma once

#include "rush/core/tensor.h"

namespace rush {

/// Mixed precision on the CPU or on GPUs, for the current thread: products and convolutions run in a half-precision
/// dtype, and losses and the like in float32. Tensors of float64, and in-place and out variants, are left alone.
bool is_autocast_enabled(bool on_gpus = false);
void set_autocast_enabled(bool enabled, bool on_gpus = false);
DType autocast_dtype(bool on_gpus = false);
void set_autocast_dtype(DType dtype, bool on_gpus = false);

/// While this is on, the half-precision copy of a weight serves again until the weight is written or the cache cleared.
bool is_autocast_cache_enabled();
void set_autocast_cache_enabled(bool enabled);
void clear_autocast_cache();
/// Tells weights from activations. Autograd, which lies above this layer, sets it.
extern bool (*is_graph_leaf)(const Tensor& tensor);

}  // namespace rush
