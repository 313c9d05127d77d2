// Note [Large blocks]
// Page faults can cost more than the kernel that fills a block, so freed memory is kept. Free neighbours merge, and any
// free range can be split, so memory that held one size serves the next: shapes that change from step to step do not
// pile up unused blocks. Memory comes from the system, and goes back to it, in whole huge pages.
#include "rush/core/large_blocks.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace rush {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostFreeBytes = size_t{256} << 20;

constexpr size_t rounded_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

/// What may be mapped, given the most that was ever in use. The rest is room for fragments.
constexpr size_t allowance(size_t peak) { return peak + peak / 8 + 4 * kHugePage; }

/// Null on failure. Huge pages cut page faults and TLB misses 512-fold, but only back ranges that are aligned.
char* map_huge_pages(size_t nbytes) {
  void* mapping = mmap(nullptr, nbytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  // Linux maps downwards, so the highest place that fits usually adjoins the previous mapping.
  const size_t lead = kHugePage - reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* pages = static_cast<char*>(mapping) + lead;
  munmap(mapping, lead);
  if (lead < kHugePage) munmap(pages + nbytes, kHugePage - lead);
  madvise(pages, nbytes, MADV_HUGEPAGE);
  return pages;
}

class Heap {
 public:
  static Heap& instance() {
    static auto* heap = new Heap;  // Never destroyed: tensors may outlive static destructors.
    return *heap;
  }

  void* take(size_t nbytes) {
    const std::lock_guard lock(mutex_);
    auto best = by_size_.lower_bound({nbytes, nullptr});
    if (best == by_size_.end()) {
      if (!grow(nbytes)) return nullptr;
      best = by_size_.lower_bound({nbytes, nullptr});
    }
    const auto [size, start] = *best;
    remove(start, size);
    // The front stays free, where the next mapping will adjoin it.
    insert(start, size - nbytes);
    used_bytes_ += nbytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    return start + (size - nbytes);
  }

  void put(char* start, size_t nbytes) {
    const std::lock_guard lock(mutex_);
    used_bytes_ -= nbytes;
    merge(start, nbytes);
    if (free_bytes_ > kMostFreeBytes) release(kMostFreeBytes);
  }

 private:
  Heap() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  bool grow(size_t nbytes) {
    const size_t needed = used_bytes_ + nbytes;
    release(allowance(std::max(peak_bytes_, needed)) - needed);
    const size_t mapped = rounded_up(nbytes, kHugePage);
    char* pages = map_huge_pages(mapped);
    if (pages == nullptr) {
      release(0);
      pages = map_huge_pages(mapped);
    }
    if (pages != nullptr) merge(pages, mapped);
    return pages != nullptr;
  }

  /// Unmaps the huge pages of free ranges, from the smallest range up, until no more than `kept` bytes are free.
  void release(size_t kept) {
    for (auto next = by_size_.lower_bound({kHugePage, nullptr}); next != by_size_.end() && free_bytes_ > kept;) {
      const auto [size, start] = *next++;
      const size_t lead = -reinterpret_cast<uintptr_t>(start) % kHugePage;
      const size_t nbytes = std::min((size - lead) / kHugePage * kHugePage, rounded_up(free_bytes_ - kept, kHugePage));
      if (nbytes == 0 || munmap(start + lead, nbytes) != 0) continue;
      remove(start, size);
      insert(start, lead);
      insert(start + lead + nbytes, size - lead - nbytes);
    }
  }

  void merge(char* start, size_t nbytes) {
    const auto after = by_address_.lower_bound(start);
    std::pair<char*, size_t> before{};
    if (after != by_address_.begin()) before = *std::prev(after);
    if (after != by_address_.end() && after->first == start + nbytes) {
      nbytes += after->second;
      remove(after->first, after->second);
    }
    if (before.first + before.second == start) {
      remove(before.first, before.second);
      start = before.first;
      nbytes += before.second;
    }
    insert(start, nbytes);
  }

  void insert(char* start, size_t nbytes) {
    if (nbytes == 0) return;
    by_address_.emplace(start, nbytes);
    by_size_.emplace(nbytes, start);
    free_bytes_ += nbytes;
  }

  void remove(char* start, size_t nbytes) {
    by_address_.erase(start);
    by_size_.erase({nbytes, start});
    free_bytes_ -= nbytes;
  }

  std::mutex mutex_;
  std::map<char*, size_t> by_address_;  // The free ranges, twice over.
  std::set<std::pair<size_t, char*>> by_size_;
  size_t free_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace

void* allocate_large(size_t nbytes) { return Heap::instance().take(rounded_up(nbytes, kPage)); }

void deallocate_large(void* block, size_t nbytes) noexcept {
  Heap::instance().put(static_cast<char*>(block), rounded_up(nbytes, kPage));
}

}  // namespace rush
