#pragma once

#include <cstring>

namespace rush {

// An `aligned` attribute would not do for vectors: clang drops it from some type aliases.

template <class T>
T load_unaligned(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store_unaligned(void* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

}  // namespace rush
