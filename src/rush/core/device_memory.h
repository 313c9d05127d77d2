#pragma once

#include <cstdint>

#include "rush/core/device.h"

namespace rush {

/// How a storage gets memory on a device other than the CPU. That device's back end fills it in.
struct DeviceMemory {
  /// Gives the device its index. Throws, with the reason, if it cannot be used. It is called before any of the others.
  Device (*resolve)(Device device);
  void* (*allocate)(int64_t nbytes, Device device) = nullptr;
  void (*deallocate)(void* block, Device device) noexcept = nullptr;
  void (*copy)(void* target, const void* source, int64_t nbytes, Device device) = nullptr;
};

extern constinit DeviceMemory device_memory;

}  // namespace rush
