// Stands in for libcudnn. The real library checks every descriptor, and its own heuristics say which engines take a
// graph, for a GPU that is only described to it. Plans are not built, since that loads kernels. Where the chosen engine
// uses tensor cores, floats are rounded to TF32.

#include <algorithm>
#include <mutex>

#include "cudnn_operations.h"
#include "libraries.h"
#include "rush/cuda/cudnn_api.h"
#include "standin.h"

#define CHECK_CONSTANT(name, value) static_assert(static_cast<int>(name) == (value));
#define CHECK_FUNCTION(name, ...) static_assert(standin::kIsPassedAlike<__VA_ARGS__, decltype(name)>);
RUSH_CUDNN_CONSTANTS(CHECK_CONSTANT)
RUSH_CUDNN_FUNCTIONS(CHECK_FUNCTION)

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

namespace {

using namespace standin;

/// An H100, in the form in which cuDNN saves a device's properties.
constexpr char kDevice[] = R"({"deviceVer": 900, "multiProcessorCount": 132, "smCountOrigin": 0, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "oversizedSharedMemoryPerBlock": 0,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535], "maxThreadsPerSM": 2048,
  "regsPerBlock": 65536, "totalGlobalMem": 85899345920, "smClockRateKHz": 1410000, "memClockRateKHz": 1593000,
  "l2CacheSize": 41943040, "memoryBusWidth": 5120, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "cudaDeviceId": 0, "driverVer": 13000, "deviceName": "NVIDIA"})";

/// The library opens its helpers by name, so it gets a namespace of its own, in which no name means a stand-in.
void* real_function(const char* name) {
  static void* const library = [] {
    Lmid_t space = 0;
    dlinfo(loaded(dlmopen(LM_ID_NEWLM, STANDIN_IDLE_DRIVER, RTLD_NOW)), RTLD_DI_LMID, &space);
    return loaded(dlmopen(space, RUSH_NVIDIA_ROOT "/cudnn/lib/libcudnn.so.9", RTLD_NOW));
  }();
  return loaded(dlsym(library, name));
}
#define REAL(name) reinterpret_cast<decltype(&(name))>(real_function(#name))

void* described_device() {
  static void* const device = [] {
    void* made = nullptr;
    REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, sizeof(kDevice),
                                   kDevice);
    if (REAL(cudnnBackendFinalize)(made) != CUDNN_STATUS_SUCCESS) std::abort();
    return made;
  }();
  return device;
}

struct Records {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<Record>> by_descriptor;
};

std::shared_ptr<Record>& record_of(void* descriptor) {
  static Records& records = *new Records;
  const std::lock_guard lock(records.mutex);
  return records.by_descriptor[descriptor];
}

size_t element_bytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool is_pointer =
      type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_pointer || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ? 8 : 4;
}

template <class T>
void keep(Record& record, int attribute, const T* elements, size_t nbytes = sizeof(T)) {
  record.values[attribute].assign(reinterpret_cast<const char*>(elements),
                                  reinterpret_cast<const char*>(elements) + nbytes);
}

/// Notes what running a plan needs to know of its engine.
cudnnStatus_t finish_plan(Record& plan) {
  if (!plan.values.contains(CUDNN_ATTR_EXECUTION_PLAN_HANDLE))
    return refuse(CUDNN_STATUS_BAD_PARAM, "a plan needs a handle");
  void* configuration = plan.get<void*>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const auto get = REAL(cudnnBackendGetAttribute);
  int64_t count = 0;
  int64_t bytes = 0;
  cudnnStatus_t status = get(configuration, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &bytes);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  keep(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, &bytes);
  void* engine = nullptr;
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
      static_cast<void*>(&engine));
  status = get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::size(notes), &count, notes);
  REAL(cudnnBackendDestroyDescriptor)(engine);
  const bool uses_tensor_cores = std::count(notes, notes + count, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  keep(plan, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, &uses_tensor_cores);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

/// Lets a test see that an operator went this way.
int standin_cudnn_executions = 0;
/// A test sets this to make so many executions fail.
int standin_cudnn_failures = 0;

size_t cudnnGetVersion() { return REAL(cudnnGetVersion)(); }
const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }
void cudnnGetLastErrorString(char* message, size_t size) { REAL(cudnnGetLastErrorString)(message, size); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (current_device() < 0) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext{current_device()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return handle->device == current_device() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void** descriptor) {
  const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) record_of(*descriptor) = std::make_shared<Record>(Record{type});
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  record_of(descriptor).reset();
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t attribute,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  Record& record = *record_of(descriptor);
  keep(record, attribute, static_cast<const char*>(elements), count * element_bytes(type));
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) record.parts[attribute] = record_of(*static_cast<void* const*>(elements));
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;  // The described device takes its place.
  return REAL(cudnnBackendSetAttribute)(descriptor, attribute, type, count, elements);
}

cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  Record& record = *record_of(descriptor);
  if (record.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    void* device = described_device();
    REAL(cudnnBackendSetAttribute)(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                   static_cast<void*>(&device));
  }
  const cudnnStatus_t status = record.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR
                                   ? finish_plan(record)
                                   : REAL(cudnnBackendFinalize)(descriptor);
  record.is_final = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(void* descriptor, cudnnBackendAttributeName_t attribute,
                                       cudnnBackendAttributeType_t type, int64_t capacity, int64_t* count,
                                       void* elements) {
  const Record& record = *record_of(descriptor);
  if (attribute == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    if (!record.is_final || type != CUDNN_TYPE_INT64 || capacity < 1) return CUDNN_STATUS_BAD_PARAM;
    *count = 1;
    *static_cast<int64_t*>(elements) = record.get<int64_t>(attribute);
    return CUDNN_STATUS_SUCCESS;
  }
  const cudnnStatus_t status = REAL(cudnnBackendGetAttribute)(descriptor, attribute, type, capacity, count, elements);
  if (status == CUDNN_STATUS_SUCCESS && attribute == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    for (int64_t i = 0; i < std::min(*count, capacity); ++i)
      record_of(static_cast<void**>(elements)[i])->parts = record.parts;
  }
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan_descriptor, void* pack_descriptor) {
  const Record& plan = *record_of(plan_descriptor);
  const Record& pack = *record_of(pack_descriptor);
  if (!plan.is_final || !pack.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  if (standin_cudnn_failures > 0) {
    --standin_cudnn_failures;
    return CUDNN_STATUS_EXECUTION_FAILED;
  }
  if (handle->device != current_device() ||
      plan.get<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)->device != handle->device) {
    return refuse(CUDNN_STATUS_BAD_PARAM, "the handle or the plan is another device's");
  }
  void* workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const auto bytes = plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (bytes > 0 && (!is_aligned(workspace, 16) || !is_device_memory(workspace, bytes)))
    return refuse(CUDNN_STATUS_BAD_PARAM, "the workspace is too small or is misaligned");
  try {
    const Record& graph =
        plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    const std::function<void()> work =
        bind_operation(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS), pack, plan.is_set(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE));
    ++standin_cudnn_executions;
    return enqueue(handle->stream, work) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
  } catch (const std::exception& error) {
    return refuse(CUDNN_STATUS_BAD_PARAM, error.what());
  }
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-*)
