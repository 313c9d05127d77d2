#pragma once

#include <memory>

#include "rush/autograd/node.h"

namespace rush {

/// What a pack hook has made of a tensor.
class PackedTensor {
 public:
  virtual ~PackedTensor() = default;
  virtual Tensor unpack() = 0;
};

/// Decides how tensors are kept for backward, as checkpointing does.
class SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  virtual std::unique_ptr<PackedTensor> pack(const Tensor& tensor) = 0;
};

/// The hooks of this thread, or null. Whoever sets it keeps the object alive meanwhile.
extern constinit thread_local SavedTensorHooks* saved_tensor_hooks;

/// A tensor that a node keeps for backward. It notices later writes, and never keeps its own node alive.
class SavedTensor {
 public:
  SavedTensor() = default;
  /// `output_slot` is given if the tensor is an output of the node that saves it.
  explicit SavedTensor(const Tensor& tensor, int64_t output_slot = -1);

  /// The same tensor, as `hooks` keep it.
  SavedTensor packed_by(SavedTensorHooks& hooks) const;
  /// With `needs_history` false, the result may have none.
  Tensor unpack(Node& owner, bool needs_history) const;

 private:
  struct Packed {
    std::unique_ptr<PackedTensor> value;
    Edge history;
  };

  Tensor data_;
  std::unique_ptr<Packed> packed_;
  uint32_t version_ = 0;
  int32_t output_slot_ = -1;
};

[[noreturn]] void fail_for_released_graph(const Node& node);

}  // namespace rush
