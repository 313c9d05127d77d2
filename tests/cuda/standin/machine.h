#pragma once

// The stand-in's GPUs: their memory, and their way of running a kernel. Callers hold the driver's lock.

#include <cuda.h>

#include <stdexcept>
#include <string>

#include "abi.h"

namespace standin {

inline constexpr int kDevices = 2;
inline constexpr size_t kDeviceBytes = size_t{12} << 30;
inline constexpr int kMostBlockThreads = 1024;
inline constexpr size_t kMostArgumentBytes = 32764;
inline constexpr int kMostSharedBytes = 227 * 1024;

/// What a real GPU would fail with, or silently get wrong.
struct Fault : std::runtime_error {
  Fault(CUresult result, const std::string& message) : runtime_error(message), result(result) {}

  CUresult result;
};

/// Null if there is no room. The host cannot touch the bytes, except inside a DeviceAccess.
void* allocate_device_memory(int device, size_t nbytes);
bool free_device_memory(void* address);
size_t free_bytes(int device);
/// The device that has the bytes in one allocation, or -1.
int owner_of(const void* address, size_t nbytes);

void* allocate_pinned_memory(size_t nbytes, bool is_mapped);
bool free_pinned_memory(void* address);
bool is_pinned(const void* address, size_t nbytes, bool must_be_mapped = false);

class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

struct Launch {
  const StandinModule* module;
  int device;
  StandinIndex grid;
  StandinIndex block;
  unsigned shared_bytes;
  std::string arguments;
};

/// Throws a Fault if a thread leaves its memory, or waits for threads that never come.
void run_kernel(const Launch& launch);

}  // namespace standin
