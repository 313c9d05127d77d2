#include "rush/core/memory.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

#include "rush/core/error.h"
#include "rush/core/large_blocks.h"

namespace rush {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestTinyBlock = 1024;
constexpr size_t kLargestSmallBlock = size_t{32} << 10;
constexpr size_t kBytesPerFreeList = size_t{256} << 10;
constexpr size_t kLargestBlock = size_t{1} << 48;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kReuseBlocks = false;  // Reuse would hide a use after free.
#else
constexpr bool kReuseBlocks = true;
#endif

// Sizes go up in steps of 64 bytes to 1 KiB, and then in eight steps to each doubling.
constexpr size_t step_log2(size_t nbytes) { return std::max<size_t>(std::bit_width((nbytes - 1) | 1023), 10) - 4; }
constexpr size_t rounded_size(size_t nbytes) {
  return ((nbytes - 1) | (nbytes <= kLargestTinyBlock ? kAlignment - 1 : (size_t{1} << step_log2(nbytes)) - 1)) + 1;
}
constexpr size_t size_class(size_t nbytes) {
  if (nbytes <= kLargestTinyBlock) return (nbytes - 1) / kAlignment;
  return (step_log2(nbytes) - 6) * 8 + ((nbytes - 1) >> step_log2(nbytes));
}

struct FreeBlock {
  FreeBlock* next;
};

struct FreeLists {
  struct List {
    FreeBlock* head = nullptr;
    size_t room = 0;  // For how many more blocks.

    void* pop() {
      ++room;
      return std::exchange(head, head->next);
    }
    void push(void* block) {
      --room;
      head = ::new (block) FreeBlock{head};
    }
  };

  FreeLists() {
    for (size_t size = kAlignment; kReuseBlocks && size <= kLargestSmallBlock; size = rounded_size(size + 1)) {
      lists[size_class(size)].room = kBytesPerFreeList / size;
    }
  }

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

bool is_large(size_t nbytes) { return kReuseBlocks && nbytes > kLargestSmallBlock; }

[[gnu::noinline]] void* allocate_any(size_t nbytes) {
  static thread_local const FreeListsOwner owner;
  nbytes = std::max<size_t>(nbytes, 1);
  if (free_lists != nullptr && nbytes <= kLargestSmallBlock) {
    if (auto& list = free_lists->lists[size_class(nbytes)]; list.head != nullptr) return list.pop();
  }
  void* block = nullptr;
  if (nbytes <= kLargestBlock) {
    block = is_large(nbytes) ? allocate_large(nbytes) : std::aligned_alloc(kAlignment, rounded_size(nbytes));
  }
  check<ErrorKind::OutOfMemory>(block != nullptr,
                                "DefaultCPUAllocator: can't allocate memory: you tried to allocate {} bytes", nbytes);
  return block;
}

[[gnu::noinline]] void deallocate_any(void* block, size_t nbytes) noexcept {
  nbytes = std::max<size_t>(nbytes, 1);
  if (is_large(nbytes)) return deallocate_large(block, nbytes);
  if (free_lists != nullptr && nbytes <= kLargestSmallBlock) {
    if (auto& list = free_lists->lists[size_class(nbytes)]; list.room > 0) return list.push(block);
  }
  std::free(block);
}

}  // namespace

// Every call of an operator comes here several times, so tiny blocks get a path of a dozen instructions.
void* allocate(size_t nbytes) {
  if (FreeLists* lists = free_lists; nbytes - 1 < kLargestTinyBlock && lists != nullptr) [[likely]] {
    if (auto& list = lists->lists[(nbytes - 1) / kAlignment]; list.head != nullptr) return list.pop();
  }
  return allocate_any(nbytes);
}

void deallocate(void* block, size_t nbytes) noexcept {
  if (FreeLists* lists = free_lists; nbytes - 1 < kLargestTinyBlock && lists != nullptr) [[likely]] {
    if (auto& list = lists->lists[(nbytes - 1) / kAlignment]; list.room > 0) return list.push(block);
  }
  deallocate_any(block, nbytes);
}

}  // namespace rush
