#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "rush/core/host.h"

namespace rush {

// Note [Host objects]
// A tensor or a node has at most one Python object, for life, so that `is` and attributes work. That object owns
// one reference to it. While there are other owners too, they in turn keep the Python object alive, through a single
// reference that is taken when the count goes from 1 to 2 and dropped when it returns to 1. So the two never form a
// cycle that only they can reach. Handles to such an object may only be copied or dropped under the host's lock.

/// The base of a class that Ref counts. A new object has one owner.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  void retain() const {
    if (count_.fetch_add(1, std::memory_order_relaxed) == 1 && host_object != nullptr) host.retain(host_object);
  }
  /// True if that was the last owner.
  bool release() const {
    if (count_.load(std::memory_order_acquire) == 1) return true;
    void* object = host_object;
    const uint32_t before = count_.fetch_sub(1, std::memory_order_acq_rel);
    if (before == 2 && object != nullptr) host.release(object);
    return before == 1;
  }
  uint32_t use_count() const { return count_.load(std::memory_order_relaxed); }

  void* host_object = nullptr;

 private:
  mutable std::atomic<uint32_t> count_{1};
};

/// A counted pointer. The last owner calls `T::destroy(object)`.
template <class T>
class Ref {
 public:
  constexpr Ref() = default;
  /// Adds an owner.
  explicit Ref(T* object) : object_(object) {
    if (object_ != nullptr) object_->retain();
  }
  /// Takes over an owner, such as the first.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <class Derived>
  Ref(Ref<Derived> other) : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) drop(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref& other) const = default;
  /// Gives up the owner without dropping it.
  T* leak() { return std::exchange(object_, nullptr); }

 private:
  // Out of line, since every temporary and every unwinding path ends here.
  [[gnu::noinline]] static void drop(T* object) noexcept {
    if (object->release()) T::destroy(object);
  }

  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... arguments) {
  return Ref<T>::adopt(new T(std::forward<Args>(arguments)...));
}

}  // namespace rush
