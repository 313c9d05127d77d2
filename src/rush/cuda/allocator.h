#pragma once

// Note [Stream-ordered memory]
// A freed block is not returned to the driver, which would wait for the device. It goes to the next request on the
// stream that it was allocated on, at once, since that stream's work runs in order. A block that other streams have
// used as well first waits for an event on each of those. Operators record such uses themselves.

#include "rush/core/storage.h"
#include "rush/cuda/streams.h"

namespace rush::cuda {

/// Whole multiples of 512 bytes, aligned alike, for the device's current stream. Throws OutOfMemory, after giving
/// back all that is cached.
void* allocate_on(int device, int64_t nbytes);
void deallocate_on(int device, void* block) noexcept;
/// Does nothing for an address that is not the start of a block.
void record_stream(int device, const void* block, Stream stream);

/// Returns the memory that no tensor uses to the driver, on every device and the host.
void empty_cache();
/// Beyond this many reserved bytes, the device counts as full.
void set_memory_limit(int device, int64_t nbytes);

struct Statistic {
  void add(int64_t amount) {
    current += amount;
    (amount > 0 ? allocated : freed) += amount > 0 ? amount : -amount;
    if (current > peak) peak = current;
  }

  int64_t current = 0;
  int64_t peak = 0;
  int64_t allocated = 0;
  int64_t freed = 0;
};

struct MemoryStatistics {
  enum Quantity : uint8_t {
    kAllocations,
    kSegments,
    kAllocatedBytes,
    kReservedBytes,
    kActiveBytes,  // Allocated, or waiting for another stream.
    kRequestedBytes,
    kQuantities
  };
  enum Size : uint8_t { kAll, kSmall, kLarge, kSizes };

  Statistic of[kQuantities][kSizes];
  int64_t retries = 0;
  int64_t failures = 0;
};

MemoryStatistics memory_statistics(int device);
void reset_peak_statistics(int device);
void reset_accumulated_statistics(int device);

struct DriverMemory {
  int64_t free;
  int64_t total;
};
DriverMemory driver_memory(int device);

/// A graph's kernels keep the addresses that they were captured with. So while one is captured, memory comes from a
/// private pool, which gives nothing back until the last of its graphs has released it. Pool 0 is the common one.
using PoolId = uint64_t;
PoolId new_pool();
void retain_pool(int device, PoolId pool);
void release_pool(int device, PoolId pool) noexcept;
/// Sends the requests of capturing streams to `pool`, until it is called with 0.
void set_capture_pool(int device, PoolId pool);

// Page-locked host memory, which the device can copy while the host goes on.
void pin(StorageImpl& storage, bool keeps_values);
bool is_pinned(const void* address);
/// Keeps the pinned block that holds `address` from being reused until the current stream's work so far is done.
void record_pinned_use(const void* address);
void empty_pinned_cache();

}  // namespace rush::cuda
