#include "rush/cuda/streams.h"

#include <bit>
#include <mutex>

#include "rush/core/host.h"
#include "rush/cuda/driver.h"
#include "rush/cuda/launch.h"

namespace rush::cuda {
namespace {

constexpr int kStreamsPerPriority = 32;

struct DeviceState {
  std::atomic<CUcontext> context = nullptr;
  std::atomic<const DeviceProperties*> properties = nullptr;
  std::atomic<ErrorRecord*> error_record = nullptr;  // The address on this device of the process's one record.
  Stream streams[2][kStreamsPerPriority] = {};
  unsigned streams_taken[2] = {};
};

constinit std::mutex mutex;
constinit DeviceState devices[kMostDevices];
constinit std::atomic<ErrorRecord*> error_record = nullptr;
constinit std::atomic<bool> has_other_streams = false;

constinit thread_local int thread_device = 0;
constinit thread_local Stream thread_streams[kMostDevices] = {};

CUdevice handle_of(int device) {
  CUdevice handle = 0;
  expect_success(driver.cuDeviceGet(&handle, device));
  return handle;
}

/// Another library may have changed the thread's context since we last set it.
CUresult enter_context(CUcontext context) {
  CUcontext current = nullptr;
  const CUresult result = driver.cuCtxGetCurrent(&current);
  return result != CUDA_SUCCESS || current == context ? result : driver.cuCtxSetCurrent(context);
}

bool is_done(CUresult result) {
  if (result != CUDA_ERROR_NOT_READY) expect_success(result);
  return result == CUDA_SUCCESS;
}

template <class Wait>
void wait_for(int device, const Wait& wait) {
  const DeviceScope scope(device);
  check(!is_capturing(),
        "CUDA error: operation not permitted when stream is capturing: nothing may wait for the GPU, as item() and "
        "copies to the CPU do, while a CUDA graph is being captured");
  CUresult result = CUDA_SUCCESS;
  {
    const LongComputation waiting;
    result = wait();
  }
  expect_success(result);
  raise_reported_error();
}

/// Subscripts run private operators.
std::string_view public_name(std::string_view name) {
  if (name == "_index_by_positions") return "index";
  return name == "_put_by_positions_" ? "index_put_" : name;
}

std::string describe(const ErrorRecord& record) {
  std::string message;
  std::string_view rest = record.pattern;
  for (int i = 0; i < ErrorRecord::kMostValues && rest.find("{}") != std::string_view::npos; ++i) {
    message += rest.substr(0, rest.find("{}"));
    rest.remove_prefix(rest.find("{}") + 2);
    if (((record.real_values >> i) & 1U) != 0) {
      append_text(message, std::bit_cast<double>(record.values[i]));
    } else {
      append_text(message, record.values[i]);
    }
  }
  return format("{}(): {}{}. A kernel found this on the GPU, so the call may have been an earlier one",
                public_name(record.operator_name), message, rest);
}

}  // namespace

constinit thread_local const char* running_operator = nullptr;

int device_count() {
  static const int count = [] {
    int found = 0;
    if (unavailability().empty()) expect_success(driver.cuDeviceGetCount(&found));
    return found < kMostDevices ? found : kMostDevices;
  }();
  return count;
}

int checked_device(int device) {
  require_driver();
  check(device >= -1 && device < device_count(),
        "CUDA error: invalid device ordinal: there is no cuda:{} among {} GPUs", device, device_count());
  return device < 0 ? thread_device : device;
}

const DeviceProperties& properties(int device) {
  if (const DeviceProperties* known = devices[device].properties) return *known;
  const CUdevice handle = handle_of(device);
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    expect_success(driver.cuDeviceGetAttribute(&value, name, handle));
    return value;
  };
  char name[256] = {};
  size_t total = 0;
  expect_success(driver.cuDeviceGetName(name, sizeof(name) - 1, handle));
  expect_success(driver.cuDeviceTotalMem(&total, handle));
  devices[device].properties = new DeviceProperties{name,
                                                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                                                    attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                                                    attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                                                    attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                                                    attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
                                                    static_cast<int64_t>(total)};
  return *devices[device].properties;
}

bool can_access_peer(int device, int peer) {
  int is_able = 0;
  if (device != peer) expect_success(driver.cuDeviceCanAccessPeer(&is_able, handle_of(device), handle_of(peer)));
  return is_able != 0;
}

CUcontext context_of(int device) {
  CUcontext context = devices[device].context;
  if (context == nullptr) {  // Threads that race here get the same one.
    expect_success(driver.cuDevicePrimaryCtxRetain(&context, handle_of(device)));
    devices[device].context = context;
  }
  return context;
}

bool is_initialized() {
  for (const DeviceState& device : devices) {
    if (device.context != nullptr) return !is_in_forked_child();
  }
  return false;
}

Device current_device() { return {DeviceType::CUDA, static_cast<int8_t>(thread_device)}; }
const DeviceProperties& current_properties() { return properties(thread_device); }

void set_device(int device) {
  thread_device = checked_device(device);
  expect_success(enter_context(context_of(thread_device)));  // For libraries that ask the runtime API, such as NCCL.
}

DeviceScope::DeviceScope(int device) : outer_(thread_device) {
  if (is_in_forked_child()) require_driver();
  expect_success(enter_context(context_of(device)));
  thread_device = device;
}

DeviceScope::~DeviceScope() {
  CUcontext outer_context = devices[outer_].context;
  if (outer_ != thread_device && outer_context != nullptr) driver.cuCtxSetCurrent(outer_context);
  thread_device = outer_;
}

StreamScope::StreamScope(Stream stream) : outer_(std::exchange(thread_streams[thread_device], stream)) {}
StreamScope::~StreamScope() { thread_streams[thread_device] = outer_; }

Stream create_stream(int device, int priority) {
  const DeviceScope scope(device);
  Stream stream = nullptr;
  expect_success(driver.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, priority));
  return stream;
}

Stream take_stream(int device, int priority) {
  const std::lock_guard lock(mutex);
  const int level = priority < 0 ? 1 : 0;
  Stream& stream = devices[device].streams[level][devices[device].streams_taken[level]++ % kStreamsPerPriority];
  if (stream == nullptr) stream = create_stream(device, -level);
  return stream;
}

Stream current_stream() { return thread_streams[thread_device]; }
Stream current_stream(int device) { return thread_streams[device]; }

void set_stream(int device, Stream stream) {
  if (stream != nullptr) has_other_streams = true;
  thread_streams[device] = stream;
}

bool uses_other_streams() { return has_other_streams.load(std::memory_order_relaxed); }

void synchronize_device(int device) {
  wait_for(device, [] { return driver.cuCtxSynchronize(); });
}

void synchronize_stream(int device, Stream stream) {
  wait_for(device, [&] { return driver.cuStreamSynchronize(stream); });
}

void synchronize_stream() { synchronize_stream(thread_device, current_stream()); }

bool is_finished(int device, Stream stream) {
  const DeviceScope scope(device);
  return is_done(driver.cuStreamQuery(stream));
}

void download(void* host_target, const void* source, int64_t nbytes) {
  wait_for(thread_device, [&] {
    const CUresult result =
        nbytes > 0 ? driver.cuMemcpyDtoHAsync(host_target, device_pointer(source), nbytes, current_stream())
                   : CUDA_SUCCESS;
    return result == CUDA_SUCCESS ? driver.cuStreamSynchronize(current_stream()) : result;
  });
}

void set_bytes(void* target, uint8_t value, int64_t nbytes) {
  if (nbytes > 0) expect_success(driver.cuMemsetD8Async(device_pointer(target), value, nbytes, current_stream()));
}

Event::Event(int device, bool is_timed, bool blocks) : device_(device) {
  const DeviceScope scope(device);
  const unsigned flags =
      (is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING) | (blocks ? CU_EVENT_BLOCKING_SYNC : CU_EVENT_DEFAULT);
  expect_success(driver.cuEventCreate(&handle_, flags));
}

Event::Event(Event&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)), device_(other.device_) {}

Event& Event::operator=(Event&& other) noexcept {
  std::swap(handle_, other.handle_);
  std::swap(device_, other.device_);
  return *this;
}

Event::~Event() {
  if (handle_ != nullptr && !is_in_forked_child()) driver.cuEventDestroy(handle_);
}

void Event::record(Stream stream) const {
  const DeviceScope scope(device_);
  expect_success(driver.cuEventRecord(handle_, stream));
}

void Event::block(int device, Stream stream) const {
  const DeviceScope scope(device);
  expect_success(driver.cuStreamWaitEvent(stream, handle_, CU_EVENT_WAIT_DEFAULT));
}

bool Event::has_happened() const {
  const DeviceScope scope(device_);
  return is_done(driver.cuEventQuery(handle_));
}

void Event::synchronize() const {
  wait_for(device_, [&] { return driver.cuEventSynchronize(handle_); });
}

float Event::milliseconds_until(const Event& end) const {
  const DeviceScope scope(device_);
  float milliseconds = 0;
  check(is_done(driver.cuEventElapsedTime(&milliseconds, handle_, end.handle_)),
        "Both events must be completed before calculating elapsed time.");
  return milliseconds;
}

ErrorSink error_sink() {
  std::atomic<ErrorRecord*>& mapped = devices[thread_device].error_record;
  if (mapped.load(std::memory_order_acquire) == nullptr) {
    const std::lock_guard lock(mutex);
    if (error_record == nullptr) {
      void* memory = nullptr;
      expect_success(
          driver.cuMemHostAlloc(&memory, sizeof(ErrorRecord), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
      error_record = ::new (memory) ErrorRecord{};
    }
    CUdeviceptr address = 0;
    expect_success(driver.cuMemHostGetDevicePointer(&address, error_record, 0));
    mapped = reinterpret_cast<ErrorRecord*>(address);
  }
  return {mapped, running_operator != nullptr ? running_operator : "a compiled function"};
}

void raise_reported_error() {
  ErrorRecord* record = error_record;
  if (record == nullptr || __atomic_load_n(&record->state, __ATOMIC_ACQUIRE) != ErrorRecord::kComplete) return;
  const std::lock_guard lock(mutex);
  if (record->state != ErrorRecord::kComplete) return;  // Another thread has raised it.
  const ErrorRecord report = *record;
  __atomic_store_n(&record->state, ErrorRecord::kEmpty, __ATOMIC_RELEASE);
  throw Error(static_cast<ErrorKind>(report.kind), describe(report));
}

}  // namespace rush::cuda
