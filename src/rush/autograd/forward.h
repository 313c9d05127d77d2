#pragma once

#include "rush/core/tensor.h"

// Forward-mode differentiation. A tangent lives on a base, with the base's strides; that of a view is the same view of
// it, so writes through either stay consistent. See Note [Views and autograd].

namespace rush {

/// Tangents exist between these two calls. There is one level for the whole process, and it does not nest.
void enter_dual_level();
void exit_dual_level();
bool is_in_dual_level();

/// A tensor with the memory and history of `primal`, and with `tangent`.
Tensor make_dual(const Tensor& primal, const Tensor& tangent);
/// The same memory and history, without the tangent.
Tensor primal_of(const Tensor& dual);
/// Undefined if the tensor has none.
Tensor tangent_of(const Tensor& tensor);
/// Gives a tensor its first tangent, or overwrites the one that it has. An undefined `tangent` is zero.
void set_tangent(const Tensor& tensor, const Tensor& tangent);

/// An alias with no history that shares the tensor's tangent, even one that is only set later.
Tensor detached_with_tangent(const Tensor& tensor);

}  // namespace rush
