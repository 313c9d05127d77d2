#pragma once

// What every file of the extension shares: errors, and conversions between Python objects and the core's values.

#include <nanobind/nanobind.h>
#include <structmember.h>

#include <optional>

#include "rush/core/tensor.h"

namespace nb = nanobind;

namespace rush {
class Generator;
class Node;
}  // namespace rush

namespace rush::python {

/// Turns the exception that is being handled into Python's current error.
void set_python_error();

/// Runs the body of a CPython slot or method. An exception becomes a Python error, and the result null or -1.
template <class Body>
auto guarded(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception&) {
    set_python_error();
  }
  if constexpr (std::is_pointer_v<decltype(body())>) {
    return nullptr;
  } else {
    return -1;
  }
}

/// Owns the result of a CPython call, and throws if that failed.
inline nb::object owned(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

template <class F>
PyType_Slot slot(int id, F* function) {
  return {id, reinterpret_cast<void*>(function)};
}

/// A method of any calling convention, as a PyMethodDef holds it.
template <class F>
PyCFunction as_c_function(F* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function));
}

inline bool is_text(PyObject* object) { return PyUnicode_Check(object) || PyBytes_Check(object); }

inline std::string_view utf8_of(PyObject* text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) nb::raise_python_error();
  return {bytes, static_cast<size_t>(size)};
}

/// Makes a class from its spec, and adds it to the module.
PyTypeObject* add_type(nb::module_& module, PyType_Spec& spec, PyTypeObject* base = nullptr);
/// An attribute of one of the package's Python modules, which is imported if need be.
nb::object package_attribute(const char* module, const char* name);
/// The name of the object's class, without its module.
std::string type_name(PyObject* object);

struct TensorObject {
  PyObject header;
  Tensor tensor;
  PyObject* dict;
  PyObject* weak_references;
};

extern PyTypeObject* tensor_type;

inline bool is_tensor(PyObject* object) { return PyObject_TypeCheck(object, tensor_type) != 0; }
/// `object` must be a tensor.
inline const Tensor& tensor_of(PyObject* object) { return reinterpret_cast<TensorObject*>(object)->tensor; }

// Each wrap() returns a new reference, and throws on failure.
/// The tensor's one Python object, which is made with `type` if it has none yet; None if the tensor is undefined.
PyObject* wrap(Tensor tensor, PyTypeObject* type = tensor_type);
PyObject* wrap(const Scalar& number);
PyObject* wrap(DType dtype);
PyObject* wrap(Device device);
PyObject* wrap(MemoryFormat format);
PyObject* wrap(LayoutKind layout);
PyObject* wrap_node(Node* node);
PyObject* wrap_size(IntSpan sizes);
PyObject* wrap_tuple(IntSpan values);
PyObject* wrap_tuple(TensorSpan tensors);

// Each of these gives nullopt, or null, for an object of another kind.
/// A bool, int, float or complex, or a NumPy scalar. Throws OverflowError for an int past 64 bits.
std::optional<Scalar> as_number(PyObject* object);
/// An int, or anything else with __index__, such as an integer tensor of one element.
std::optional<int64_t> as_integer(PyObject* object);
/// Also takes the classes bool, int, float and complex.
std::optional<DType> as_dtype(PyObject* object);
/// Also takes a string, or the number of a GPU.
std::optional<Device> as_device(PyObject* object);
std::optional<MemoryFormat> as_memory_format(PyObject* object);
std::optional<LayoutKind> as_layout(PyObject* object);
Generator* as_generator(PyObject* object);
const Storage* as_storage(PyObject* object);
bool is_numpy_array(PyObject* object);

/// A new tensor with the values of a number, an array, a tensor or nested sequences of those, as torch.tensor() makes.
Tensor tensor_from_data(PyObject* data, std::optional<DType> dtype = {}, Device device = kCPU);
/// A tensor over a NumPy array's memory if `must_share`; otherwise it may be a copy.
Tensor tensor_from_array(PyObject* array, bool must_share);
/// The values as nested lists.
PyObject* tensor_to_list(const Tensor& tensor);

PyObject* tensor_getitem(PyObject* self, PyObject* index);
int tensor_setitem(PyObject* self, PyObject* index, PyObject* value);

/// A static one adds a file's classes and functions to the module, once Tensor and the value classes exist.
struct Binding {
  explicit Binding(void (*bind)(nb::module_& module)) noexcept;

  void (*bind)(nb::module_& module);
  const Binding* next;
};

/// Adds methods and attributes to Tensor. Each table ends with an empty entry, and lives for ever.
void add_tensor_methods(PyMethodDef* methods);
void add_tensor_attributes(PyGetSetDef* attributes);

}  // namespace rush::python

// With these, a nanobind function takes and returns Tensor, DType and Device. An argument declared with .none() also
// takes None, as an undefined tensor.
namespace nanobind::detail {

template <>
struct type_caster<rush::Tensor> {
  NB_TYPE_CASTER(rush::Tensor, const_name("Tensor"))
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const bool is_tensor = rush::python::is_tensor(source.ptr());
    value = is_tensor ? rush::python::tensor_of(source.ptr()) : rush::Tensor();
    return is_tensor || source.is_none();
  }
  static handle from_cpp(rush::Tensor tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return rush::python::guarded([&] { return rush::python::wrap(std::move(tensor)); });
  }
};

template <class T, std::optional<T> (*read)(PyObject*)>
struct value_caster {
  NB_TYPE_CASTER(T, (const_name<std::is_same_v<T, rush::DType>>("dtype", "device")))
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const int found = rush::python::guarded([&] {
      const std::optional<T> result = read(source.ptr());
      value = result.value_or(T());
      return result ? 1 : 0;
    });
    if (found < 0) PyErr_Clear();
    return found > 0;
  }
  static handle from_cpp(T source, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return rush::python::guarded([&] { return rush::python::wrap(source); });
  }
};

template <>
struct type_caster<rush::DType> : value_caster<rush::DType, rush::python::as_dtype> {};
template <>
struct type_caster<rush::Device> : value_caster<rush::Device, rush::python::as_device> {};

}  // namespace nanobind::detail
