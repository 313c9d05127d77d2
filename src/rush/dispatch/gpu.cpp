#include "rush/dispatch/gpu.h"

#include <dlfcn.h>
#include <unistd.h>

#include "rush/core/device_memory.h"
#include "rush/core/gpu_settings.h"

namespace rush {
namespace {

constinit std::atomic<const Gpu*> started = nullptr;

const Gpu* start() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&start), &self);
  const std::string own_path = self.dli_fname;
  const std::string path = own_path.substr(0, own_path.rfind('/') + 1) + "librush_cuda.so";
  check(access(path.c_str(), F_OK) == 0,
        "Torch not compiled with CUDA enabled: Rushlight was built without a back end for device 'cuda', because the "
        "build did not find cuda.h. Install it again with RUSHLIGHT_CUDA=1 in the environment");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "rush_start_cuda") : nullptr;
  if (entry == nullptr) fail("the CUDA back end could not be loaded: {}", std::string(dlerror()));
  return reinterpret_cast<const Gpu* (*)()>(entry)();
}

}  // namespace

constinit GpuSettings gpu_settings;
std::string (*package_folders)() = [] { return std::string(); };

constinit DeviceMemory device_memory = {
    [](Device device) {
      check(device.type == DeviceType::CUDA, "Rushlight was built without a back end for device '{}'", device);
      gpu();  // It replaces this function.
      return device_memory.resolve(device);
    },
};

const Gpu& gpu() {
  const Gpu* found = started.load(std::memory_order_acquire);
  if (found == nullptr) started.store(found = start(), std::memory_order_release);
  return *found;
}

void pin_new_tensor(const Tensor& tensor) {
  static const bool has_gpu = [] {
    try {
      gpu();
      return true;
    } catch (const Error&) {
      return false;
    }
  }();
  if (!has_gpu || tensor.is_meta()) return;
  check(tensor.device().is_cpu(), "Only dense CPU tensors can be pinned");
  if (tensor.storage()->use_count() == 1 && !tensor.storage()->is_exposed()) gpu().pin(*tensor.storage(), true);
}

Device resolve_device(Device device) {
  return device.is_cpu() || device.is_meta() ? Device{device.type} : device_memory.resolve(device);
}

}  // namespace rush
