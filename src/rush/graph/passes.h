#pragma once

#include <string>

#include "rush/graph/ir.h"

// Each pass verifies its graph and then changes it in place. Values, effects, random numbers and the sharing of memory
// stay as they were, except that an error from a node which is removed is no longer raised.

namespace rush::ir {

void eliminate_dead_code(Graph& graph);
void eliminate_common_subexpressions(Graph& graph);
/// Moves the constants to the top, each once.
void pool_constants(Graph& graph);
/// Computes what depends only on constants, takes the branches that they choose, and looks into tuples and lists that
/// the graph makes itself.
void fold_constants(Graph& graph);
/// Moves a batch norm with constant statistics into the constant weights of the convolution or linear layer before it.
void fold_batch_norms(Graph& graph);
/// Calls of methods are inlined too if `receiver`, the graph's first argument, is given.
void inline_calls(Graph& graph, Object* receiver = nullptr);

/// A new module with `forward` and the `preserved` methods and attributes ("block.scale"), inlined and optimised.
/// Attributes become constants, except those that are preserved or that a method may change.
Ref<Object> freeze(Object& module, Span<std::string> preserved = {}, bool folds_batch_norms = true);

}  // namespace rush::ir
