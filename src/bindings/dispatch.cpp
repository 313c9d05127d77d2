// The calls that go from the dispatcher back to Python: __torch_dispatch__, torch.func and kernels.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/callbacks.h"
#include "bindings/operators.h"
#include "bindings/overrides.h"
#include "rush/api/copies.h"
#include "rush/autograd/variable.h"
#include "rush/core/generator.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"

namespace rush::python {
namespace {

/// The operators that Python calls on the dispatcher's behalf are below __torch_function__.
struct IgnoreOverrides : ScopedValue<OverrideState> {
  IgnoreOverrides() : ScopedValue(override_state, {override_state.has_modes, true, true}) {}
};

nb::object tensor_object(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_wrapped_number()) return nb::steal(wrap(tensor));
  return nb::steal(wrap(Scalar::load(tensor.data(), tensor.dtype())));
}

template <class T>
nb::object list_object(const Value& value) {
  nb::list items;
  for (const T& item : value.list<T>()) items.append(nb::steal(wrap(item)));
  return items;
}

bool is_default(const Argument& argument, nb::handle object) {
  if (!argument.has_default || is_tensor(object.ptr())) return false;
  const nb::object expected = wrap_argument(argument.default_value, argument.type);
  return object.type().is(expected.type()) && object.equal(expected);
}

Tensor result_tensor(const Operator& op, nb::handle object, bool may_be_none) {
  if (is_tensor(object.ptr())) return tensor_of(object.ptr());
  check(may_be_none && object.is_none(), "{}() is to return a Tensor, but Python gave {}", op.name,
        type_name(object.ptr()));
  return {};
}

void from_python(const Operator& op, nb::handle object, Results& results) {
  if (op.returns_written || op.return_type == ReturnType::None) return;
  if (op.return_type == ReturnType::Tensor) return results.add(result_tensor(op, object, false));
  if (op.return_type == ReturnType::DType) return results.add(nb::cast<DType>(object));
  if (op.return_type == ReturnType::Number) {
    const std::optional<Scalar> number = as_number(object.ptr());
    if (!number) fail("{}() is to return a number, but Python gave {}", op.name, type_name(object.ptr()));
    return results.add(*number);
  }
  const bool is_tuple = op.return_type == ReturnType::Tuple;
  for (const nb::handle item : object) results.add(result_tensor(op, item, is_tuple));
  check(!is_tuple || results.tensors.size() == op.return_count, "{}() is to return {} tensors, but Python gave {}",
        op.name, op.return_count, results.tensors.size());
}

void python_layer(const Operator& op, KeySet /*remaining*/, const Value* arguments, Results& results) {
  nb::list args;
  nb::dict kwargs;
  int64_t needed = 0;  // Trailing arguments that have their default value are left out.
  for (int64_t position = 0; position < op.arguments.size(); ++position) {
    const Argument& argument = op.arguments[position];
    // A wrapped number goes as a number only where the operator would take it back as one.
    const bool stays_tensor = position == 0 && arguments[0].is_tensor() && !argument.takes_number;
    const nb::object object =
        stays_tensor ? nb::steal(wrap(arguments[0].tensor())) : wrap_argument(arguments[position], argument.type);
    if (!argument.is_keyword_only) args.append(object);
    if (is_default(argument, object)) continue;
    if (argument.is_keyword_only) {
      kwargs[argument.name] = object;
    } else {
      needed = position + 1;
    }
  }
  const SuppressLayers below(op.is_composite() ? 0 : keys::kAboveKernels);
  const IgnoreOverrides plain;
  const nb::object result =
      call_back(package_attribute("_ops", "_dispatch_builtin"),
                nb::make_tuple(op.name, op.overload, nb::tuple(owned(PyList_GetSlice(args.ptr(), 0, needed))), kwargs));
  from_python(op, result, results);
  // A wrapper has no storage to carry its version to an alias, which is how autograd saves an output.
  if (std::string_view(op.name) == "detach" && arguments[0].tensor().is_python_subclass()) {
    results.tensors[0].impl()->own_version = arguments[0].tensor().impl()->own_version;
  }
}

nb::list argument_list(const Operator& op, const Value* arguments) {
  nb::list args;
  for (int64_t i = 0; i < op.arguments.size(); ++i) args.append(wrap_argument(arguments[i], op.arguments[i].type));
  return args;
}

void run_python_kernel(const Operator& op, const Value* arguments, Results& results) {
  const std::string_view path = op.python_kernel;
  const size_t dot = path.rfind('.');
  const nb::list args = argument_list(op, arguments);
  const IgnoreOverrides plain;
  from_python(op, package_attribute(std::string(path.substr(0, dot)).c_str(), op.python_kernel + dot + 1)(*args),
              results);
}

/// The class of vmap's tensors, once `torch.func` is loaded.
constinit PyObject* batched_class = nullptr;

bool is_random(const Operator& op) {
  for (const Argument& argument : op.arguments) {
    if (argument.type == ArgumentType::Generator) return true;
  }
  const std::string_view name = op.name;
  return name.starts_with("rand") || name.ends_with("dropout");
}

/// Hands vmap the calls that concern it. It comes before autograd, which therefore sees only whole batches.
void batching_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  bool is_batched = false;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) {
    is_batched |= tensor.is_python_subclass() &&
                  nb::handle(static_cast<PyObject*>(tensor.impl()->host_object)).type().is(batched_class);
  });
  const bool draws = is_random(op);
  if (!is_batched && !draws) return redispatch(op, remaining, arguments, results);
  const nb::list args = argument_list(op, arguments);
  const IgnoreOverrides plain;
  from_python(op, nb::handle(batched_class).attr("_dispatch")(op.name, op.overload, args, draws), results);
}

/// func.jvp finds its tangents in the autograd graph, and no_grad must not stop them.
void tangent_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  const ThreadState& state = thread_state;
  bool is_missed = false;
  if (!state.grad_enabled && !state.inference_mode && (op.layers & ~state.suppressed & keys::kAutograd) != 0) {
    for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& tensor) { is_missed |= tensor.requires_grad(); });
  }
  if (!is_missed) return redispatch(op, remaining, arguments, results);
  const nb::list args = argument_list(op, arguments);
  const IgnoreOverrides plain;
  from_python(op, package_attribute("func._tangents", "run_unrecorded")(op.name, op.overload, args), results);
}

/// An object of vmap's class that looks like one sample of `batch`.
nb::object describe_sample(const Tensor& batch) {
  Layout layout{batch.sizes().drop_first(1), batch.strides().drop_first(1), batch.storage_offset()};
  Tensor sample =
      Tensor::allocate({0}, batch.dtype(), batch.device()).alias(std::move(layout), batch.dtype(), batch.lazy_bits());
  sample.impl()->set_key(keys::kAutograd, batch.requires_grad());  // Composites choose their parts by it.
  return nb::steal(wrap(std::move(sample), reinterpret_cast<PyTypeObject*>(batched_class)));
}

nb::object make_wrapper_subclass(nb::handle cls, nb::handle size, nb::handle strides, nb::handle storage_offset,
                                 nb::handle memory_format, nb::handle dtype, nb::handle /*layout*/, nb::handle device,
                                 bool /*pin_memory*/, bool requires_grad, const nb::kwargs& policies) {
  check_no_dispatch_policy(policies);
  auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
  check<ErrorKind::Type>(
      PyType_Check(cls.ptr()) && PyType_IsSubtype(type, tensor_type) != 0 && has_dispatch_override(type),
      "{} must be a subclass of Tensor that defines __torch_dispatch__", nb::repr(cls).c_str());
  const auto read_ints = [](nb::handle items) {
    Dims ints;
    for (const nb::handle item : items) ints.push_back(nb::cast<int64_t>(item));
    return ints;
  };
  Layout layout =
      Layout::packed(read_ints(size), as_memory_format(memory_format.ptr()).value_or(MemoryFormat::Contiguous));
  if (!strides.is_none()) layout.strides = read_ints(strides);
  if (!storage_offset.is_none()) layout.offset = nb::cast<int64_t>(storage_offset);
  const DType element = dtype.is_none() ? default_dtype() : nb::cast<DType>(dtype);
  const Device place = device.is_none() ? kCPU : nb::cast<Device>(device);
  Tensor tensor = Tensor::allocate({0}, element, place).alias(std::move(layout));
  tensor.separate_version(0);
  set_requires_grad(tensor, requires_grad);
  return nb::steal(wrap(std::move(tensor), type));
}

void set_key(KeySet& keys, KeySet key, bool on) { keys = on ? keys | key : keys & ~key; }

void bind(nb::module_& module) {
  python_kernel_runner = run_python_kernel;
  static const RegisterLayer layer(keys::kPython, python_layer);
  static const RegisterLayer batching(keys::kBatching, batching_layer);
  static const RegisterLayer tangents(keys::kTangents, tangent_layer);

  module.def("_set_has_dispatch_modes", [](bool has_modes) { set_key(thread_state.forced, keys::kPython, has_modes); });
  module.def("_set_has_kernel_overrides", [](bool has_any) {
    globally_forced_keys = (globally_forced_keys & ~keys::kPython) | (has_any ? keys::kPython : 0);
  });
  module.def("_set_batched_class", [](nb::handle cls) { batched_class = cls.inc_ref().ptr(); });
  module.def("_set_is_batching", [](bool is_on) { set_key(thread_state.forced, keys::kBatching, is_on); });
  module.def("_set_has_tangents", [](bool is_on) { set_key(thread_state.forced, keys::kTangents, is_on); });
  module.def("_describe_sample", describe_sample);
  module.def("_suppressed_layers", [] { return thread_state.suppressed; });
  module.def("_set_suppressed_layers", [](KeySet layers) { thread_state.suppressed = layers; });
  module.attr("_PYTHON_LAYER") = keys::kPython;
  module.attr("_FORWARD_LAYER") = keys::kForward;
  module.attr("_LAYERS_ABOVE_KERNELS") = keys::kAboveKernels;
  module.def("_has_torch_dispatch", [](const Tensor& tensor) { return tensor.is_python_subclass(); });
  module.def("_make_wrapper_subclass", make_wrapper_subclass, nb::arg("cls"), nb::arg("size"),
             nb::arg("strides") = nb::none(), nb::arg("storage_offset") = nb::none(),
             nb::arg("memory_format") = nb::none(), nb::arg("dtype") = nb::none(), nb::arg("layout") = nb::none(),
             nb::arg("device") = nb::none(), nb::arg("pin_memory") = false, nb::arg("requires_grad") = false,
             nb::arg("policies"));
}

const Binding binding(bind);

}  // namespace

nb::object wrap_argument(const Value& value, ArgumentType type) {
  if (value.is_none()) return nb::none();
  if (value.is_number()) return nb::steal(wrap(value.number()));
  switch (type) {
    case ArgumentType::Tensor: return tensor_object(value.tensor());
    case ArgumentType::Float: return nb::float_(value.get<double>());
    case ArgumentType::Bool: return nb::bool_(value.get<bool>());
    case ArgumentType::String: return nb::cast(value.get<std::string_view>());
    case ArgumentType::DType: return nb::steal(wrap(value.get<DType>()));
    case ArgumentType::Device: return nb::steal(wrap(value.get<Device>()));
    case ArgumentType::Layout: return nb::steal(wrap(value.get<LayoutKind>()));
    case ArgumentType::MemoryFormat: return nb::steal(wrap(value.get<MemoryFormat>()));
    case ArgumentType::Generator: return nb::cast(value.generator(), nb::rv_policy::reference);
    case ArgumentType::Storage:
      return nb::cast(Tensor::from_storage(value.storage(), Layout::packed({0}), DType::UInt8))
          .attr("untyped_storage")();
    case ArgumentType::TensorList:
    case ArgumentType::OptionalTensorList: return list_object<Tensor>(value);
    case ArgumentType::ScalarList: return list_object<Scalar>(value);
    case ArgumentType::IntList: return list_object<int64_t>(value);
    case ArgumentType::FloatList: return list_object<double>(value);
    case ArgumentType::BoolList: return list_object<bool>(value);
    default: return nb::int_(value.get<int64_t>());
  }
}

}  // namespace rush::python
