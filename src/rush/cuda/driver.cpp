// Finds NVIDIA's libraries, and starts the driver.
#include "rush/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "rush/cuda/libraries.h"
#include "rush/dispatch/gpu.h"

namespace rush::cuda {
namespace {

constexpr int kOldestDriver = 13000;  // CUDA 13.0, which came with driver 580.

constinit bool is_forked = false;

void add_folders(std::vector<std::string>& paths, const char* folders, const std::string& ending) {
  for (std::string_view rest = folders != nullptr ? folders : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    if (!folder.empty()) paths.push_back(std::string(folder) + ending);
    rest.remove_prefix(folder.size() + (folder.size() < rest.size() ? 1 : 0));
  }
}

/// `complaint` gets the loader's reason for the first file that exists and does not load.
void* open_library(const std::string& name, std::string* complaint = nullptr) {
  // Asking takes the host's lock. The driver is opened first, so that never happens under a lock of ours.
  static const std::string& packages = *new std::string(package_folders());
  std::vector<std::string> paths;
  add_folders(paths, std::getenv("RUSHLIGHT_CUDA_LIBRARIES"), "/" + name);
  add_folders(paths, packages.c_str(), "/nvidia/cu13/lib/" + name);
  add_folders(paths, packages.c_str(), "/nvidia/cudnn/lib/" + name);
  paths.push_back(name);
  add_folders(paths, std::getenv("CUDA_HOME"), "/lib64/" + name);
  paths.push_back("/usr/local/cuda/lib64/" + name);
  for (const std::string& path : paths) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    const std::string reason = dlerror();
    if (complaint != nullptr && complaint->empty() && access(path.c_str(), F_OK) == 0) *complaint = " (" + reason + ")";
  }
  return nullptr;
}

/// NVRTC and cuDNN open other libraries by name alone. Outside the loader's path, that only finds one that is loaded.
void open_companions(std::string_view name, void* library) {
  if (name.starts_with("libcudnn.")) {
    open_library("libcublasLt.so.13");
    if (void* nvrtc = open_library("libnvrtc.so.13")) open_companions("libnvrtc.so.13", nvrtc);
  } else if (name.starts_with("libnvrtc.")) {
    const auto version = reinterpret_cast<int (*)(int*, int*)>(dlsym(library, "nvrtcVersion"));
    int major = 0;
    int minor = 0;
    if (version != nullptr && version(&major, &minor) == 0)
      open_library(format("libnvrtc-builtins.so.{}.{}", major, minor));
  }
}

const char* describe(CUresult result) {
  const char* text = nullptr;
  return driver.cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

std::string start_driver() {
  void* library = open_library("libcuda.so.1");
  if (library == nullptr) return "Found no NVIDIA driver on your system: libcuda.so.1 could not be loaded";
  const char* missing = nullptr;
#define RUSH_SPELL(name) #name
#define RUSH_BIND(name)                                                                \
  driver.name = reinterpret_cast<decltype(&::name)>(dlsym(library, RUSH_SPELL(name))); \
  if (driver.name == nullptr) missing = RUSH_SPELL(name);
  RUSH_DRIVER_FUNCTIONS(RUSH_BIND)
#undef RUSH_BIND
#undef RUSH_SPELL
  int version = 0;
  if (driver.cuDriverGetVersion != nullptr && driver.cuDriverGetVersion(&version) == CUDA_SUCCESS &&
      version < kOldestDriver) {
    return format("The NVIDIA driver on your system is too old: it has CUDA {}.{}, and Rushlight needs 13.0",
                  version / 1000, version % 1000 / 10);
  }
  if (missing != nullptr) return format("The NVIDIA driver on your system has no {}", missing);
  int count = 0;
  CUresult result = driver.cuInit(0);
  if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&count);
  if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && count == 0)) return "No CUDA GPUs are available";
  if (result != CUDA_SUCCESS) return format("The NVIDIA driver could not be started: {}", describe(result));
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  return {};
}

}  // namespace

constinit Driver driver = {};

const std::string& unavailability() {
  static const auto* const reason = new std::string(start_driver());
  return *reason;
}

void require_driver() {
  check(unavailability().empty(), "{}", unavailability());
  check(!is_forked,
        "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must use the 'spawn' "
        "start method");
}

bool is_in_forked_child() { return is_forked; }

void fail_for_result(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail<ErrorKind::OutOfMemory>("CUDA error: out of memory");
  fail("CUDA error: {}", describe(result));
}

Library::Library(const char* name) : name_(name) {
  std::string complaint;
  handle_ = open_library(name, &complaint);
  check(handle_ != nullptr,
        "{} could not be loaded{}. Install Rushlight's `cuda` extra, or name the library's folder in "
        "RUSHLIGHT_CUDA_LIBRARIES",
        name, complaint);
  open_companions(name, handle_);
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  check(address != nullptr, "{} has no {}, so it must be too old", name_, symbol);
  return address;
}

}  // namespace rush::cuda
