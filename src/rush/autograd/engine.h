#pragma once

#include <functional>

#include "rush/autograd/node.h"

namespace rush {

struct BackwardOptions {
  bool retain_graph = false;  // Keep saved tensors, for another pass.
  bool create_graph = false;  // Record the pass, for higher derivatives.
};

/// Adds the gradients of `outputs` to the grad of every leaf that they depend on, or only of `inputs` if there are any.
/// `grads` has one for each output, or is empty; an undefined one is 1, which only an output of one element may have.
void backward(TensorSpan outputs, TensorSpan grads = {}, BackwardOptions options = {}, TensorSpan inputs = {});

/// Returns the gradients of `outputs` with respect to `inputs`, undefined where an input was not used.
TensorList grad(TensorSpan outputs, TensorSpan inputs, TensorSpan grads = {}, BackwardOptions options = {});

/// Numbers the backward passes; -1 outside of any.
int64_t current_backward_id();
/// The node that backward is running; null outside of it.
Node* current_node();
/// True if the current backward pass hands `node` a gradient, or has done so.
bool backward_reaches(const Node& node);
/// Runs `callback` when the current backward pass is done.
void call_after_backward(std::function<void()> callback);

/// Sums a broadcast gradient down and casts it, as `spec` asks. The rest is for error messages.
Tensor conform_gradient(Tensor gradient, const GradientSpec& spec, const Node& source, int64_t edge);

}  // namespace rush
