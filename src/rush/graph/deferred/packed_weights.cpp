#include "rush/graph/deferred/packed_weights.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "rush/core/deferred_storage.h"

namespace rush::deferred {
namespace {

constexpr int kMostChangesInARow = 2;
constexpr int64_t kMostRecipes = 8;  // For one storage, of which each use may be another slice.

struct Entry {
  std::vector<StorageImpl*> sources;
  std::vector<int64_t> recipe;
  uint64_t writes = 0;  // To all the sources, whose counts only rise.
  int changes_in_a_row = 0;
  PackedWeight weight;
};

struct Cache {
  Cache() {
    DeferredStorage::forget = [](const StorageImpl& storage) noexcept { get().forget(storage); };
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().mutex.unlock(); });
  }

  /// Never destroyed, since storages may outlive any static.
  static Cache& get() {
    static Cache& cache = *new Cache;
    return cache;
  }

  Entry& entry_for(const std::vector<StorageImpl*>& sources, const std::vector<int64_t>& recipe) {
    std::vector<Entry>& candidates = entries[sources[0]];
    for (Entry& entry : candidates) {
      if (entry.sources == sources && entry.recipe == recipe) return entry;
    }
    if (std::ssize(candidates) == kMostRecipes) {
      nbytes -= candidates.front().weight.nbytes;
      candidates.erase(candidates.begin());
    }
    for (StorageImpl* source : sources) DeferredStorage::watch(*source);
    return candidates.emplace_back(Entry{sources, recipe, UINT64_MAX});
  }

  void forget(const StorageImpl& storage) {
    const std::lock_guard lock(mutex);
    for (auto& [first_source, candidates] : entries) {
      std::erase_if(candidates, [&](const Entry& entry) {
        const bool is_derived = std::ranges::find(entry.sources, &storage) != entry.sources.end();
        if (is_derived) nbytes -= entry.weight.nbytes;
        return is_derived;
      });
    }
    entries.erase(&storage);
  }

  std::mutex mutex;
  std::unordered_map<const StorageImpl*, std::vector<Entry>> entries;
  int64_t nbytes = 0;
  const int64_t most_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
};

}  // namespace

PackedWeight find_packed_weight(const std::vector<StorageImpl*>& sources, const std::vector<int64_t>& recipe,
                                bool is_required, FunctionRef<PackedWeight()> pack) {
  Cache& cache = Cache::get();
  uint64_t writes = 0;
  // The count moves when a write begins and the version when it ends. Another thread may pack in between.
  for (const StorageImpl* source : sources) writes += source->write_count() + source->version;
  std::unique_lock lock(cache.mutex);
  Entry& known = cache.entry_for(sources, recipe);
  known.changes_in_a_row = known.writes == writes ? 0 : std::min(known.changes_in_a_row, kMostChangesInARow) + 1;
  if (known.writes == writes && known.weight.packed) return known.weight;
  known.writes = writes;
  cache.nbytes -= std::exchange(known.weight, {}).nbytes;
  const bool keeps = known.changes_in_a_row <= kMostChangesInARow && cache.nbytes < cache.most_bytes;
  if (!keeps && !is_required) return {};

  lock.unlock();  // Packing may wait for the host's lock.
  PackedWeight weight = pack();
  lock.lock();
  if (Entry& entry = cache.entry_for(sources, recipe); keeps && entry.writes == writes) {
    cache.nbytes += weight.nbytes - std::exchange(entry.weight, weight).nbytes;
  }
  return weight;
}

int64_t packed_weight_bytes() {
  const std::lock_guard lock(Cache::get().mutex);
  return Cache::get().nbytes;
}

void clear_packed_weights() {
  const std::lock_guard lock(Cache::get().mutex);
  Cache::get().entries.clear();
  Cache::get().nbytes = 0;
}

}  // namespace rush::deferred
