#pragma once

// Devices, streams and events, as a program chooses and waits for them. A device is its index.

#include "rush/cuda/context.h"

struct CUctx_st;
struct CUevent_st;

namespace rush::cuda {

/// 0 without a driver.
int device_count();
/// Throws if there is no such device. -1 stands for the current one.
int checked_device(int device);
const DeviceProperties& properties(int device);
bool can_access_peer(int device, int peer);
/// The primary context, which the runtime API and other libraries use too. The first call for a device makes it.
CUctx_st* context_of(int device);
/// True once any device has a context.
bool is_initialized();

/// For this thread.
void set_device(int device);

/// Makes a device and its context the thread's current ones for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int outer_;
};

/// A stream that does not wait for the default one, and lasts for ever. A negative priority is the higher one.
Stream create_stream(int device, int priority);
/// One of the 32 such streams of each priority that a device hands out in turn.
Stream take_stream(int device, int priority);
Stream current_stream(int device);
void set_stream(int device, Stream stream);
/// False as long as every thread has only used default streams.
bool uses_other_streams();

/// Changes the stream of the current device for a scope, for work whose use of memory has been recorded already.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  Stream outer_;
};

// Whatever waits lets the host's other threads run, and then raises any error that a kernel has reported.
void synchronize_device(int device);
void synchronize_stream(int device, Stream stream);
bool is_finished(int device, Stream stream);

/// A point in a stream's work.
class Event {
 public:
  explicit Event(int device, bool is_timed = false, bool blocks = false);
  Event(Event&& other) noexcept;
  Event& operator=(Event&& other) noexcept;
  ~Event();

  int device() const { return device_; }
  CUevent_st* handle() const { return handle_; }

  /// The stream is of the event's device.
  void record(Stream stream) const;
  /// Holds back the later work of a stream on any device.
  void block(int device, Stream stream) const;
  bool has_happened() const;
  void synchronize() const;
  float milliseconds_until(const Event& end) const;

 private:
  CUevent_st* handle_ = nullptr;
  int device_;
};

/// Raises, and forgets, the first error that a kernel has reported since the last one.
void raise_reported_error();
/// The operator in whose name kernels report, or null.
extern constinit thread_local const char* running_operator;

}  // namespace rush::cuda
