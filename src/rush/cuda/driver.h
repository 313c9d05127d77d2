#pragma once

// The driver's functions, found at run time so that the back end loads on a machine without a driver.

#include <cuda.h>

#include <string>

namespace rush::cuda {

#define RUSH_DRIVER_FUNCTIONS(X) \
  X(cuCtxEnablePeerAccess)       \
  X(cuCtxGetCurrent)             \
  X(cuCtxSetCurrent)             \
  X(cuCtxSynchronize)            \
  X(cuDeviceCanAccessPeer)       \
  X(cuDeviceGet)                 \
  X(cuDeviceGetAttribute)        \
  X(cuDeviceGetCount)            \
  X(cuDeviceGetName)             \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuDeviceTotalMem)            \
  X(cuDriverGetVersion)          \
  X(cuEventCreate)               \
  X(cuEventDestroy)              \
  X(cuEventElapsedTime)          \
  X(cuEventQuery)                \
  X(cuEventRecord)               \
  X(cuEventSynchronize)          \
  X(cuFuncSetAttribute)          \
  X(cuGetErrorString)            \
  X(cuGraphDestroy)              \
  X(cuGraphExecDestroy)          \
  X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch)               \
  X(cuInit)                      \
  X(cuLaunchKernel)              \
  X(cuMemAlloc)                  \
  X(cuMemFree)                   \
  X(cuMemFreeHost)               \
  X(cuMemGetInfo)                \
  X(cuMemHostAlloc)              \
  X(cuMemHostGetDevicePointer)   \
  X(cuMemcpyDtoDAsync)           \
  X(cuMemcpyDtoHAsync)           \
  X(cuMemcpyHtoDAsync)           \
  X(cuMemcpyPeerAsync)           \
  X(cuMemsetD8Async)             \
  X(cuModuleGetFunction)         \
  X(cuModuleLoadData)            \
  X(cuStreamBeginCapture)        \
  X(cuStreamCreateWithPriority)  \
  X(cuStreamEndCapture)          \
  X(cuStreamIsCapturing)         \
  X(cuStreamQuery)               \
  X(cuStreamSynchronize)         \
  X(cuStreamWaitEvent)

/// cuda.h renames some of these, as cuMemAlloc to cuMemAlloc_v2, and the members and symbols follow it.
struct Driver {
#define RUSH_DECLARE(name) decltype(&::name) name;
  RUSH_DRIVER_FUNCTIONS(RUSH_DECLARE)
#undef RUSH_DECLARE
};

/// Null until the driver has been loaded. Whatever has a device, a stream or an event may take that as done.
extern Driver driver;

/// Loads and initialises the driver, once. Returns why no GPU can be used, or nothing if one can.
const std::string& unavailability();
/// Throws unless a GPU can be used.
void require_driver();
/// The driver does not survive fork().
bool is_in_forked_child();

[[noreturn]] void fail_for_result(CUresult result);

inline void expect_success(CUresult result) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    fail_for_result(result);
  }
}

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace rush::cuda
