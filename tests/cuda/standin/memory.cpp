#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "machine.h"

namespace standin {
namespace {

/// No two allocations touch, and each is aligned to this.
constexpr size_t kGap = 512;
/// A larger allocation is only touched where a test does.
constexpr size_t kMostPoisonedBytes = 1 << 20;
constexpr size_t kPageBytes = 1 << 16;

struct Allocation {
  size_t nbytes;
  int tag;  // The device, or for pinned memory whether kernels can reach it.
};

using Allocations = std::map<const char*, Allocation>;

const Allocation* find(const Allocations& allocations, const void* address, size_t nbytes) {
  const auto* first = static_cast<const char*>(address);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return nullptr;
  --found;
  const auto offset = static_cast<size_t>(first - found->first);
  return offset <= found->second.nbytes && nbytes <= found->second.nbytes - offset ? &found->second : nullptr;
}

/// Addresses are never reused, so a stale one is always caught.
struct Memory {
  static constexpr size_t kArenaBytes = size_t{1} << 38;
  static constexpr int kMapping = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

  char* arena = static_cast<char*>(mmap(nullptr, kArenaBytes, PROT_NONE, kMapping, -1, 0));
  size_t arena_used = 0;
  size_t used[kDevices] = {};
  int accesses = 0;
  Allocations on_devices;
  Allocations pinned;

  void protect(int protection) const {
    if (mprotect(arena, (arena_used / kPageBytes + 1) * kPageBytes, protection) != 0) std::abort();
  }

  /// Those between the neighbouring allocations. protect() takes time for each page that is in use.
  void drop_pages_around(const char* address) const {
    const auto after = on_devices.upper_bound(address);
    const size_t start =
        after == on_devices.begin() ? 0 : std::prev(after)->first + std::prev(after)->second.nbytes - arena;
    const size_t first = (start + kPageBytes - 1) / kPageBytes * kPageBytes;
    const size_t end = (after == on_devices.end() ? arena_used : after->first - arena) / kPageBytes * kPageBytes;
    const int protection = accesses > 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
    if (first < end && mmap(arena + first, end - first, protection, kMapping | MAP_FIXED, -1, 0) == MAP_FAILED)
      std::abort();
  }
};

Memory& memory() {
  static auto* const state = new Memory;
  return *state;
}

}  // namespace

void* allocate_device_memory(int device, size_t nbytes) {
  Memory& state = memory();
  if (state.arena == MAP_FAILED || nbytes > free_bytes(device) ||
      state.arena_used + nbytes + 2 * kPageBytes > Memory::kArenaBytes) {
    return nullptr;
  }
  char* address = state.arena + state.arena_used + kGap;
  state.arena_used += (nbytes / kGap + 2) * kGap;
  state.used[device] += nbytes;
  state.on_devices[address] = {nbytes, device};
  const DeviceAccess access;
  std::memset(address, 0xff, std::min(nbytes, kMostPoisonedBytes));
  return address;
}

bool free_device_memory(void* address) {
  const auto node = memory().on_devices.extract(static_cast<char*>(address));
  if (!node) return false;
  memory().used[node.mapped().tag] -= node.mapped().nbytes;
  memory().drop_pages_around(node.key());
  return true;
}

size_t free_bytes(int device) { return kDeviceBytes - memory().used[device]; }

int owner_of(const void* address, size_t nbytes) {
  const Allocation* found = find(memory().on_devices, address, nbytes);
  return found != nullptr ? found->tag : -1;
}

void* allocate_pinned_memory(size_t nbytes, bool is_mapped) {
  auto* address = static_cast<char*>(std::aligned_alloc(4096, (nbytes + 4095) / 4096 * 4096));
  if (address == nullptr) return nullptr;
  std::memset(address, 0xff, nbytes);
  memory().pinned[address] = {nbytes, is_mapped ? 1 : 0};
  return address;
}

bool free_pinned_memory(void* address) {
  if (memory().pinned.erase(static_cast<char*>(address)) == 0) return false;
  std::free(address);
  return true;
}

bool is_pinned(const void* address, size_t nbytes, bool must_be_mapped) {
  const Allocation* found = find(memory().pinned, address, nbytes);
  return found != nullptr && (found->tag != 0 || !must_be_mapped);
}

DeviceAccess::DeviceAccess() {
  if (memory().accesses++ == 0) memory().protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--memory().accesses == 0) memory().protect(PROT_NONE);
}

}  // namespace standin
