#pragma once

#include "rush/api/copies.h"

namespace rush::cpu {

/// For a kernel that accepts misaligned tensors for the sake of a large one, such as a weight in a mapped file, but
/// needs another of its arguments aligned. That may be undefined.
inline Tensor aligned(const Tensor& tensor) {
  const bool is_aligned = !tensor.defined() || reinterpret_cast<uintptr_t>(tensor.data()) % tensor.itemsize() == 0;
  return is_aligned ? tensor : clone(tensor);
}

}  // namespace rush::cpu
