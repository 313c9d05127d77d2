#include "rush/autograd/saved_tensor.h"

#include "rush/autograd/forward.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"

namespace rush {

constinit thread_local SavedTensorHooks* saved_tensor_hooks = nullptr;

SavedTensor::SavedTensor(const Tensor& tensor, int64_t output_slot) : output_slot_(static_cast<int32_t>(output_slot)) {
  if (!tensor.defined()) return;
  check(!tensor.is_inference(),
        "Inference tensors cannot be saved for backward. clone() gives a normal tensor that autograd can use");
  version_ = tensor.version();
  data_ = output_slot < 0 ? tensor : detached_with_tangent(tensor);  // An output would keep this node.
  if (saved_tensor_hooks != nullptr && !tensor.is_wrapped_number()) *this = packed_by(*saved_tensor_hooks);
}

SavedTensor SavedTensor::packed_by(SavedTensorHooks& hooks) const {
  check(!packed_, "Calling register_hooks on a saved tensor whose hooks have already been set");
  check(data_.defined(), "Calling register_hooks on a saved tensor with value None is forbidden");
  SavedTensor result;
  result.output_slot_ = output_slot_;
  result.packed_ = std::make_unique<Packed>();
  if (output_slot_ < 0) result.packed_->history = gradient_edge(data_);
  const NoGrad no_grad;
  result.packed_->value = hooks.pack(Tensor(data_));  // The hook may run backward, which frees this object.
  return result;
}

Tensor SavedTensor::unpack(Node& owner, bool needs_history) const {
  if (!packed_ && !data_.defined()) return {};
  if (!packed_ && data_.version() != version_) {
    const Variable* variable = find_variable(data_);
    const Edge history = output_slot_ >= 0 ? Edge{Ref(&owner), output_slot_} : variable ? variable->history : Edge();
    fail(
        "one of the variables needed for gradient computation has been modified by an inplace operation: "
        "[torch.{}Tensor {}]{} is at version {}; expected version {} instead. {} needs its earlier value",
        data_.dtype(), data_.sizes(),
        history.node ? format(", which is output {} of {},", history.slot, history.node->name()) : "", data_.version(),
        version_, owner.name());
  }
  if (!packed_ && (output_slot_ < 0 || !needs_history)) return data_;
  Edge history = output_slot_ >= 0 ? Edge{Ref(&owner), output_slot_} : packed_->history;
  const Tensor data = packed_ ? packed_->value->unpack() : data_;
  Tensor result = detached_with_tangent(data);
  if (needs_history && history.node) set_history(result, std::move(history));
  return result;
}

void fail_for_released_graph(const Node& node) {
  fail(
      "Trying to backward through the graph a second time: the tensors that {} saved were freed by the first. "
      "Specify retain_graph=True in that call to keep them",
      node.name());
}

}  // namespace rush
