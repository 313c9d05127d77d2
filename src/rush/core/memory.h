#pragma once

#include <cstddef>
#include <cstdint>

namespace rush {

/// Memory for tensors, nodes and data, aligned to 64 bytes. Small blocks come from per-thread free lists, and large
/// ones from a bounded cache, since page faults can cost more than the kernel that fills the block.
/// Throws OutOfMemory. Any thread may free a block, and must pass the size that was asked for.
void* allocate(size_t nbytes);
void deallocate(void* block, size_t nbytes) noexcept;

/// Makes `new` and `delete` of a class use allocate().
struct Pooled {
  static void* operator new(size_t nbytes) { return allocate(nbytes); }
  static void operator delete(void* block, size_t nbytes) noexcept { deallocate(block, nbytes); }
};

/// Uninitialised working memory for a kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) {
    if (__builtin_mul_overflow(count, sizeof(T), &nbytes_)) nbytes_ = SIZE_MAX;
    data_ = static_cast<T*>(allocate(nbytes_));
  }
  ~Scratch() { deallocate(data_, nbytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  size_t nbytes_ = 0;
  T* data_;
};

}  // namespace rush
