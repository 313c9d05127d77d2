// Page-locked host memory. Locking pages takes milliseconds, so freed blocks are kept.
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "rush/core/error.h"
#include "rush/cuda/allocator.h"
#include "rush/cuda/driver.h"

namespace rush::cuda {
namespace {

struct PinnedBlock {
  int64_t nbytes;
  bool is_captured = false;  // A graph may copy it at any time, so it is never reused.
  std::vector<Event> copies;

  bool is_idle() {
    std::erase_if(copies, [](const Event& copy) { return copy.has_happened(); });
    return copies.empty() && !is_captured;
  }
};

struct PinnedMemory {
  std::mutex mutex;
  std::map<const char*, PinnedBlock> blocks;
  std::multimap<int64_t, char*> freed;

  PinnedBlock* holding(const void* address) {
    const auto* byte = static_cast<const char*>(address);
    auto found = blocks.upper_bound(byte);
    if (found == blocks.begin()) return nullptr;
    --found;
    return byte < found->first + found->second.nbytes ? &found->second : nullptr;
  }

  void release_idle() {
    std::erase_if(freed, [&](const auto& entry) {
      if (!blocks.at(entry.second).is_idle()) return false;
      expect_success(driver.cuMemFreeHost(entry.second));
      blocks.erase(entry.second);
      return true;
    });
  }
};

PinnedMemory& pinned() {
  static auto* const memory = new PinnedMemory;
  return *memory;
}

/// Sizes come in four steps for each power of two, which wastes a fifth at most.
int64_t size_class(int64_t nbytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(nbytes) | 16384U) / 4);
  return (nbytes + step - 1) / step * step;
}

char* allocate_pinned(int64_t nbytes) {
  const DeviceScope scope(checked_device(-1));
  PinnedMemory& memory = pinned();
  const std::lock_guard lock(memory.mutex);
  nbytes = size_class(nbytes);
  for (auto [entry, end] = memory.freed.equal_range(nbytes); entry != end; ++entry) {
    if (memory.blocks.at(entry->second).is_idle()) return memory.freed.extract(entry).mapped();
  }
  void* address = nullptr;
  CUresult result = driver.cuMemHostAlloc(&address, nbytes, CU_MEMHOSTALLOC_PORTABLE);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    memory.release_idle();
    result = driver.cuMemHostAlloc(&address, nbytes, CU_MEMHOSTALLOC_PORTABLE);
  }
  expect_success(result);
  memory.blocks.emplace(static_cast<char*>(address), PinnedBlock{nbytes});
  return static_cast<char*>(address);
}

void free_pinned(void* address) {
  if (is_in_forked_child()) return;
  const std::lock_guard lock(pinned().mutex);
  pinned().freed.emplace(pinned().holding(address)->nbytes, static_cast<char*>(address));
}

}  // namespace

void pin(StorageImpl& storage, bool keeps_values) {
  if (storage.nbytes() == 0) return;
  char* address = allocate_pinned(storage.nbytes());
  if (keeps_values) std::memcpy(address, storage.read(), storage.nbytes());
  storage.replace_memory(address, free_pinned, address);
}

bool is_pinned(const void* address) {
  const std::lock_guard lock(pinned().mutex);
  return pinned().holding(address) != nullptr;
}

void record_pinned_use(const void* address) {
  const std::lock_guard lock(pinned().mutex);
  PinnedBlock& block = *pinned().holding(address);
  block.is_captured |= is_capturing();
  if (block.is_captured) return;
  block.is_idle();  // Drops the events of a block that is copied again and again.
  block.copies.emplace_back(current_device().index).record(current_stream());
}

void empty_pinned_cache() {
  const DeviceScope scope(current_device().index);
  const std::lock_guard lock(pinned().mutex);
  pinned().release_idle();
}

void upload(void* target, const void* host_source, int64_t nbytes) {
  if (nbytes == 0) return;
  check(!is_capturing(),
        "CUDA error: operation not permitted when stream is capturing: a CUDA graph can only copy "
        "from pinned memory, with non_blocking=True");
  char* staged = allocate_pinned(nbytes);
  const Storage owner = StorageImpl::adopt(staged, nbytes, free_pinned, staged);
  std::memcpy(staged, host_source, nbytes);
  expect_success(driver.cuMemcpyHtoDAsync(device_pointer(target), staged, nbytes, current_stream()));
  record_pinned_use(staged);
}

}  // namespace rush::cuda
