#pragma once

// Where a kernel runs. While an operator's kernel runs, its tensors' device is the current one, with its context set.

#include <cstdint>
#include <string>

#include "rush/core/device.h"

struct CUstream_st;

namespace rush::cuda {

inline constexpr int kMostDevices = 64;

/// A CUstream, which is also a cudaStream_t. Null is the default stream.
using Stream = CUstream_st*;

struct DeviceProperties {
  std::string name;
  int major;  // Of the compute capability.
  int minor;
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_block;  // The most that a kernel can ask for.
  int l2_bytes;
  int64_t total_bytes;
};

/// The thread's device, with its index.
Device current_device();
/// The thread's stream on the current device.
Stream current_stream();
const DeviceProperties& current_properties();
/// True while the current stream's work is being recorded in a CUDA graph. Nothing may wait for the device then.
bool is_capturing();

/// Waits for the current stream, and raises any error that a kernel has reported.
void synchronize_stream();

// These three are ordered on the current stream.
/// Waits, as synchronize_stream() does.
void download(void* host_target, const void* source, int64_t nbytes);
/// The source may be reused as soon as this returns. Not while capturing: a replay would not see the bytes.
void upload(void* target, const void* host_source, int64_t nbytes);
void set_bytes(void* target, uint8_t value, int64_t nbytes);

/// Uninitialised memory on the current device, aligned to 512 bytes, or null for no bytes. It may be destroyed as soon
/// as the work that uses it has been put on the current stream.
class Workspace {
 public:
  explicit Workspace(int64_t nbytes);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
  Device device_;
};

}  // namespace rush::cuda
