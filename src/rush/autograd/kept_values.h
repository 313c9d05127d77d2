#pragma once

#include <string>
#include <vector>

#include "rush/autograd/saved_tensor.h"
#include "rush/dispatch/operator.h"

namespace rush {

/// An argument or result that an operator's node has kept from the forward call. It points into the node, so it is
/// valid only until user code runs.
struct KeptValue {
  std::string name;
  ArgumentType type = ArgumentType::Tensor;
  Value plain;                     // A number, a list of them or the like. None for a tensor that no gradient needs.
  SavedTensor* tensors = nullptr;  // Otherwise these.
  int64_t count = 0;
  bool is_released = false;
};

/// Empty unless `node` is an operator's.
std::vector<KeptValue> kept_values(Node& node);

}  // namespace rush
