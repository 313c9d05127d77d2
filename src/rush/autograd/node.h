#pragma once

#include <memory>
#include <string>

#include "rush/core/tensor.h"

namespace rush {

class Node;

/// Where a gradient goes: one of a node's slots. It has no node if nothing wants the gradient.
struct Edge {
  Ref<Node> node;
  int64_t slot = 0;
};

/// What the gradient that arrives in a slot must be like: it is that of the forward output with the same number.
struct GradientSpec {
  Dims sizes;
  DType dtype = DType::Float32;
  Device device;
  bool is_differentiable = false;
};

/// User code that backward calls.
class Hook {
 public:
  virtual ~Hook() = default;
  /// May replace any of `values`. For a hook that runs after a node, `incoming` is what the node received.
  virtual void call(TensorList& values, TensorSpan incoming) = 0;
  /// The host object that the hook keeps alive, if there is one.
  virtual void* host_reference() const { return nullptr; }
};

using HookList = SmallVector<std::shared_ptr<Hook>, 1>;

void call_hooks(const HookList& hooks, TensorList& values, TensorSpan incoming = {});

struct NodeHooks {
  struct Slot {
    HookList tensor_hooks;
    TensorImpl* retainer = nullptr;  // Keeps this slot's gradient. It owns the node, and withdraws when it lets go.
  };
  SmallVector<Slot, 1> slots;
  HookList before;
  HookList after;
  std::string origin;  // Where the program made the node, if anomalies were being detected.
};

/// While `describe_caller` is set, each node remembers what that returned, and an error in the node reports it.
struct AnomalyDetection {
  std::atomic<std::string (*)()> describe_caller = nullptr;
  std::atomic<bool> checks_nan = true;  // Then a NaN among a node's results is an error too.
};
extern constinit AnomalyDetection anomaly_detection;

/// One step of backward. It turns the gradients of a forward call's outputs into those of its inputs.
class Node : public Counted, public Pooled {
 public:
  Node();
  virtual ~Node() = default;
  /// Frees a graph of any depth without recursion.
  static void destroy(Node* node) noexcept;
  /// The sequence number that this thread's next node will get.
  static uint64_t next_sequence_number();

  virtual std::string name() const = 0;
  /// Gets one gradient for each slot, and fills `computed`, which has one place for each edge. An undefined gradient
  /// is zero. Those that are not `wanted` may be left out.
  virtual void apply(TensorList& grads, Span<bool> wanted, TensorList& computed) = 0;
  /// Frees what only apply() needs.
  virtual void release_saved() {}
  /// Runs the hooks of the tensors that this node produced.
  virtual void call_tensor_hooks(TensorList& grads);

  /// Adds the slot for the next output, and returns its number. `output` is null if it has no gradient.
  int64_t add_slot(const TensorInfo* output);
  NodeHooks& make_hooks();
  NodeHooks::Slot& slot_hooks(int64_t slot);

  SmallVector<Edge, 2> edges;
  SmallVector<GradientSpec, 1> slots;
  std::unique_ptr<NodeHooks> hooks;
  uint64_t sequence_number;  // Of the nodes that are ready, backward runs the latest first.
  bool is_deferred;          // It was made during deferred execution, so backward through it is deferred too.

 protected:
  /// Called when the last owner lets go, which may be a while before the destructor.
  virtual void withdraw() noexcept {}

 private:
  Node* next_to_delete_ = nullptr;
};

}  // namespace rush
