#include "rush/autograd/function.h"

#include "rush/api/views.h"
#include "rush/autograd/variable.h"
#include "rush/autograd/views.h"
#include "rush/core/thread_state.h"

namespace rush {
namespace {

int64_t index_of(const Tensor& tensor, TensorSpan list) {
  for (int64_t i = 0; i < list.size(); ++i) {
    if (list[i].is_same(tensor)) return i;
  }
  return -1;
}

Tensor unrecorded_view(const Tensor& tensor) {
  const NoGrad no_grad;
  return alias(tensor);
}

void connect_fresh_output(Tensor& output, Edge history, bool is_shared) {
  if (is_shared) output = unrecorded_view(output);
  if (Tensor& base = output.impl()->base; base.defined()) {
    // A view of a temporary is as good as a tensor of its own.
    const uint32_t owners = base.impl()->use_count() - (base.impl()->host_object != nullptr ? 1 : 0);
    const bool is_private = owners == 1 && !base.requires_grad() && !is_shared;
    output.impl()->view_origin = is_private ? ViewOrigin::Ordinary : ViewOrigin::CustomFunction;
    if (is_private) base = {};
  }
  set_history(output, std::move(history));
}

}  // namespace

void connect_outputs(Node* node, const FunctionCall& call, TensorList& outputs) {
  for (const Tensor& tensor : call.dirty) {
    check(tensor.defined() && index_of(tensor, call.inputs) >= 0,
          "mark_dirty() only takes tensors that are inputs of the function");
    check(index_of(tensor, outputs) >= 0,
          "Some elements marked as dirty during the forward method were not returned as output.");
    tensor.bump_version();
  }
  for (int64_t i = 0; i < outputs.size(); ++i) {
    Tensor& output = outputs[i];
    const bool is_differentiable = node != nullptr && output.defined() && is_floating_or_complex(output.dtype()) &&
                                   index_of(output, call.non_differentiable) < 0;
    if (node != nullptr) node->add_slot(is_differentiable ? &output.info() : nullptr);
    if (!output.defined()) continue;
    const int64_t input = index_of(output, call.inputs);
    if (index_of(output, call.dirty) >= 0) {
      if (!is_differentiable) continue;
      check_in_place(output);
      rebase_history(output, {Ref(node), i}, input);
    } else if (is_differentiable) {
      const bool has_own_history = (output.impl()->own_keys() & keys::kAutograd) != 0;
      connect_fresh_output(output, {Ref(node), i}, input >= 0 || has_own_history);
    } else if (output.requires_grad() || input >= 0) {
      output = detached(output);
    }
  }
}

}  // namespace rush
