#include "rush/autograd/node.h"

#include "rush/core/thread_state.h"

namespace rush {
namespace {

constinit thread_local uint64_t nodes_made = 0;
constinit thread_local Node* nodes_to_delete = nullptr;
constinit thread_local bool is_deleting = false;

}  // namespace

void call_hooks(const HookList& hooks, TensorList& values, TensorSpan incoming) {
  // A hook may add others.
  for (const auto& hook : HookList(hooks)) hook->call(values, incoming);
}

constinit AnomalyDetection anomaly_detection;

Node::Node() : sequence_number(nodes_made++), is_deferred(thread_state.recorder != nullptr) {
  if (const auto describe = anomaly_detection.describe_caller.load(std::memory_order_relaxed)) {
    make_hooks().origin = describe();
  }
}

uint64_t Node::next_sequence_number() { return nodes_made; }

void Node::destroy(Node* node) noexcept {
  node->withdraw();
  node->next_to_delete_ = std::exchange(nodes_to_delete, node);
  if (std::exchange(is_deleting, true)) return;
  while (nodes_to_delete != nullptr) delete std::exchange(nodes_to_delete, nodes_to_delete->next_to_delete_);
  is_deleting = false;
}

void Node::call_tensor_hooks(TensorList& grads) {
  for (int64_t slot = 0; hooks && slot < hooks->slots.size(); ++slot) {
    TensorList values = {std::move(grads[slot])};
    call_hooks(hooks->slots[slot].tensor_hooks, values);
    grads[slot] = std::move(values[0]);
  }
}

int64_t Node::add_slot(const TensorInfo* output) {
  GradientSpec& spec = slots.emplace_back();
  if (output != nullptr) {
    spec.sizes.append(output->sizes());
    spec.dtype = output->dtype();
    spec.device = output->device();
    spec.is_differentiable = true;
  }
  return slots.size() - 1;
}

NodeHooks& Node::make_hooks() {
  if (!hooks) hooks = std::make_unique<NodeHooks>();
  return *hooks;
}

NodeHooks::Slot& Node::slot_hooks(int64_t slot) {
  make_hooks().slots.resize(slots.size());
  return hooks->slots[slot];
}

}  // namespace rush
