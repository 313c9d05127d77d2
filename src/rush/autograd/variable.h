#pragma once

#include "rush/autograd/node.h"

// A tensor's place in the graph: its history, its gradient and its hooks.

namespace rush {

struct LeafHooks {
  HookList on_gradient;
  HookList after_accumulation;  // Called with the leaf itself.
};

/// Holds a tangent until its level ends. A saved output shares the slot of its tensor, which is filled later.
struct TangentSlot {
  Tensor tangent;
  int64_t primal_offset = 0;  // Where the primal that it is laid out like starts.
  int64_t level = 0;
};

struct Variable final : AutogradState {
  ~Variable() override;

  Edge history;  // No node for a leaf.
  Tensor grad;
  Node* accumulator = nullptr;  // A leaf's. Not owned: it owns the leaf, and lives as long as a graph leads to it.
  std::unique_ptr<LeafHooks> hooks;
  std::shared_ptr<TangentSlot> tangent;
  bool retains_grad = false;
};

/// Null if autograd has never had to do with the tensor.
inline Variable* find_variable(const Tensor& tensor) { return static_cast<Variable*>(tensor.impl()->autograd); }
Variable& variable_of(const Tensor& tensor);

/// The node that made the tensor, or none for a leaf. That of a view is rebuilt if its memory was written meanwhile.
const Edge& history_of(const Tensor& tensor);
inline bool is_leaf(const Tensor& tensor) { return !history_of(tensor).node; }
/// Where the tensor's gradient goes: its history, its accumulator, or nowhere.
Edge gradient_edge(const Tensor& tensor);
/// The leaf that `node` accumulates into; undefined if it is some other node.
Tensor accumulated_leaf(const Node& node);

const Tensor& set_requires_grad(const Tensor& tensor, bool required = true);
const Tensor& grad_of(const Tensor& tensor);
/// `gradient` must match the tensor, or be undefined.
void set_grad(const Tensor& tensor, Tensor gradient);
/// Adds to the tensor's grad, which takes over the gradient's memory if no other handle can see that.
void accumulate_grad(const Tensor& tensor, const Tensor& gradient);
/// Makes backward fill the grad of a tensor that is not a leaf.
void retain_grad(const Tensor& tensor);

/// The hooks that see, and may replace, the gradient of the tensor as it is now.
HookList& gradient_hooks(const Tensor& tensor);
HookList& accumulation_hooks(const Tensor& leaf);

/// Makes `tensor` an output of a node.
void set_history(const Tensor& tensor, Edge history);
/// Cuts the tensor from its history, in place.
void detach_in_place(const Tensor& tensor);

/// An alias with no history. That of a Python subclass is the subclass's to make.
Tensor detached(const Tensor& tensor);
/// Python's `.data`: an alias with no history, whose writes autograd does not notice.
Tensor untracked_data(const Tensor& tensor);
/// Gives `tensor` the storage, layout and dtype of `data`, and keeps its identity and history.
void set_data(const Tensor& tensor, const Tensor& data);

/// True if nothing else can see the tensor's memory, so that it may be kept or overwritten.
bool is_sole_owner(const Tensor& tensor);

}  // namespace rush
