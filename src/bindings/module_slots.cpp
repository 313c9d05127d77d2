// Note [Module slots]
// nn.Module is a plain Python class, whose __getattr__ and __call__ define what it does. Those two cost more than a
// small operator, so a subclass that inherits them gets the equivalent C slots below. They read the module's ordinary
// dicts on every use and cache nothing. Assigning either method, on the class or on any base, makes CPython put its own
// slot back, so patches work.
#include "bindings/python.h"

namespace rush::python {
namespace {

/// Interned strings.
struct Names {
  PyObject* tables[3];
  PyObject* hooks[4];
  PyObject* compiled;
  PyObject* forward;
  PyObject* call_impl;
  PyObject* general_call;
  PyObject* general_getattr;
};

constinit Names names{};
constinit PyObject* plain_call_impl = nullptr;  // Module._call_impl as it was defined.
constinit PyObject* global_hooks = nullptr;     // A tuple of dicts.

/// Unlike PyDict_GetItem(), it spends nothing on saving the current error. Looking up a string raises none.
PyObject* find(PyObject* dict, PyObject* name) { return PyDict_GetItemWithError(dict, name); }

PyObject* get_attribute(PyObject* self, PyObject* name) {
  // The public form of this would build an AttributeError on the way to every parameter.
  PyObject* found = _PyObject_GenericGetAttrWithDict(self, name, nullptr, /*suppress=*/1);
  if (found != nullptr || PyErr_Occurred() != nullptr) return found;
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(self, nullptr));
  if (!attributes.is_valid()) return nullptr;
  for (PyObject* table_name : names.tables) {
    PyObject* table = find(attributes.ptr(), table_name);
    if (table == nullptr || !PyDict_CheckExact(table)) break;
    if (PyObject* member = find(table, name)) return Py_NewRef(member);
  }
  return PyObject_CallMethodOneArg(self, names.general_getattr, name);
}

bool is_empty_dict(PyObject* table) { return table != nullptr && PyDict_Check(table) && PyDict_GET_SIZE(table) == 0; }

bool only_calls_forward(PyObject* self, PyObject* attributes) {
  for (PyObject* name : names.hooks) {
    if (!is_empty_dict(find(attributes, name))) return false;
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(global_hooks); ++i) {
    if (!is_empty_dict(PyTuple_GET_ITEM(global_hooks, i))) return false;
  }
  return find(attributes, names.compiled) == nullptr && find(attributes, names.call_impl) == nullptr &&
         _PyType_Lookup(Py_TYPE(self), names.call_impl) == plain_call_impl;
}

PyObject* call_method(PyObject* self, PyObject* name, PyObject* args, PyObject* kwargs) {
  const nb::object method = nb::steal(PyObject_GetAttr(self, name));
  return method.is_valid() ? PyObject_Call(method.ptr(), args, kwargs) : nullptr;
}

PyObject* call(PyObject* self, PyObject* args, PyObject* kwargs) {
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(self, nullptr));
  if (!attributes.is_valid()) return nullptr;
  if (!only_calls_forward(self, attributes.ptr())) return call_method(self, names.general_call, args, kwargs);

  // An ordinary method with few arguments needs no bound object.
  constexpr Py_ssize_t kCapacity = 8;
  const Py_ssize_t count = PyTuple_GET_SIZE(args) + 1;
  const nb::object forward = nb::borrow(_PyType_Lookup(Py_TYPE(self), names.forward));
  if (count > kCapacity || !forward.is_valid() || !PyFunction_Check(forward.ptr()) ||
      find(attributes.ptr(), names.forward) != nullptr) {
    return call_method(self, names.forward, args, kwargs);
  }
  PyObject* stack[kCapacity] = {self};
  for (Py_ssize_t i = 1; i < count; ++i) stack[i] = PyTuple_GET_ITEM(args, i - 1);
  return PyObject_VectorcallDict(forward.ptr(), stack, count, kwargs);
}

PyTypeObject* python_class(const nb::type_object& object) {
  auto* type = reinterpret_cast<PyTypeObject*>(object.ptr());
  check<ErrorKind::Type>(global_hooks != nullptr && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) != 0,
                         "expected a subclass of nn.Module");
  return type;
}

const Binding module_slots([](nb::module_& module) {
  const auto interned = [](const char* text) { return owned(PyUnicode_InternFromString(text)).release().ptr(); };
  names = {
      .tables = {interned("_parameters"), interned("_buffers"), interned("_modules")},
      .hooks = {interned("_forward_hooks"), interned("_forward_pre_hooks"), interned("_backward_hooks"),
                interned("_backward_pre_hooks")},
      .compiled = interned("_compiled_call_impl"),
      .forward = interned("forward"),
      .call_impl = interned("_call_impl"),
      .general_call = interned("_wrapped_call_impl"),
      .general_getattr = interned("__getattr__"),
  };
  module.def("_prepare_module_slots", [](nb::object call_impl, nb::tuple hooks) {
    plain_call_impl = call_impl.release().ptr();
    global_hooks = hooks.release().ptr();
  });
  module.def("_use_module_getattr_slot",
             [](const nb::type_object& type) { python_class(type)->tp_getattro = get_attribute; });
  module.def("_use_module_call_slot", [](const nb::type_object& type) { python_class(type)->tp_call = call; });
});

}  // namespace
}  // namespace rush::python
