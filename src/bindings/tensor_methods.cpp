// Tensor's methods and attributes that are not operators: its description, and conversions.
#include <functional>

#include "bindings/operators.h"
#include "bindings/overrides.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"

namespace rush::python {
namespace {

/// A method without arguments, or an attribute, whose value is `read(tensor)`.
template <auto read, class Unused>
PyObject* reader(PyObject* self, Unused* /*unused*/) {
  return guarded([&] { return wrap(std::invoke(read, tensor_of(self))); });
}

template <auto read>
PyMethodDef method(const char* name) {
  return {name, reader<read, PyObject>, METH_NOARGS};
}

template <auto read>
PyGetSetDef attribute(const char* name) {
  return {name, reader<read, void>};
}

using FastMethod = PyObject* (*)(const Tensor& self, const PythonArguments& call);

template <FastMethod body>
PyObject* call_fast_method(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] { return body(tensor_of(self), {values, count, keywords}); });
}

template <FastMethod body>
PyMethodDef fast_method(const char* name) {
  return {name, as_c_function(call_fast_method<body>), METH_FASTCALL | METH_KEYWORDS};
}

/// A method's one optional argument; null if it is absent or None.
PyObject* only_argument(const PythonArguments& call, const char* method_name, const char* keyword) {
  const bool is_known = call.keyword_count() == 0 || utf8_of(PyTuple_GET_ITEM(call.keywords, 0)) == keyword;
  const int64_t count = call.positional_count + call.keyword_count();
  check<ErrorKind::Type>(count <= 1 && is_known, "{}() takes only the argument '{}'", method_name, keyword);
  return count == 0 || call.values[0] == Py_None ? nullptr : call.values[0];
}

template <class T>
T require(const std::optional<T>& value, const char* method_name, const char* keyword, PyObject* given) {
  if (!value) fail<ErrorKind::Type>("{}(): argument '{}' cannot be {}", method_name, keyword, type_name(given));
  return *value;
}

PyObject* size(const Tensor& self, const PythonArguments& call) {
  PyObject* dim = only_argument(call, "size", "dim");
  return dim == nullptr ? wrap_size(self.sizes()) : wrap(self.size(require(as_integer(dim), "size", "dim", dim)));
}

PyObject* stride(const Tensor& self, const PythonArguments& call) {
  PyObject* dim = only_argument(call, "stride", "dim");
  return dim == nullptr ? wrap_tuple(self.strides())
                        : wrap(self.stride(require(as_integer(dim), "stride", "dim", dim)));
}

std::optional<MemoryFormat> format_argument(const PythonArguments& call, const char* method_name) {
  PyObject* format = only_argument(call, method_name, "memory_format");
  if (format == nullptr) return std::nullopt;
  return require(as_memory_format(format), method_name, "memory_format", format);
}

PyObject* is_contiguous(const Tensor& self, const PythonArguments& call) {
  const std::optional<MemoryFormat> format = format_argument(call, "is_contiguous");
  return wrap(format ? self.is_contiguous(*format) : self.is_contiguous());
}

template <DType dtype>
PyObject* cast(const Tensor& self, const PythonArguments& call) {
  return wrap(to(self, dtype, false, false, format_argument(call, traits(dtype).name)));
}

/// The arguments of Tensor.to() and Module.to(): a device, a dtype, both or a tensor, and then flags.
struct Conversion {
  explicit Conversion(const PythonArguments& call) {
    int flags_seen = 0;
    for (int64_t i = 0; i < call.positional_count; ++i) {
      PyObject* value = call.values[i];
      if (PyBool_Check(value) && i > 0 && flags_seen < 2) {
        (flags_seen++ == 0 ? non_blocking : copy) = value == Py_True;
      } else if (i == 0 && is_tensor(value)) {
        read("other", value);
      } else {
        read(i == 0 && !as_dtype(value) ? "device" : "dtype", value);
      }
    }
    for (int64_t i = 0; i < call.keyword_count(); ++i) {
      read(utf8_of(PyTuple_GET_ITEM(call.keywords, i)), call.values[call.positional_count + i]);
    }
  }

  void read(std::string_view name, PyObject* value) {
    bool is_valid = value == Py_None && (name == "dtype" || name == "device" || name == "memory_format" ||
                                         name == "copy" || name == "non_blocking");
    if (name == "dtype" && !options.dtype) {
      is_valid |= (options.dtype = as_dtype(value)).has_value();
    } else if (name == "device" && !options.device) {
      is_valid |= (options.device = as_device(value)).has_value();
    } else if (name == "memory_format") {
      is_valid |= (memory_format = as_memory_format(value)).has_value();
    } else if ((name == "other" || name == "tensor") && is_tensor(value)) {
      options = tensor_of(value).options();
      is_valid = true;
    } else if ((name == "copy" || name == "non_blocking") && PyBool_Check(value)) {
      (name == "copy" ? copy : non_blocking) = value == Py_True;
      is_valid = true;
    }
    if (is_valid) return;
    fail<ErrorKind::Type>(
        "to() received an invalid combination of arguments - got {}={}, but expected a device, a dtype, "
        "both or a tensor, and then non_blocking, copy or memory_format",
        name, type_name(value));
  }

  TensorOptions options;
  std::optional<MemoryFormat> memory_format;
  bool non_blocking = false;
  bool copy = false;
};

PyObject* convert(const Tensor& self, const PythonArguments& call) {
  const Conversion conversion(call);
  return wrap(to(self, conversion.options, conversion.non_blocking, conversion.copy, conversion.memory_format));
}

template <class T>
PyObject* wrap_optional(const std::optional<T>& value) {
  return value ? wrap(*value) : Py_NewRef(Py_None);
}

PyObject* parse_to(PyObject* /*module*/, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const Conversion conversion({values, count, keywords});
    check(!conversion.copy, ".to() does not accept copy argument");
    return Py_BuildValue("NNNN", wrap_optional(conversion.options.device), wrap_optional(conversion.options.dtype),
                         wrap(conversion.non_blocking), wrap_optional(conversion.memory_format));
  });
}

PyObject* to_cpu(const Tensor& self, const PythonArguments& call) {
  return wrap(to(self, TensorOptions(kCPU), false, false, format_argument(call, "cpu")));
}

PyObject* tolist(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] { return tensor_to_list(tensor_of(self)); });
}

PyObject* shape(PyObject* self, void* /*closure*/) {
  return guarded([&] { return wrap_size(tensor_of(self).sizes()); });
}

uint64_t data_ptr(const Tensor& tensor) {
  tensor.storage()->expose();
  const bool is_wrapper = tensor.is_python_subclass() && tensor.storage()->nbytes() == 0;
  return tensor.is_meta() || tensor.numel() == 0 || is_wrapper ? 0 : reinterpret_cast<uintptr_t>(tensor.mutable_data());
}

uint32_t version(const Tensor& tensor) {
  check(!tensor.is_inference(), "Inference tensors do not track version counter.");
  return tensor.version();
}

int64_t nbytes(const Tensor& tensor) {
  check(tensor.numel() <= INT64_MAX / tensor.itemsize(), "the bytes of a {} tensor of shape {} overflow 64 bits",
        tensor.dtype(), tensor.sizes());
  return tensor.numel() * tensor.itemsize();
}

bool is_signed(const Tensor& tensor) { return traits(tensor.dtype()).is_signed; }
bool is_view(const Tensor& tensor) { return tensor.base().defined(); }
bool is_cpu(const Tensor& tensor) { return tensor.device().is_cpu(); }
bool is_cuda(const Tensor& tensor) { return tensor.device().type == DeviceType::CUDA; }
int64_t device_index(const Tensor& tensor) { return tensor.device().index; }
LayoutKind layout_kind(const Tensor& /*tensor*/) { return LayoutKind::Strided; }

/// Assigning to `real` or `imag` writes to that part.
template <Tensor (*part)(const Tensor&)>
int assign_part(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check<ErrorKind::Type>(value != nullptr, "a part of a tensor cannot be deleted");
    const Tensor target = part(tensor_of(self));
    copy_(target, is_tensor(value) ? tensor_of(value) : tensor_from_data(value, target.dtype()));
    return 0;
  });
}

PyTypeObject* subclass_argument(nb::handle cls) {
  auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
  check<ErrorKind::Type>(PyType_Check(cls.ptr()) && PyType_IsSubtype(type, tensor_type) != 0,
                         "cls must be a subclass of Tensor");
  return type;
}

nb::object make_subclass(nb::handle cls, const Tensor& data, bool require_grad, const nb::kwargs& policies) {
  check_no_dispatch_policy(policies);
  Tensor tensor = data.alias(data.layout());
  set_requires_grad(tensor, require_grad);
  return nb::steal(wrap(std::move(tensor), subclass_argument(cls)));
}

/// Each object takes over the other's tensor.
void swap_tensors(nb::handle first, nb::handle second) {
  for (const nb::handle object : {first, second}) {
    check<ErrorKind::Type>(is_tensor(object.ptr()), "only tensors can be swapped");
    check(tensor_of(object.ptr()).impl()->use_count() == 1,
          "Cannot swap a tensor that a view, a graph or another tensor still refers to");
  }
  Tensor& a = reinterpret_cast<TensorObject*>(first.ptr())->tensor;
  Tensor& b = reinterpret_cast<TensorObject*>(second.ptr())->tensor;
  std::swap(a.impl()->host_object, b.impl()->host_object);
  std::swap(a, b);
}

void bind(nb::module_& module) {
  static PyMethodDef methods[] = {
      fast_method<size>("size"),
      fast_method<stride>("stride"),
      fast_method<is_contiguous>("is_contiguous"),
      fast_method<convert>("to"),
      fast_method<to_cpu>("cpu"),
      fast_method<cast<DType::Bool>>("bool"),
      fast_method<cast<DType::UInt8>>("byte"),
      fast_method<cast<DType::Int8>>("char"),
      fast_method<cast<DType::Int16>>("short"),
      fast_method<cast<DType::Int32>>("int"),
      fast_method<cast<DType::Int64>>("long"),
      fast_method<cast<DType::Float16>>("half"),
      fast_method<cast<DType::BFloat16>>("bfloat16"),
      fast_method<cast<DType::Float32>>("float"),
      fast_method<cast<DType::Float64>>("double"),
      fast_method<cast<DType::Complex32>>("chalf"),
      fast_method<cast<DType::Complex64>>("cfloat"),
      fast_method<cast<DType::Complex128>>("cdouble"),
      method<&Tensor::dim>("dim"),
      method<&Tensor::dim>("ndimension"),
      method<&Tensor::numel>("numel"),
      method<&Tensor::numel>("nelement"),
      method<&Tensor::itemsize>("element_size"),
      method<&Tensor::storage_offset>("storage_offset"),
      method<&Tensor::is_floating_point>("is_floating_point"),
      method<&Tensor::is_complex>("is_complex"),
      method<&Tensor::is_conj>("is_conj"),
      method<&Tensor::is_neg>("is_neg"),
      method<&Tensor::is_inference>("is_inference"),
      method<is_signed>("is_signed"),
      method<is_view>("_is_view"),
      method<device_index>("get_device"),
      method<data_ptr>("data_ptr"),
      {"tolist", tolist, METH_NOARGS},
      {},
  };
  static PyGetSetDef attributes[] = {
      {"shape", shape},
      attribute<&Tensor::dim>("ndim"),
      attribute<&Tensor::dtype>("dtype"),
      attribute<&Tensor::device>("device"),
      attribute<&Tensor::itemsize>("itemsize"),
      attribute<&Tensor::is_meta>("is_meta"),
      attribute<&Tensor::base>("_base"),
      attribute<layout_kind>("layout"),
      attribute<nbytes>("nbytes"),
      attribute<is_cpu>("is_cpu"),
      attribute<is_cuda>("is_cuda"),
      attribute<version>("_version"),
      attribute<numpy_T>("T"),
      attribute<matrix_H>("H"),
      attribute<mT>("mT"),
      attribute<mH>("mH"),
      {"real", reader<real, void>, assign_part<real>},
      {"imag", reader<imag, void>, assign_part<imag>},
      {},
  };
  static PyMethodDef nn_functions[] = {{"_parse_to", as_c_function(parse_to), METH_FASTCALL | METH_KEYWORDS}, {}};
  add_tensor_methods(methods);
  add_tensor_attributes(attributes);
  if (PyModule_AddFunctions(nb::object(module.attr("_nn")).ptr(), nn_functions) != 0) nb::raise_python_error();
  module.def("_as_subclass", [](const Tensor& tensor, nb::handle cls) {
    return nb::steal(wrap_as_subclass(tensor, subclass_argument(cls)));
  });
  module.def("_make_subclass", make_subclass, nb::arg("cls"), nb::arg("data"), nb::arg("require_grad") = false,
             nb::arg("policies"));
  module.def("_swap_tensor_impl", swap_tensors);
}

const Binding binding(bind);

}  // namespace
}  // namespace rush::python
