#include "rush/cuda/allocator.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "rush/core/error.h"
#include "rush/core/small_vector.h"
#include "rush/cuda/driver.h"

namespace rush::cuda {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGranule = 512;
/// Small and large blocks have segments of their own, so that a small one never keeps a large segment alive.
constexpr int64_t kMostSmallBytes = kMiB;
constexpr int kMostRecentBlocks = 32;

using Quantity = MemoryStatistics::Quantity;

int64_t round_up(int64_t nbytes, int64_t granule) { return (nbytes + granule - 1) / granule * granule; }

int64_t segment_bytes(int64_t nbytes) {
  if (nbytes <= kMostSmallBytes) return 2 * kMiB;
  return nbytes < 10 * kMiB ? 20 * kMiB : round_up(nbytes, 2 * kMiB);
}

std::string in_units(int64_t nbytes) {
  const bool is_large = nbytes >= 1024 * kMiB;
  char text[48];
  std::snprintf(text, sizeof(text), "%.2f %s", static_cast<double>(nbytes) / (is_large ? 1024 * kMiB : kMiB),
                is_large ? "GiB" : "MiB");
  return text;
}

/// Each tensor then has an allocation of its own size, so that a memory checker sees its bounds, and a small one
/// starts as NaNs.
bool checks_memory() {
  static const bool is_asked = std::getenv("RUSHLIGHT_CUDA_CHECK_MEMORY") != nullptr;
  return is_asked;
}

/// A run of one segment, which is one allocation from the driver.
struct Block {
  PoolId pool;
  Stream stream;
  bool is_small;
  int64_t nbytes;
  char* address;
  int64_t requested_bytes = 0;
  bool is_free = false;
  Block* before = nullptr;
  Block* after = nullptr;
  std::vector<Stream> other_streams;

  bool serves(const Block& request) const {
    return pool == request.pool && stream == request.stream && is_small == request.is_small;
  }
};

struct BestFitOrder {
  static auto key(const Block* block) {
    return std::tuple(block->pool, reinterpret_cast<uintptr_t>(block->stream), block->is_small, block->nbytes,
                      reinterpret_cast<uintptr_t>(block->address));
  }
  bool operator()(const Block* a, const Block* b) const { return key(a) < key(b); }
};

class Allocator {
 public:
  explicit Allocator(int device) : device_(device) {}

  void* allocate(int64_t nbytes) {
    if (Block* recent = take_recent(nbytes)) return hand_out(*recent, nbytes);
    const DeviceScope scope(device_);
    const PoolId pool = capture_pool_ != 0 && is_capturing() ? capture_pool_ : 0;
    if (nbytes > properties(device_).total_bytes) fail_for_memory(nbytes);
    const bool is_exact = checks_memory();
    const int64_t rounded = round_up(nbytes, is_exact ? sizeof(uint32_t) : kGranule);
    Block request{pool, current_stream(), rounded <= kMostSmallBytes, rounded, nullptr};
    if (!waiting_.empty() && capture_pool_ == 0) collect_waiting();
    Block* block = take_free(request, is_exact);
    if (block == nullptr) block = new_segment(request, is_exact ? rounded : segment_bytes(rounded));
    if (block == nullptr && capture_pool_ == 0) {
      ++statistics.retries;
      release_cached();
      block = take_free(request, is_exact);
      if (block == nullptr) block = new_segment(request, rounded);
    }
    if (block == nullptr) fail_for_memory(nbytes);
    split(*block, rounded);
    in_use_.emplace(block->address, block);
    if (is_exact && nbytes <= kMostSmallBytes) set_bytes(block->address, 0xff, rounded);
    return hand_out(*block, nbytes);
  }

  void deallocate(void* address) {
    Block* block = in_use_.at(address);
    count_use(*block, -1);
    if (!block->other_streams.empty()) {
      waiting_.push_back({block, {}});
      if (capture_pool_ == 0) mark_streams(waiting_.back());
      return;
    }
    count(*block, Quantity::kActiveBytes, -block->nbytes);
    if (!block->is_small || block->pool != 0 || checks_memory()) return make_free(block);
    if (recent_.size() == kMostRecentBlocks) {
      make_free(recent_[0]);
      recent_.erase(0);
    }
    recent_.push_back(block);
  }

  void record_stream(const void* address, Stream stream) {
    const auto found = in_use_.find(address);
    if (found == in_use_.end() || found->second->stream == stream) return;
    std::vector<Stream>& streams = found->second->other_streams;
    if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
  }

  void release_cached() {
    if (capture_pool_ != 0 || total(Quantity::kReservedBytes) == 0) return;
    const DeviceScope scope(device_);
    expect_success(driver.cuCtxSynchronize());
    for (const Waiting& waiting : std::exchange(waiting_, {})) stop_waiting(waiting.block);
    for (Block* block : std::exchange(recent_, {})) make_free(block);
    for (auto next = free_.begin(); next != free_.end();) {
      Block* block = *next++;
      if (block->before != nullptr || block->after != nullptr || pool_users.contains(block->pool)) continue;
      expect_success(driver.cuMemFree(device_pointer(block->address)));
      free_.erase(block);
      count(*block, Quantity::kSegments, -1);
      count(*block, Quantity::kReservedBytes, -block->nbytes);
      delete block;
    }
  }

  void set_capture_pool(PoolId pool) { capture_pool_ = pool; }

  std::mutex mutex;
  MemoryStatistics statistics;
  int64_t limit = INT64_MAX;
  std::map<PoolId, int> pool_users;

 private:
  struct Waiting {
    Block* block;
    std::vector<Event> events;
  };

  void count(const Block& block, Quantity quantity, int64_t amount) {
    statistics.of[quantity][MemoryStatistics::kAll].add(amount);
    statistics.of[quantity][block.is_small ? MemoryStatistics::kSmall : MemoryStatistics::kLarge].add(amount);
  }

  void count_use(const Block& block, int sign) {
    count(block, Quantity::kAllocations, sign);
    count(block, Quantity::kAllocatedBytes, sign * block.nbytes);
    count(block, Quantity::kRequestedBytes, sign * block.requested_bytes);
  }

  int64_t total(Quantity quantity) const { return statistics.of[quantity][MemoryStatistics::kAll].current; }

  void* hand_out(Block& block, int64_t nbytes) {
    block.requested_bytes = nbytes;
    count_use(block, 1);
    count(block, Quantity::kActiveBytes, block.nbytes);
    return block.address;
  }

  Block* take_recent(int64_t nbytes) {
    if (capture_pool_ != 0 || !waiting_.empty() || nbytes > kMostSmallBytes) return nullptr;
    for (int64_t i = recent_.size() - 1; i >= 0; --i) {
      Block* block = recent_[i];
      if (block->nbytes != round_up(nbytes, kGranule) || block->stream != current_stream(device_)) continue;
      recent_.erase(i);
      return block;
    }
    return nullptr;
  }

  Block* take_free(Block& request, bool is_exact) {
    const auto found = free_.lower_bound(&request);
    if (found == free_.end() || !(*found)->serves(request)) return nullptr;
    if (is_exact && (*found)->nbytes != request.nbytes) return nullptr;
    Block* block = free_.extract(found).value();
    block->is_free = false;
    return block;
  }

  /// Null if there is no room.
  Block* new_segment(const Block& request, int64_t nbytes) {
    if (nbytes > limit - total(Quantity::kReservedBytes)) return nullptr;
    CUdeviceptr address = 0;
    const CUresult result = driver.cuMemAlloc(&address, nbytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    expect_success(result);
    auto* block = new Block{request.pool, request.stream, request.is_small, nbytes, reinterpret_cast<char*>(address)};
    count(*block, Quantity::kSegments, 1);
    count(*block, Quantity::kReservedBytes, nbytes);
    return block;
  }

  /// Leaves the block `nbytes`, if the rest is of any use.
  void split(Block& block, int64_t nbytes) {
    const int64_t spare = block.nbytes - nbytes;
    if (spare <= (block.is_small ? 0 : kMostSmallBytes)) return;
    auto* rest = new Block{block.pool, block.stream, block.is_small, spare,      block.address + nbytes,
                           0,          true,         &block,         block.after};
    if (block.after != nullptr) block.after->before = rest;
    block.after = rest;
    block.nbytes = nbytes;
    free_.insert(rest);
  }

  static void absorb_next(Block& block) {
    const Block* next = block.after;
    block.nbytes += next->nbytes;
    block.after = next->after;
    if (block.after != nullptr) block.after->before = &block;
    delete next;
  }

  void stop_waiting(Block* block) {
    count(*block, Quantity::kActiveBytes, -block->nbytes);
    block->other_streams.clear();
    make_free(block);
  }

  void make_free(Block* block) {
    in_use_.erase(block->address);
    if (block->after != nullptr && block->after->is_free) {
      free_.erase(block->after);
      absorb_next(*block);
    }
    if (block->before != nullptr && block->before->is_free) {
      block = block->before;
      free_.erase(block);
      absorb_next(*block);
    }
    block->is_free = true;
    free_.insert(block);
  }

  /// Not during a capture, which would take the events into its graph.
  void mark_streams(Waiting& waiting) const {
    for (auto& streams = waiting.block->other_streams; !streams.empty(); streams.pop_back()) {
      Event event(device_);
      event.record(streams.back());
      waiting.events.push_back(std::move(event));
    }
  }

  void collect_waiting() {
    for (Waiting& waiting : waiting_) {
      mark_streams(waiting);
      while (!waiting.events.empty() && waiting.events.back().has_happened()) waiting.events.pop_back();
    }
    std::erase_if(waiting_, [&](const Waiting& waiting) {
      if (waiting.events.empty()) stop_waiting(waiting.block);
      return waiting.events.empty();
    });
  }

  [[noreturn]] void fail_for_memory(int64_t nbytes) {
    ++statistics.failures;
    const DriverMemory memory = driver_memory(device_);
    fail<ErrorKind::OutOfMemory>(
        "CUDA out of memory. Tried to allocate {}. GPU {} has a total capacity of {} of which {} is free.{} Tensors "
        "hold {}, and {} more is reserved between them",
        in_units(nbytes), device_, in_units(memory.total), in_units(memory.free),
        limit < memory.total ? format(" This process is allowed {}.", in_units(limit)) : "",
        in_units(total(Quantity::kAllocatedBytes)),
        in_units(total(Quantity::kReservedBytes) - total(Quantity::kAllocatedBytes)));
  }

  int device_;
  PoolId capture_pool_ = 0;
  std::set<Block*, BestFitOrder> free_;
  std::unordered_map<const void*, Block*> in_use_;  // All the others.
  /// Small blocks that were freed last. They are neither merged nor sorted, since the next request is likely to fit
  /// one.
  SmallVector<Block*, kMostRecentBlocks> recent_;
  std::vector<Waiting> waiting_;
};

/// A device's allocator, locked for the rest of the statement. It lives for ever, as tensors may.
class Locked {
 public:
  explicit Locked(int device) : allocator_(*all()[device]), lock_(allocator_.mutex) {}
  Allocator* operator->() const { return &allocator_; }

 private:
  static Allocator** all() {
    static Allocator** const allocators = [] {
      auto** made = new Allocator*[device_count()];
      for (int device = 0; device < device_count(); ++device) made[device] = new Allocator(device);
      return made;
    }();
    return allocators;
  }

  Allocator& allocator_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace

void* allocate_on(int device, int64_t nbytes) { return Locked(device)->allocate(nbytes); }

void deallocate_on(int device, void* block) noexcept {
  if (is_in_forked_child()) return;
  try {
    Locked(device)->deallocate(block);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the block goes on waiting, and the next request raises.
  }
}

void record_stream(int device, const void* block, Stream stream) { Locked(device)->record_stream(block, stream); }

void empty_cache() {
  if (!is_initialized()) return;
  for (int device = 0; device < device_count(); ++device) Locked(device)->release_cached();
  empty_pinned_cache();
}

void set_memory_limit(int device, int64_t nbytes) { Locked(device)->limit = nbytes; }

MemoryStatistics memory_statistics(int device) { return Locked(device)->statistics; }

void reset_peak_statistics(int device) {
  const Locked allocator(device);
  for (auto& quantity : allocator->statistics.of) {
    for (Statistic& statistic : quantity) statistic.peak = statistic.current;
  }
}

void reset_accumulated_statistics(int device) {
  const Locked allocator(device);
  allocator->statistics.retries = allocator->statistics.failures = 0;
  for (auto& quantity : allocator->statistics.of) {
    for (Statistic& statistic : quantity) statistic.allocated = statistic.freed = 0;
  }
}

DriverMemory driver_memory(int device) {
  const DeviceScope scope(device);
  size_t free = 0;
  size_t total = 0;
  expect_success(driver.cuMemGetInfo(&free, &total));
  return {static_cast<int64_t>(free), static_cast<int64_t>(total)};
}

PoolId new_pool() {
  static constinit std::atomic<PoolId> last = 0;
  return ++last;
}

void retain_pool(int device, PoolId pool) { ++Locked(device)->pool_users[pool]; }

void release_pool(int device, PoolId pool) noexcept {
  const Locked allocator(device);
  if (--allocator->pool_users[pool] == 0) allocator->pool_users.erase(pool);
}

void set_capture_pool(int device, PoolId pool) { Locked(device)->set_capture_pool(pool); }

Workspace::Workspace(int64_t nbytes)
    : data_(nbytes > 0 ? allocate_on(current_device().index, nbytes) : nullptr), device_(current_device()) {}

Workspace::~Workspace() {
  if (data_ != nullptr) deallocate_on(device_.index, data_);
}

}  // namespace rush::cuda
