#pragma once

#include "rush/core/small_vector.h"

namespace rush {

/// Calls release(item). If that lets go of other items of the type, they wait their turn, so that a chain of any
/// length is freed without recursion.
template <class T>
void release_in_turn(T* item, void (*release)(T*)) {
  static thread_local SmallVector<T*, 2>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(item);
  SmallVector<T*, 2> items;
  items.push_back(item);
  waiting = &items;
  for (int64_t i = 0; i < items.size(); ++i) release(items[i]);
  waiting = nullptr;
}

}  // namespace rush
