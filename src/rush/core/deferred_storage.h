#pragma once

#include "rush/core/storage.h"

namespace rush {

/// What deferred execution may do to a storage, and nothing else may.
class DeferredStorage {
 public:
  /// Runs the deferred work that an access must wait for.
  static void (*settle)(const StorageImpl& storage, bool for_writing);
  /// Told when a watched storage is destroyed.
  static void (*forget)(const StorageImpl& storage) noexcept;

  static bool awaits_write(const StorageImpl& storage) { return (storage.deferred_ & StorageImpl::kAwaitsWrite) != 0; }
  static int recordings(const StorageImpl& storage) { return storage.deferred_ & ~StorageImpl::kAwaitsWrite; }
  static void enter_recording(StorageImpl& storage) { ++storage.deferred_; }
  static void promise_write(StorageImpl& storage) {
    storage.deferred_ |= StorageImpl::kAwaitsWrite;
    ++storage.write_count_;
  }
  /// Outdates whatever was derived from the bytes, without waiting for the recordings that use them.
  static void count_write(StorageImpl& storage) { ++storage.write_count_; }
  static void leave_recording(StorageImpl& storage, bool was_written) {
    storage.deferred_ -= was_written ? StorageImpl::kAwaitsWrite + 1 : 1;
  }
  static void watch(StorageImpl& storage) { storage.is_watched_.store(true, std::memory_order_relaxed); }
  /// Forbids resizing, as share_outside() does, but leaves is_private() to decide who can reach the bytes.
  static void pin(StorageImpl& storage, bool is_pinned) { storage.is_shared_outside_ = is_pinned; }

  /// The bytes as they are now, which is null if there are none.
  static char* memory(const StorageImpl& storage) { return storage.data_; }
  /// Frees the bytes, if the storage can get others later, and keeps the size.
  static void drop_memory(StorageImpl& storage) {
    if (!storage.owns_block_) return;
    storage.free_data();
    storage.data_ = nullptr;
  }
  static void restore_memory(StorageImpl& storage) {
    if (storage.data_ != nullptr) return;
    storage.data_ = storage.allocate_block(storage.nbytes_);
    storage.owns_block_ = storage.data_ != nullptr;
  }
  /// Empties a storage whose contents will never be computed, so that using it is an error.
  static void abandon(StorageImpl& storage) {
    drop_memory(storage);
    storage.nbytes_ = 0;
  }
  /// For a storage that owns nothing, and stands for another.
  static void point_at(StorageImpl& storage, char* data) { storage.data_ = data; }
};

}  // namespace rush
