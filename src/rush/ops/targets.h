#pragma once

#include "rush/dispatch/call.h"

// What in-place and out variants have in common: the tensors that receive their results.

namespace rush {

/// The tensor that receives result number `index`.
inline const Tensor& target_of(const Operator& op, const Value* arguments, int64_t index) {
  return arguments[op.variant == Variant::InPlace ? 0 : op.first_out_argument() + index].tensor();
}

/// Throws unless `target` may receive a result of this kind. Returns true if it is an `out` that must be resized first.
bool check_target(const Operator& op, const Tensor& target, IntSpan sizes, DType dtype);

/// Throws if several of the tensor's elements are one place in memory.
void check_writable(const Tensor& target);

/// Throws if a gradient would have to flow through an out variant.
void check_out_needs_no_gradient(const Operator& op, const Value* arguments);

/// Makes `out` the answer to a `dtype` or `device` argument that was left out, as in sum() and zeros().
void complete_options(const Operator& op, const Tensor& out, EditedArguments& arguments);

/// A variant that calls the functional operator and copies its results.
void copying_kernel(const Operator& op, const Value* arguments, Results& results);
/// The in-place variant of a view, which gives `self` the view's layout.
void relayout_kernel(const Operator& op, const Value* arguments, Results& results);
void alias_kernel(const Operator& op, const Value* arguments, Results& results);

}  // namespace rush
