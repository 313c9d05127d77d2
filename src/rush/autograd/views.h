#pragma once

#include "rush/autograd/node.h"

// Note [Views and autograd]
// A view and its base share memory, so a write to either changes the history of both. The base's history is the truth:
// a write through a view becomes a CopySlices node on the base, and any view whose version has moved derives its
// history from the base's again. Both need the view as a function of the base. That follows from the two layouts,
// dtypes and lazy bits alone, so a view records nothing when it is made.

namespace rush {

/// The part of `base` that `view` describes, by differentiable operators. `shift` is added to the view's offset.
Tensor replay_view(const Tensor& base, const TensorInfo& view, int64_t shift);

/// Uninitialised elements with the strides and lazy bits of `model`, on which its views can be replayed.
Tensor allocate_alike(const TensorInfo& model);

/// Throws unless autograd can follow an in-place write to `tensor`.
void check_in_place(const Tensor& tensor);

/// Records that a node has overwritten `tensor`, whose earlier value is the node's input number `written_edge`.
void rebase_history(const Tensor& tensor, Edge history, int64_t written_edge);

void rebuild_view_history(const Tensor& view);

}  // namespace rush
