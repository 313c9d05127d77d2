// The back end's entry: it sends each operator to its formula, its CUDA kernel or the CPU.
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "rush/api/copies.h"
#include "rush/core/device_memory.h"
#include "rush/core/generator.h"
#include "rush/core/thread_state.h"
#include "rush/cuda/allocator.h"
#include "rush/cuda/backend.h"
#include "rush/cuda/driver.h"
#include "rush/cuda/launch.h"
#include "rush/cuda/table.h"
#include "rush/dispatch/call.h"
#include "rush/dispatch/gpu.h"
#include "rush/ops/structured.h"
#include "rush/ops/targets.h"

namespace rush::cuda {
namespace {

/// What fall_back_to_cpu() throws. Outside an operator it is an ordinary error.
struct NoKernel : Error {
  explicit NoKernel(const char* what) : Error(ErrorKind::NotImplemented, format("no CUDA kernel for {}", what)) {}
};

/// Copies of the operators that have a CUDA kernel, in which that has taken the CPU kernel's place. The shared drivers
/// run them as they would the originals.
class Counterparts {
 public:
  Counterparts() {
    for (const KernelEntry& entry : kKernelEntries) {
      const Structured* original = find_operator(entry.name, entry.overload)->structured;
      Structured& structured = entries_.emplace(original, *original).first->second;
      structured.fill = entry.fill;
      structured.function = entry.function;
      structured.widens = entry.widens;
    }
    for (const auto family : operator_families()) {
      for (const Operator* op : family) {
        const auto found = entries_.find(op->structured);
        if (found != entries_.end()) operators_.emplace(op, *op).first->second.structured = &found->second;
      }
    }
  }

  const Operator* of(const Operator& op) const {
    const auto found = operators_.find(&op);
    return found != operators_.end() ? &found->second : nullptr;
  }

 private:
  std::unordered_map<const Structured*, Structured> entries_;
  std::unordered_map<const Operator*, Operator> operators_;
};

const Counterparts& counterparts() {
  static const auto* const all = new Counterparts;
  return *all;
}

void warn_of_cpu(const Operator& op, const std::string& lack) {
  warn_once(format("{}() has {}, so it runs on the CPU. docs/compatibility.md lists such operators",
                   op.origin != nullptr ? op.origin->name : op.name, lack));
}

void run_on_cpu(const Operator& op, Device device, const Value* arguments, Results& results) {
  const SuppressLayers opaque;
  const Immediately at_once;
  EditedArguments moved(op, arguments);
  moved.convert(op.tensor_arguments, [](const Tensor& tensor) { return _to_copy(tensor, kCPU); });
  if (op.device_argument >= 0) moved.set(op.device_argument, kCPU);
  std::optional<Generator> host_generator;
  for (int position = 0; position < op.arguments.size(); ++position) {
    if (op.arguments[position].type != ArgumentType::Generator) continue;
    // A function of the device generator's state, so that seeding that one repeats the numbers.
    const Philox philox = draw_philox(arguments[position].generator());
    const uint64_t mixed = (philox.seed * 0x9e3779b97f4a7c15 + philox.first_step) * 0xbf58476d1ce4e5b9;
    moved.set(position, &host_generator.emplace(mixed >> 32));
  }
  redispatch(op, 0, moved.values(), results);
  for_each_argument(op.written_arguments, [&](int position) {
    const TensorSpan originals = arguments[position].tensors();
    for (int64_t i = 0; i < originals.size(); ++i) {
      const Tensor& written = moved.values()[position].tensors()[i];
      if (written.sizes() != originals[i].sizes()) originals[i].resize(written.layout());
      copy_(originals[i], written);
    }
  });
  for (Tensor& result : results.tensors) {
    if (result.defined()) result = _to_copy(result, device);
  }
}

void run_kernel(const Operator& op, const Operator& counterpart, Device device, const Value* arguments,
                Results& results) {
  try {
    // A kernel with a shape rule is kept from the recorder by its driver.
    const ScopedValue<Recorder*> recorder(thread_state.recorder,
                                          op.structured->fill != nullptr ? thread_state.recorder : nullptr);
    redispatch(counterpart, 0, arguments, results);
  } catch (const NoKernel& lack) {
    results.tensors.clear();
    warn_of_cpu(op, lack.what());
    run_on_cpu(op, device, arguments, results);
  }
}

void run(const Operator& op, Device device, const Value* arguments, Results& results) {
  device.index = static_cast<int8_t>(checked_device(device.index));
  const DeviceScope scope(device.index);
  const ScopedValue<const char*> name(running_operator, running_operator != nullptr ? running_operator : op.name);
  bool has_host_scalars = false;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) {
    if (tensor.device().is_cpu()) {
      has_host_scalars = true;
      return;
    }
    if (uses_other_streams()) note_use(tensor);
    // What a CPU kernel accepts would be a fatal fault here. A packed tensor can still be copied.
    if ((tensor.keys() & keys::kMisaligned) != 0 && std::string_view(op.name) != "_copy_") {
      fail("a CUDA tensor's address must be a multiple of the size of its elements. clone() it first");
    }
  });
  for_each_tensor(has_host_scalars ? op.written_arguments : 0, arguments, [&](const Tensor& tensor) {
    check(tensor.device() == device,
          "Expected all tensors to be on the same device, but found at least two devices, {} and {}", device, kCPU);
  });
  if (op.elementwise != nullptr) return elementwise_kernel(op, arguments, results);
  // This variant only calls its operator, and copies.
  if (op.kernel == copying_kernel) return copying_kernel(op, arguments, results);

  const Operator* counterpart = counterparts().of(op);
  if (counterpart == nullptr) {
    warn_of_cpu(op, "no CUDA kernel");
    return run_on_cpu(op, device, arguments, results);
  }
  if (!has_host_scalars) return run_kernel(op, *counterpart, device, arguments, results);
  const SuppressLayers opaque;
  EditedArguments moved(op, arguments);
  moved.convert(op.tensor_arguments, [&](const Tensor& tensor) {
    return tensor.device().is_cpu() ? _to_copy(tensor, device, true) : Tensor();
  });
  run_kernel(op, *counterpart, device, moved.values(), results);
}

}  // namespace

void warn_once(const std::string& message) {
  static constinit std::mutex mutex;
  static auto* const given = new std::unordered_set<std::string>;
  std::unique_lock lock(mutex);
  const bool is_new = given->insert(message).second;
  lock.unlock();
  if (is_new) warn(message);
}

void fill_later(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs) {
  const ScopedValue<const char*> name(running_operator, op.name);
  try {
    fill(arguments, outputs.data());
  } catch (const NoKernel& lack) {
    warn_of_cpu(op, lack.what());
    Results results;
    run_on_cpu(op.origin != nullptr ? *op.origin : *find_operator(op.name, op.overload), current_device(), arguments,
               results);
    for (int64_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].defined()) copy_(outputs[i], results.tensors[i]);
    }
  }
}

void note_use(const Tensor& tensor) {
  const int device = tensor.device().index;
  record_stream(device, reinterpret_cast<const void*>(tensor.storage()->address()), current_stream(device));
}

void fall_back_to_cpu(const char* what) { throw NoKernel(what); }

}  // namespace rush::cuda

extern "C" const rush::Gpu* rush_start_cuda() {
  using namespace rush;
  using namespace rush::cuda;
  require_driver();
  device_memory.allocate = [](int64_t nbytes, Device device) { return allocate_on(device.index, nbytes); };
  device_memory.deallocate = [](void* block, Device device) noexcept { deallocate_on(device.index, block); };
  device_memory.copy = [](void* target, const void* source, int64_t nbytes, Device device) {
    const DeviceScope scope(device.index);
    record_stream(device.index, source, current_stream());
    expect_success(driver.cuMemcpyDtoDAsync(device_pointer(target), device_pointer(source), nbytes, current_stream()));
  };
  device_memory.resolve = [](Device device) {
    check(device.type == DeviceType::CUDA, "Rushlight was built without a back end for device '{}'", device);
    return Device{device.type, static_cast<int8_t>(checked_device(device.index))};
  };
  gpu_executor = &kExecutor;
  static constexpr Gpu kGpu = {run, copy_between_devices, pin};
  return &kGpu;
}
