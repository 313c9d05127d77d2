#pragma once

#include "rush/core/tensor.h"
#include "rush/core/thread_state.h"

namespace rush {

/// Whether an operator on `tensor` would now be differentiated, in either mode. If not, code may take a shortcut
/// that has no derivative.
inline bool is_differentiated(const Tensor& tensor) {
  return tensor.defined() && (tensor.keys() & keys::kDifferentiation & ~thread_state.idle_keys()) != 0;
}

}  // namespace rush
