#pragma once

#include "rush/autograd/node.h"

namespace rush {

/// A finished call of a user's function that has its own backward. Tensors are undefined in the place of other values.
struct FunctionCall {
  TensorSpan inputs;
  TensorSpan dirty;  // The inputs that it wrote to.
  TensorSpan non_differentiable;
};

/// Makes `node`, which has one edge for each input, the history of `outputs`. Some of those are replaced by aliases.
/// `node` is null if the call is not recorded.
void connect_outputs(Node* node, const FunctionCall& call, TensorList& outputs);

}  // namespace rush
