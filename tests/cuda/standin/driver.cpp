// Stands for libcuda.so.1. It refuses what NVIDIA's documentation forbids, and where that leaves a choice it makes the
// least convenient one: a stream's work does not run until the program waits for it, or for something that follows it.
#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <fstream>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "machine.h"
#include "standin.h"

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> work;
  int device;
  CUstream origin;
  std::set<CUstream> streams;
  std::set<CUstream> unjoined;
  bool is_valid = true;
};

struct CUgraphExec_st {
  std::vector<Work> work;
  int device;
};

struct CUstream_st {
  int device;
  std::deque<Work> queue;
  uint64_t finished = 0;
  CUgraph capture = nullptr;
  int polls = 0;

  uint64_t end() const { return finished + queue.size(); }
};

struct CUctx_st {
  int device;
  CUstream_st default_stream{device};
  std::vector<CUstream> streams{&default_stream};
  bool reaches_peer = false;
};

struct CUevent_st {
  int device;
  bool is_timed;
  CUstream stream = nullptr;  // Null until it is recorded.
  uint64_t position = 0;
  CUgraph capture = nullptr;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct CUfunc_st {
  const StandinModule* module;
  int device;
  unsigned allowed_shared_bytes;
};

struct CUmod_st {
  const StandinModule* kernels;
  int device;
};

namespace standin {
namespace {

constexpr size_t kLongestQueue = 1024;
constexpr int kPollsBeforeProgress = 3;
constexpr unsigned kUsualSharedBytes = 48 * 1024;

std::recursive_mutex mutex;
pid_t initialized_process = 0;
CUctx_st* contexts[kDevices] = {};
thread_local CUcontext context = nullptr;
/// Unlike a real GPU's, a failure is reported once, so that one bad kernel fails one test.
std::optional<Fault> pending_fault;
thread_local std::string last_message;

void require(bool condition, CUresult result, const char* message) {
  if (!condition) throw Fault(result, message);
}

/// The body of an entry point.
CUresult guarded(const Work& body, bool needs_context = true) {
  const std::lock_guard lock(mutex);
  try {
    require(initialized_process == getpid(), CUDA_ERROR_NOT_INITIALIZED, "this process has not initialised the driver");
    require(context != nullptr || !needs_context, CUDA_ERROR_INVALID_CONTEXT, "the thread has no context");
    body();
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    last_message = fault.what();
    return fault.result;
  }
}

CUresult without_context(const Work& body) { return guarded(body, false); }

int checked_device(CUdevice device) {
  require(device >= 0 && device < kDevices, CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal");
  return device;
}

CUstream_st& any_stream(CUstream stream) { return stream != nullptr ? *stream : context->default_stream; }

CUstream_st& own_stream(CUstream stream) {
  require(any_stream(stream).device == context->device, CUDA_ERROR_INVALID_HANDLE, "the stream is another device's");
  return any_stream(stream);
}

void drain(CUstream_st& stream, uint64_t position) {
  if (stream.finished >= position) return;
  const DeviceAccess access;
  const auto outer = std::exchange(context, contexts[stream.device]);
  while (stream.finished < position) {
    const Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    ++stream.finished;
    try {
      work();
    } catch (const Fault& fault) {
      if (!pending_fault) pending_fault = fault;
    } catch (const std::exception& error) {
      if (!pending_fault) pending_fault = Fault(CUDA_ERROR_LAUNCH_FAILED, error.what());
    }
  }
  context = outer;
}

void require_not_captured(CUgraph capture) {
  if (capture != nullptr) capture->is_valid = false;
  require(capture == nullptr, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "operation not permitted when stream is capturing");
}

void wait_for(CUstream_st& stream, uint64_t position) {
  drain(stream, position);
  if (pending_fault) throw Fault(*std::exchange(pending_fault, std::nullopt));
}

void synchronize(CUstream_st& stream) {
  require_not_captured(stream.capture);
  wait_for(stream, stream.end());
}

/// A program that polls gets there in the end.
void poll(CUstream_st& stream, uint64_t position) {
  if (stream.finished < position && ++stream.polls % kPollsBeforeProgress == 0) drain(stream, position);
  require(stream.finished >= position, CUDA_ERROR_NOT_READY, "device not ready");
}

void push(CUstream_st& stream, Work work) {
  if (stream.capture != nullptr) {
    require(stream.capture->is_valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has been invalidated");
    stream.capture->unjoined.insert(&stream);
    return stream.capture->work.push_back(std::move(work));
  }
  stream.queue.push_back(std::move(work));
  if (stream.queue.size() > kLongestQueue) drain(stream, stream.finished + kLongestQueue / 2);
}

char* address_of(CUdeviceptr pointer) { return reinterpret_cast<char*>(pointer); }

void require_on(int device, const void* address, size_t nbytes) {
  require(owner_of(address, nbytes) == device, CUDA_ERROR_INVALID_VALUE,
          "invalid argument: the bytes are not in one allocation on the device");
}

/// A device of -1 is the host. Both sides must be valid when the copy is asked for, and when it happens.
void push_copy(CUstream stream, void* target, int target_device, const void* source, int source_device, size_t nbytes) {
  const void* host = target_device < 0 ? target : source_device < 0 ? source : nullptr;
  const bool is_pageable = host != nullptr && !is_pinned(host, nbytes);
  const auto validate = [=] {
    if (target_device >= 0) require_on(target_device, target, nbytes);
    if (source_device >= 0) require_on(source_device, source, nbytes);
    require(host == nullptr || owner_of(host, 1) < 0, CUDA_ERROR_INVALID_VALUE, "a host address is on a device");
    require(host == nullptr || is_pageable || is_pinned(host, nbytes), CUDA_ERROR_INVALID_VALUE,
            "pinned memory was freed before its copy");
  };
  validate();
  const auto distance = static_cast<size_t>(std::abs(static_cast<char*>(target) - static_cast<const char*>(source)));
  require(distance >= nbytes, CUDA_ERROR_INVALID_VALUE, "the two sides of a copy overlap");
  if (is_pageable) require_not_captured(own_stream(stream).capture);
  push(own_stream(stream), [=] {
    validate();
    std::memcpy(target, source, nbytes);
  });
}

int attribute_of(int device, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9 - device;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
    // So few that kernels must loop over their grids at sizes that a test can afford.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: {
      const char* pretended = std::getenv("RUSHLIGHT_STANDIN_MULTIPROCESSORS");
      return pretended != nullptr ? std::atoi(pretended) : 2;
    }
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return kMostBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMostSharedBytes;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 40 << 20;
    default: throw Fault(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks this attribute");
  }
}

const StandinModule* load_module(const void* image) {
  const auto* header = static_cast<const StandinImage*>(image);
  require(header->magic == StandinImage::kMagic, CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid");
  require(header->architecture == 10 * attribute_of(context->device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device");
  void* library = dlopen(reinterpret_cast<const char*>(header + 1), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Fault(CUDA_ERROR_INVALID_IMAGE, dlerror());
  return static_cast<const StandinModule*>(dlsym(library, "standin_modules"));
}

}  // namespace

bool is_device_memory(const void* address, size_t nbytes) {
  const std::lock_guard lock(mutex);
  return context != nullptr && owner_of(address, nbytes) == context->device;
}

int current_device() { return context != nullptr ? context->device : -1; }

bool enqueue(CUstream stream, Work work) {
  return guarded([&] { push(own_stream(stream), std::move(work)); }) == CUDA_SUCCESS;
}

}  // namespace standin

using namespace standin;

// For tests to read.
int standin_kernel_launches = 0;
int standin_graph_launches = 0;

// cuda.h has declared these, with C linkage and under their versioned names.

CUresult cuInit(unsigned flags) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == 0) return CUDA_ERROR_NO_DEVICE;
  if (initialized_process == 0) initialized_process = getpid();
  return without_context([&] { require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0"); });
}

CUresult cuDriverGetVersion(int* version) {
  const char* pretended = std::getenv("RUSHLIGHT_STANDIN_DRIVER_VERSION");
  *version = pretended != nullptr ? std::atoi(pretended) : 13000;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*result*/, const char** text) {
  *text = last_message.c_str();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return without_context([&] { *count = kDevices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return without_context([&] { *device = checked_device(ordinal); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return without_context([&] { std::snprintf(name, length, "Stand-in %d", checked_device(device)); });
}

CUresult cuDeviceTotalMem(size_t* nbytes, CUdevice /*device*/) {
  return without_context([&] { *nbytes = kDeviceBytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return without_context([&] { *value = attribute_of(checked_device(device), attribute); });
}

CUresult cuDeviceCanAccessPeer(int* is_able, CUdevice device, CUdevice peer) {
  return without_context([&] { *is_able = checked_device(device) != checked_device(peer) ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice device) {
  return without_context([&] {
    if (contexts[checked_device(device)] == nullptr) contexts[device] = new CUctx_st{device};
    *primary = contexts[device];
  });
}

CUresult cuCtxGetCurrent(CUcontext* current) {
  *current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current) {
  return without_context([&] { context = current; });
}

CUresult cuCtxSynchronize() {
  return guarded([] {
    for (CUstream stream : context->streams) synchronize(*stream);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return guarded([&] {
    require(flags == 0 && peer != nullptr && peer != context, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    require(!std::exchange(context->reaches_peer, true), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "already enabled");
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t nbytes) {
  return guarded([&] {
    require(nbytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    *address = reinterpret_cast<CUdeviceptr>(allocate_device_memory(context->device, nbytes));
    require(*address != 0, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return guarded([&] { require(free_device_memory(address_of(address)), CUDA_ERROR_INVALID_VALUE, "a bad free"); });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return guarded([&] {
    *free = free_bytes(context->device);
    *total = kDeviceBytes;
  });
}

CUresult cuMemHostAlloc(void** address, size_t nbytes, unsigned flags) {
  return guarded([&] {
    require((flags & CU_MEMHOSTALLOC_PORTABLE) != 0, CUDA_ERROR_INVALID_VALUE, "the stand-in only has portable memory");
    *address = allocate_pinned_memory(nbytes, (flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0);
    require(*address != nullptr, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  });
}

CUresult cuMemFreeHost(void* address) {
  return guarded([&] { require(free_pinned_memory(address), CUDA_ERROR_INVALID_VALUE, "a bad free"); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned flags) {
  return guarded([&] {
    require(flags == 0 && is_pinned(host, 1, true), CUDA_ERROR_INVALID_VALUE, "the memory is not mapped");
    *address = reinterpret_cast<CUdeviceptr>(host);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t nbytes, CUstream stream) {
  return guarded([&] { push_copy(stream, address_of(target), context->device, source, -1, nbytes); });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t nbytes, CUstream stream) {
  return guarded([&] { push_copy(stream, target, -1, address_of(source), context->device, nbytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t nbytes, CUstream stream) {
  return guarded(
      [&] { push_copy(stream, address_of(target), context->device, address_of(source), context->device, nbytes); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source, CUcontext source_context,
                           size_t nbytes, CUstream stream) {
  return guarded([&] {
    push_copy(stream, address_of(target), target_context->device, address_of(source), source_context->device, nbytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t nbytes, CUstream stream) {
  return guarded([&] {
    require_on(context->device, address_of(target), nbytes);
    push(own_stream(stream), [=] {
      require_on(context->device, address_of(target), nbytes);
      std::memset(address_of(target), value, nbytes);
    });
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return guarded([&] {
    require(free_bytes(context->device) > 0, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *module = new CUmod_st{load_module(image), context->device};
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  return guarded([&] {
    const StandinModule* kernel = module->kernels;
    while (kernel->name != nullptr && symbol != std::string("lowered ") + kernel->name) ++kernel;
    require(kernel->name != nullptr, CUDA_ERROR_NOT_FOUND, "no such symbol");
    *function = new CUfunc_st{kernel, module->device, kUsualSharedBytes};
    // The real compiler is then asked for the same programs.
    if (const char* log = std::getenv("RUSHLIGHT_STANDIN_LOG")) {
      std::ofstream(log, std::ios::app) << std::string(kernel->name) + '\n' + kernel->source + '\0' << std::flush;
    }
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return guarded([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
                value + (function->module->end - function->module->shared_begin) <= kMostSharedBytes,
            CUDA_ERROR_INVALID_VALUE, "invalid argument");
    function->allowed_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  return guarded([&] {
    require(function->device == context->device, CUDA_ERROR_INVALID_HANDLE, "the kernel is another device's");
    const size_t threads = size_t{block_x} * block_y * block_z;
    require(grid_x - 1 < INT32_MAX && grid_y - 1 < UINT16_MAX && grid_z - 1 < UINT16_MAX && block_z <= 64 &&
                threads - 1 < kMostBlockThreads && shared_bytes <= function->allowed_shared_bytes,
            CUDA_ERROR_INVALID_VALUE, "invalid launch configuration");
    require(parameters == nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END,
            CUDA_ERROR_INVALID_VALUE, "the stand-in only takes arguments in one buffer");
    const size_t nbytes = *static_cast<size_t*>(extra[3]);
    require(nbytes == function->module->kernel.argument_bytes && nbytes <= kMostArgumentBytes, CUDA_ERROR_INVALID_VALUE,
            "the arguments do not have the size of the kernel's parameter");
    ++standin_kernel_launches;
    Launch launch{function->module,
                  context->device,
                  {grid_x, grid_y, grid_z},
                  {block_x, block_y, block_z},
                  shared_bytes,
                  std::string(static_cast<const char*>(extra[1]), nbytes)};
    push(own_stream(stream), [launch = std::move(launch)] { run_kernel(launch); });
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  return guarded([&] {
    require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "the stand-in only has non-blocking streams");
    *stream = context->streams.emplace_back(new CUstream_st{context->device});
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return guarded([&] { synchronize(any_stream(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
  return guarded([&] {
    require_not_captured(any_stream(stream).capture);
    poll(any_stream(stream), any_stream(stream).end());
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return guarded([&] {
    require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    CUstream_st& stream = own_stream(handle);
    if (event->stream == nullptr) return;
    if (event->capture != nullptr && stream.capture == nullptr && handle != nullptr) {
      stream.capture = event->capture;
      stream.capture->streams.insert(&stream);
    }
    require(event->capture == stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
            "a dependency would cross the boundary of a capture");
    if (stream.capture == nullptr) {
      push(stream, [other = event->stream, position = event->position] { drain(*other, position); });
    } else if (stream.capture->unjoined.erase(event->stream) > 0) {
      stream.capture->unjoined.insert(&stream);
    }
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return guarded([&] {
    require(stream != nullptr, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    require(stream->capture == nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured");
    require(mode == CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE, "the stand-in only has the relaxed mode");
    own_stream(stream).capture = new CUgraph_st{{}, context->device, stream, {stream}};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return guarded([&] {
    CUgraph capture = any_stream(stream).capture;
    *graph = nullptr;
    require(capture != nullptr && capture->origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "no capture began");
    for (CUstream member : capture->streams) member->capture = nullptr;
    capture->unjoined.erase(stream);
    require(capture->is_valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has been invalidated");
    require(capture->unjoined.empty(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work");
    *graph = capture;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return guarded([&] {
    CUgraph capture = any_stream(stream).capture;
    *status = capture == nullptr  ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                  : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return guarded([&] { *executable = new CUgraphExec_st{graph->work, graph->device}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return guarded([&] {
    require(executable->device == context->device, CUDA_ERROR_INVALID_VALUE, "the graph is another device's");
    require_not_captured(own_stream(stream).capture);
    ++standin_graph_launches;
    for (const Work& work : executable->work) push(own_stream(stream), work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return without_context([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return without_context([&] { delete executable; });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return guarded([&] { *event = new CUevent_st{context->device, (flags & CU_EVENT_DISABLE_TIMING) == 0}; });
}

CUresult cuEventDestroy(CUevent event) {
  return without_context([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return guarded([&] {
    CUstream_st& stream = any_stream(handle);
    require(event->device == stream.device, CUDA_ERROR_INVALID_HANDLE, "the event is another device's");
    event->stream = &stream;
    event->capture = stream.capture;
    if (stream.capture != nullptr) return;
    event->time = std::make_shared<std::chrono::steady_clock::time_point>();
    push(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); });
    event->position = stream.end();
  });
}

CUresult cuEventQuery(CUevent event) {
  return guarded([&] {
    require(event->capture == nullptr, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
    if (event->stream != nullptr) poll(*event->stream, event->position);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return guarded([&] {
    require(event->capture == nullptr, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
    if (event->stream != nullptr) wait_for(*event->stream, event->position);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return guarded([&] {
    for (CUevent event : {start, end}) {
      require(event->is_timed && event->time, CUDA_ERROR_INVALID_HANDLE, "the event has no time");
      require(event->stream->finished >= event->position, CUDA_ERROR_NOT_READY, "device not ready");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}
