#include "rush/cuda/launch.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "rush/cuda/allocator.h"
#include "rush/cuda/compiler.h"
#include "rush/cuda/driver.h"

namespace rush::cuda {
namespace {

/// More than this needs the function's permission.
constexpr int kUsualSharedBytes = 48 * 1024;

constexpr const char* kTypeNames[kDTypeCount] = {
    "bool",     "uint8_t",      "int8_t",         "int16_t",        "int32_t",        "int64_t",
    "uint16_t", "uint32_t",     "uint64_t",       "Float16",        "BFloat16",       "float",
    "double",   "Float8E4M3FN", "Float8E4M3FNUZ", "Float8E5M2",     "Float8E5M2FNUZ", "Float8E8M0FNU",
    "uint8_t",  "Complex32",    "Complex<float>", "Complex<double>"};

/// The device, the addresses of the file and the function, and then the template's arguments.
using Key = SmallVector<uint64_t, 20>;

struct KeyTraits {
  size_t operator()(const Key& key) const {
    uint64_t hash = 0;
    for (const uint64_t word : key) hash = (hash + word) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 32);
  }
  bool operator()(const Key& a, const Key& b) const { return std::ranges::equal(a, b); }
};

struct Loaded {
  CUfunction function;
  int allowed_shared_bytes = 0;
};

struct Kernels {
  std::mutex mutex;
  std::unordered_map<Key, Loaded, KeyTraits, KeyTraits> loaded;
  std::unordered_set<std::string> generated;
};

Kernels& kernels() {
  static auto* const all = new Kernels;
  return *all;
}

std::string spell(const KernelName& name) {
  std::string text = format("rush::cuda::{}", name.function);
  for (const TemplateArgument& argument : name.arguments) {
    const bool closes =
        argument.kind == TemplateArgument::Kind::Text && *reinterpret_cast<const char*>(argument.bits) == '>';
    text += &argument == name.arguments.begin() ? "<" : closes || text.back() == '<' ? "" : ", ";
    switch (argument.kind) {
      case TemplateArgument::Kind::Type: text += kTypeNames[argument.bits]; break;
      case TemplateArgument::Kind::Integer: append_text(text, static_cast<int64_t>(argument.bits)); break;
      case TemplateArgument::Kind::Bool: text += argument.bits != 0 ? "true" : "false"; break;
      case TemplateArgument::Kind::Text: text += reinterpret_cast<const char*>(argument.bits); break;
    }
  }
  return name.arguments.empty() ? text : text + '>';
}

CUfunction load(const KernelName& name) {
  const bool is_generated = kernels().generated.contains(name.file);
  const Program program{is_generated ? name.file : format("#include \"rush/cuda/device/{}\"", name.file), spell(name)};
  const int architecture = 10 * current_properties().major + current_properties().minor;
  CUfunction function = nullptr;
  const auto try_load = [&](const Binary& binary) {
    CUmodule module = nullptr;
    const CUresult result = driver.cuModuleLoadData(&module, binary.image.c_str());
    return result != CUDA_SUCCESS ? result : driver.cuModuleGetFunction(&function, module, binary.symbol.c_str());
  };
  const CUresult result = try_load(compile(program, architecture));
  if (result == CUDA_SUCCESS) return function;
  // Code needs device memory too, and the allocator's cache may hold all of that.
  const bool lacks_memory = result == CUDA_ERROR_OUT_OF_MEMORY;
  if (lacks_memory) empty_cache();
  expect_success(try_load(compile(program, architecture, !lacks_memory)));
  return function;
}

CUfunction find_function(const KernelName& name, int shared_bytes) {
  Key key = {static_cast<uint64_t>(current_device().index), reinterpret_cast<uintptr_t>(name.file),
             reinterpret_cast<uintptr_t>(name.function)};
  for (const TemplateArgument& argument : name.arguments) {
    key.push_back(argument.bits * 4 + static_cast<uint64_t>(argument.kind));
  }
  Kernels& all = kernels();
  const std::lock_guard lock(all.mutex);
  auto found = all.loaded.find(key);
  if (found == all.loaded.end()) found = all.loaded.emplace(std::move(key), Loaded{load(name)}).first;
  Loaded& kernel = found->second;
  // The usual limit counts the kernel's static shared memory too, which may be a good part of it.
  if (shared_bytes > kUsualSharedBytes / 4 && shared_bytes > kernel.allowed_shared_bytes) {
    expect_success(
        driver.cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
    kernel.allowed_shared_bytes = shared_bytes;
  }
  return kernel.function;
}

}  // namespace

const char* type_name(DType dtype) { return kTypeNames[static_cast<int>(dtype)]; }

const char* generated_file(const std::string& text) {
  const std::lock_guard lock(kernels().mutex);
  return kernels().generated.insert(text).first->c_str();
}

LaunchShape cover(int64_t count, int block) {
  constexpr int64_t kMostWaves = 32;
  const DeviceProperties& device = current_properties();
  const int64_t resident = int64_t{device.multiprocessors} * std::max(device.threads_per_multiprocessor / block, 1);
  return {std::min(divide_up(count, block), kMostWaves * resident), block};
}

void launch_with_bytes(const KernelName& name, const LaunchShape& shape, const void* arguments, size_t nbytes) {
  const auto [grid, block, shared_bytes] = shape;
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  check(grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX,
        "the tensors are too large for the CUDA kernel {}, which would need a grid of {} by {} by {} blocks",
        name.function, grid.x, grid.y, grid.z);
  // Passed with their size, the arguments cannot be read past their end, whatever the kernel declares.
  void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<void*>(arguments), CU_LAUNCH_PARAM_BUFFER_SIZE, &nbytes,
                    CU_LAUNCH_PARAM_END};
  expect_success(driver.cuLaunchKernel(find_function(name, shared_bytes), grid.x, grid.y, grid.z, block.x, block.y,
                                       block.z, shared_bytes, current_stream(), nullptr, packed));
}

MergedDims::MergedDims(IntSpan all_sizes, Span<IntSpan> all_strides) : strides(all_strides.size()) {
  for (int64_t d = all_sizes.size() - 1; d >= 0; --d) {
    if (all_sizes[d] == 1) continue;
    bool continues = !sizes.empty();
    for (int64_t i = 0; continues && i < strides.size(); ++i) {
      continues = all_strides[i][d] == strides[i].back() * sizes.back();
    }
    if (continues) {
      sizes.back() *= all_sizes[d];
      continue;
    }
    sizes.push_back(all_sizes[d]);
    for (int64_t i = 0; i < strides.size(); ++i) strides[i].push_back(all_strides[i][d]);
  }
  if (!sizes.empty()) return;
  sizes.push_back(1);
  for (Dims& operand : strides) operand.push_back(0);
}

}  // namespace rush::cuda
