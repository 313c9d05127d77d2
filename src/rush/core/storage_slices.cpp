#include "rush/core/storage_slices.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "rush/core/deferred_storage.h"
#include "rush/core/release_in_turn.h"

namespace rush {
namespace {

struct Slice {
  Storage whole;
  int64_t begin;
  int64_t end;
};

struct Slices {
  /// Never destroyed, since storages may outlive any static.
  static Slices& get() {
    static Slices& slices = *new Slices;
    return slices;
  }

  std::mutex mutex;
  std::unordered_map<const StorageImpl*, std::unordered_set<const Slice*>> by_whole;
};

void withdraw(const Slice& slice) {
  Slices& slices = Slices::get();
  const std::lock_guard lock(slices.mutex);
  const auto siblings = slices.by_whole.find(slice.whole.get());
  siblings->second.erase(&slice);
  if (siblings->second.empty()) slices.by_whole.erase(siblings);
}

void release_slice(void* context) {
  auto* slice = static_cast<Slice*>(context);
  withdraw(*slice);
  release_in_turn<Slice>(slice, [](Slice* unused) { delete unused; });  // The whole may be a slice too.
}

}  // namespace

Storage slice_storage(Storage whole, int64_t start, int64_t nbytes) {
  char* data = whole->write() + start;
  if (!is_private(*whole) && whole->deleter() == release_slice) whole->expose();  // Slices of slices are not followed.
  DeferredStorage::pin(*whole, true);
  auto* slice = new Slice{std::move(whole), start, start + nbytes};
  {
    const std::lock_guard lock(Slices::get().mutex);
    Slices::get().by_whole[slice->whole.get()].insert(slice);
  }
  Storage part = StorageImpl::adopt(data, nbytes, release_slice, slice, slice->whole->device());
  DeferredStorage::pin(*part, true);
  return part;
}

bool is_private(StorageImpl& storage) {
  if (storage.is_exposed() || storage.is_resizable()) return !storage.is_exposed();
  Slices& slices = Slices::get();
  const std::lock_guard lock(slices.mutex);
  if (slices.by_whole.contains(&storage)) return false;
  if (storage.deleter() != release_slice) return true;
  const auto* own = static_cast<const Slice*>(storage.context());
  const auto& siblings = slices.by_whole.at(own->whole.get());
  const auto overlaps = [own](const Slice* other) {
    return other != own && other->begin < own->end && own->begin < other->end;
  };
  if (own->whole->is_exposed() || own->whole->use_count() > siblings.size() ||
      std::ranges::any_of(siblings, overlaps)) {
    return false;
  }
  DeferredStorage::pin(storage, false);  // Nothing can reach the whole any more, so the answer will not change.
  return true;
}

}  // namespace rush
