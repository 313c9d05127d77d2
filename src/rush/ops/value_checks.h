#pragma once

#include "rush/api/copies.h"
#include "rush/api/reductions.h"

// For checks on the values of an argument. A meta tensor has none, and passes.

namespace rush {

inline bool holds_everywhere(const Tensor& requirement) {
  return requirement.is_meta() || is_nonzero(all(requirement));
}

inline bool holds_anywhere(const Tensor& fault) { return !fault.is_meta() && is_nonzero(any(fault)); }

}  // namespace rush
