#pragma once

// What the stand-ins for NVIDIA's libraries take from the stand-in for the driver.

#include <cstddef>
#include <functional>

struct CUstream_st;

namespace standin {

/// True if the bytes lie in one live allocation on the device whose context is current.
bool is_device_memory(const void* address, size_t nbytes);

/// The ordinal of the device whose context is current, or -1.
int current_device();

/// Puts `work` on a stream of the current device, or in the graph that the stream is capturing. It runs when the
/// program first waits for it, and only then can it touch device memory. If it throws, the device has failed.
/// False if the stream is not one of the current device.
[[nodiscard]] bool enqueue(CUstream_st* stream, std::function<void()> work);

}  // namespace standin
