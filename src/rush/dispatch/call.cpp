#include "rush/dispatch/call.h"

#include <bit>

#include "rush/core/thread_state.h"
#include "rush/dispatch/gpu.h"

namespace rush {

constinit const Tensor Value::kNoTensor;
constinit std::atomic<KeySet> globally_forced_keys = 0;
constinit Kernel python_kernel_runner = [](const Operator& op, const Value* /*arguments*/, Results& /*results*/) {
  fail<ErrorKind::NotImplemented>("{}() is only available from Python", op.name);
};

void python_kernel(const Operator& op, const Value* arguments, Results& results) {
  const SuppressLayers opaque;
  python_kernel_runner(op, arguments, results);
}

namespace {

/// The device that a factory was told to use; else the one that the tensors are on, bar CPU tensors with no dimensions.
Device device_of_call(const Operator& op, const Value* arguments) {
  if (op.device_argument >= 0 && !arguments[op.device_argument].is_none()) {
    const Device named = resolve_device(arguments[op.device_argument].get<Device>());
    for_each_tensor(op.versioned_arguments, arguments, [&](const Tensor& out) {
      check(out.device() == named, "Expected out tensor to have device {}, but got {} instead", named, out.device());
    });
    return named;
  }
  std::optional<Device> device;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) {
    if (tensor.dim() == 0 && tensor.device().is_cpu()) return;
    check(!device || device == tensor.device(),
          "Expected all tensors to be on the same device, but found at least two devices, {} and {}",
          device.value_or(kCPU), tensor.device());
    device = tensor.device();
  });
  return device.value_or(kCPU);
}

void call_backend(const Operator& op, KeySet /*remaining*/, const Value* arguments, Results& results) {
  const Device device = device_of_call(op, arguments);
  if (device.type == DeviceType::CUDA) return gpu().run(op, device, arguments, results);
  check(device.is_cpu() || device.is_meta(), "Rushlight was built without a back end for device '{}'", device);
  const Kernel kernel = device.is_cpu() ? op.kernel : op.meta_kernel;
  if (kernel == nullptr) {
    fail<ErrorKind::NotImplemented>("{}() cannot be called on meta tensors: its result depends on their values",
                                    op.name);
  }
  kernel(op, arguments, results);
}

constinit Layer layers[8 * sizeof(KeySet)] = {call_backend, call_backend};

KeySet keys_of_call(const Operator& op, const Value* arguments) {
  KeySet found = op.required_layers | thread_state.forced | globally_forced_keys.load(std::memory_order_relaxed);
  for_each_argument(op.tensor_arguments, [&](int position) {
    const Value& value = arguments[position];
    if (value.is_tensor()) [[likely]] {
      found |= value.tensor().keys();
      return;
    }
    for (const Tensor& tensor : value.tensors()) found |= tensor.defined() ? tensor.keys() : 0;
  });
  if (op.device_argument >= 0) {
    const Value& device = arguments[op.device_argument];
    if (!device.is_none() && !device.get<Device>().is_cpu()) found |= keys::kBackends;
  }
  return found;
}

}  // namespace

RegisterLayer::RegisterLayer(KeySet keys, Layer layer) noexcept {
  for_each_argument(keys, [&](int bit) { layers[bit] = layer; });
}

void redispatch(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  if (remaining == 0) return op.kernel(op, arguments, results);
  const int bit = std::bit_width(remaining) - 1;
  layers[bit](op, static_cast<KeySet>(remaining ^ (1U << bit)), arguments, results);
}

void call(const Operator& op, const Value* arguments, Results& results) {
  const ThreadState& state = thread_state;
  KeySet active = 0;
  if (!op.is_composite()) {
    active = keys_of_call(op, arguments) & op.layers;
  } else if (op.required_layers != 0 && !state.grad_enabled) {
    const KeySet found = keys_of_call(op, arguments);
    active = (found & keys::kForward) != 0 ? 0 : found & keys::kPython;
  } else if (state.inference_mode) {
    active = state.forced;  // As in PyTorch: autograd needs none of the parts, so modes see the composite whole.
  }
  active |= (state.forced | globally_forced_keys.load(std::memory_order_relaxed)) & keys::kOuterLayers;
  if (active != 0) active &= ~state.idle_keys();
  redispatch(op, active, arguments, results);
}

bool is_seen_by_python(std::initializer_list<Value> tensors) {
  KeySet found = thread_state.forced;
  for (const Value& value : tensors) found |= value.is_tensor() ? value.tensor().keys() : 0;
  return (found & keys::kPython & ~thread_state.suppressed) != 0;
}

Tensor call_for_tensor(const Operator& op, std::initializer_list<Value> arguments) {
  return std::move(call_for_results(op, arguments).tensors[0]);
}

Results call_for_results(const Operator& op, std::initializer_list<Value> arguments) {
  for_each_argument(op.tensor_arguments, [&](int position) {
    if (arguments.begin()[position].is_none() && !op.arguments[position].is_optional) [[unlikely]] {
      fail("{}(): argument '{}' is an undefined tensor", op.name, op.arguments[position].name);
    }
  });
  Results results;
  call(op, arguments.begin(), results);
  return results;
}

EditedArguments::EditedArguments(const Operator& op, const Value* arguments) : count_(op.arguments.size()) {
  for (int64_t i = 0; i < count_; ++i) values_[i] = arguments[i];
}

void EditedArguments::replace(int position, int64_t index, Tensor tensor) {
  replacements_.resize(count_);
  TensorList& tensors = replacements_[position];
  if (tensors.empty()) tensors.append(values_[position].tensors());
  tensors[index] = std::move(tensor);
  values_[position] = values_[position].is_list() ? Value(TensorSpan(tensors)) : Value(tensors[0]);
}

const Operator* find_operator(std::string_view name, std::string_view overload) {
  for (const auto family : operator_families()) {
    for (const Operator* op : family) {
      if (op->name == name && op->overload == overload) return op;
    }
  }
  return nullptr;
}

}  // namespace rush
