#pragma once

#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include "rush/core/memory.h"
#include "rush/core/span.h"

namespace rush {

/// A vector whose first N items need no allocation.
///
/// It moves items by copying their bytes, so they must not point into themselves. Nor does a SmallVector, so they nest.
template <class T, int N>
class SmallVector {
 public:
  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= {}` must not zero the inline items.
  explicit SmallVector(int64_t count) { resize(count); }
  SmallVector(int64_t count, const T& value) { resize(count, value); }
  SmallVector(Span<T> items) { append(items); }
  SmallVector(std::initializer_list<T> items) { append(items); }
  SmallVector(const SmallVector& other) {
    if (std::is_trivially_copyable_v<T> && other.is_inline()) {
      copy_bytes(other);
    } else {
      append(other);
    }
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    destroy();
    take(other);
    return *this;
  }
  ~SmallVector() { destroy(); }

  T* data() { return is_inline() ? reinterpret_cast<T*>(inline_) : heap_; }
  const T* data() const { return is_inline() ? reinterpret_cast<const T*>(inline_) : heap_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](int64_t index) { return data()[index]; }
  const T& operator[](int64_t index) const { return data()[index]; }
  T& front() { return data()[0]; }
  const T& front() const { return data()[0]; }
  T& back() { return data()[size_ - 1]; }
  const T& back() const { return data()[size_ - 1]; }

  void reserve(int64_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }
  /// The arguments must not refer to an item of this vector.
  template <class... Args>
  T& emplace_back(Args&&... arguments) {
    reserve(size_ + 1);
    T* item = ::new (end()) T(std::forward<Args>(arguments)...);
    ++size_;
    return *item;
  }
  void push_back(T item) { emplace_back(std::move(item)); }
  void pop_back() { data()[--size_].~T(); }
  void append(Span<T> items) {
    reserve(size_ + items.size());
    if constexpr (std::is_trivially_copyable_v<T>) {
      T* next = end();
      size_ += static_cast<int32_t>(items.size());
      for (const T& item : items) {
        asm("");  // Keeps the few items from becoming a call of memmove().
        ::new (next++) T(item);
      }
    } else {
      for (const T& item : items) emplace_back(item);
    }
  }
  void insert(int64_t index, T item) {
    reserve(size_ + 1);
    std::memmove(static_cast<void*>(data() + index + 1), data() + index, (size_ - index) * sizeof(T));
    ::new (data() + index) T(std::move(item));
    ++size_;
  }
  void erase(int64_t index) {
    data()[index].~T();
    --size_;
    std::memmove(static_cast<void*>(data() + index), data() + index + 1, (size_ - index) * sizeof(T));
  }
  /// New items are copies of `value`, or value-initialised without it.
  template <class... Value>
  void resize(int64_t count, const Value&... value) {
    reserve(count);
    while (size_ > count) pop_back();
    for (T* next = end(); size_ < count; ++size_) ::new (next++) T(value...);
  }
  void clear() {
    while (size_ > 0) pop_back();
  }

 private:
  bool is_inline() const { return capacity_ == N; }

  [[gnu::noinline, gnu::cold]] void grow(int64_t count) {
    const int64_t capacity = count > 2 * int64_t{capacity_} ? count : 2 * int64_t{capacity_};
    void* items = allocate(capacity <= INT32_MAX ? capacity * sizeof(T) : SIZE_MAX);
    std::memcpy(items, static_cast<void*>(data()), size_ * sizeof(T));
    if (!is_inline()) deallocate(heap_, capacity_ * sizeof(T));
    heap_ = static_cast<T*>(items);
    capacity_ = static_cast<int32_t>(capacity);
  }
  void destroy() {
    if constexpr (!std::is_trivially_destructible_v<T>) clear();
    if (!is_inline()) deallocate(heap_, capacity_ * sizeof(T));
  }
  void copy_bytes(const SmallVector& other) {
    std::memcpy(static_cast<void*>(this), static_cast<const void*>(&other), sizeof(SmallVector));
  }
  void take(SmallVector& other) {
    copy_bytes(other);
    other.size_ = 0;
    other.capacity_ = N;
  }

  int32_t size_ = 0;
  int32_t capacity_ = N;
  union {
    T* heap_;
    alignas(T) char inline_[N * sizeof(T)];
  };
};

/// Sizes, strides or dimension numbers.
using Dims = SmallVector<int64_t, 5>;

}  // namespace rush
