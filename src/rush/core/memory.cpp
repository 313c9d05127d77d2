#include "rush/core/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "rush/core/error.h"

namespace rush {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestSmallBlock = size_t{32} << 10;
constexpr size_t kBytesPerFreeList = size_t{256} << 10;
constexpr size_t kSmallestMappedBlock = size_t{2} << 20;  // A huge page.
constexpr size_t kLargeCacheBytes = size_t{256} << 20;
constexpr size_t kLargeCacheBlocks = 256;
constexpr size_t kLargestBlock = size_t{1} << 48;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kReuseBlocks = false;  // Reuse would hide a use after free.
#else
constexpr bool kReuseBlocks = true;
#endif

// Sizes go up in steps of 64 bytes to 1 KiB, and then in eight steps to each doubling.
constexpr size_t step_log2(size_t nbytes) { return std::max<size_t>(std::bit_width((nbytes - 1) | 1023), 10) - 4; }
constexpr size_t rounded_size(size_t nbytes) {
  return ((nbytes - 1) | (nbytes <= 1024 ? 63 : (size_t{1} << step_log2(nbytes)) - 1)) + 1;
}
constexpr size_t size_class(size_t nbytes) {
  if (nbytes <= 1024) [[likely]] {
    return (nbytes - 1) / 64;
  }
  return (step_log2(nbytes) - 6) * 8 + ((nbytes - 1) >> step_log2(nbytes));
}

struct FreeBlock {
  FreeBlock* next;
};

struct FreeLists {
  struct List {
    FreeBlock* head = nullptr;
    size_t nbytes = 0;
  };
  List lists[size_class(kLargestSmallBlock) + 1];
};

// A plain pointer needs no initialisation check on each use. It is null until first use and after the thread ends.
constinit thread_local FreeLists* free_lists = nullptr;

struct FreeListsOwner {
  FreeListsOwner() { free_lists = new FreeLists; }
  ~FreeListsOwner() {
    for (auto& list : free_lists->lists) {
      while (list.head != nullptr) std::free(std::exchange(list.head, list.head->next));
    }
    delete std::exchange(free_lists, nullptr);
  }
};

void* map_block(size_t nbytes) {
  // Huge pages cut page faults and TLB misses 512-fold, but only back ranges that are aligned to their size.
  const size_t padded = nbytes + kSmallestMappedBlock;
  void* mapping = mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kSmallestMappedBlock;
  char* block = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + nbytes, kSmallestMappedBlock - lead);
  madvise(block, nbytes, MADV_HUGEPAGE);
  return block;
}

void* system_allocate(size_t nbytes) {
  return nbytes >= kSmallestMappedBlock ? map_block(nbytes) : std::aligned_alloc(kAlignment, nbytes);
}

void system_free(void* block, size_t nbytes) {
  if (nbytes >= kSmallestMappedBlock) {
    munmap(block, nbytes);
  } else {
    std::free(block);
  }
}

/// Recently freed large blocks, oldest first.
class LargeCache {
 public:
  static LargeCache& instance() {
    static auto* cache = new LargeCache;  // Never destroyed: tensors may outlive static destructors.
    return *cache;
  }

  void* take(size_t nbytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](Block b) { return b.nbytes == nbytes; });
    if (found == blocks_.rend()) return nullptr;
    void* address = found->address;
    blocks_.erase(std::next(found).base());
    nbytes_ -= nbytes;
    return address;
  }

  void put(void* address, size_t nbytes) {
    if (!kReuseBlocks || nbytes > kLargeCacheBytes) return system_free(address, nbytes);
    const std::lock_guard lock(mutex_);
    while (nbytes_ + nbytes > kLargeCacheBytes || blocks_.size() == kLargeCacheBlocks) drop_oldest();
    blocks_.push_back({address, nbytes});
    nbytes_ += nbytes;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    while (!blocks_.empty()) drop_oldest();
  }

 private:
  struct Block {
    void* address;
    size_t nbytes;
  };

  LargeCache() {
    blocks_.reserve(kLargeCacheBlocks);
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  void drop_oldest() {
    system_free(blocks_.front().address, blocks_.front().nbytes);
    nbytes_ -= blocks_.front().nbytes;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  size_t nbytes_ = 0;
};

[[gnu::noinline]] void* allocate_fresh(size_t nbytes) {
  static thread_local const FreeListsOwner owner;
  void* block = nullptr;
  if (nbytes <= kLargestBlock) {
    const size_t size = rounded_size(nbytes);
    if (size > kLargestSmallBlock) block = LargeCache::instance().take(size);
    if (block == nullptr) block = system_allocate(size);
    if (block == nullptr) {
      LargeCache::instance().clear();
      block = system_allocate(size);
    }
  }
  check<ErrorKind::OutOfMemory>(block != nullptr,
                                "DefaultCPUAllocator: can't allocate memory: you tried to allocate {} bytes", nbytes);
  return block;
}

}  // namespace

void* allocate(size_t nbytes) {
  nbytes = std::max<size_t>(nbytes, 1);
  if (FreeLists* lists = free_lists; lists != nullptr && nbytes <= kLargestSmallBlock) {
    auto& list = lists->lists[size_class(nbytes)];
    if (list.head != nullptr) {
      list.nbytes -= rounded_size(nbytes);
      return std::exchange(list.head, list.head->next);
    }
  }
  return allocate_fresh(nbytes);
}

void deallocate(void* block, size_t nbytes) noexcept {
  nbytes = std::max<size_t>(nbytes, 1);
  if (nbytes > kLargestSmallBlock) return LargeCache::instance().put(block, rounded_size(nbytes));
  if (FreeLists* lists = free_lists; kReuseBlocks && lists != nullptr) {
    auto& list = lists->lists[size_class(nbytes)];
    if (list.nbytes < kBytesPerFreeList) {
      list.head = ::new (block) FreeBlock{list.head};
      list.nbytes += rounded_size(nbytes);
      return;
    }
  }
  std::free(block);
}

}  // namespace rush
