#pragma once

#include "bindings/arguments.h"

// __torch_function__. Each public callable asks is_overridden() first; rushlight.overrides does the rest.

namespace rush::python {

struct OverrideState {
  bool has_modes = false;
  bool ignores_subclasses = false;
  bool ignores_modes = false;
};
extern constinit thread_local OverrideState override_state;

/// True if the object, or an item of a list or tuple, has a __torch_function__ that is not disabled.
bool has_override(PyObject* object);

inline bool is_overridden(Span<PyObject*> values) {
  const OverrideState& state = override_state;
  if (state.has_modes && !state.ignores_modes) return true;
  for (PyObject* value : values) {
    if (Py_IS_TYPE(value, tensor_type) || PyLong_CheckExact(value) || PyFloat_CheckExact(value)) continue;
    if (!state.ignores_subclasses && has_override(value)) return true;
  }
  return false;
}

inline bool is_overridden(const PythonArguments& call) {
  return is_overridden(Span<PyObject*>(call.values, call.values + call.positional_count + call.keyword_count()));
}

/// Adds the arguments to a list and a dict.
void unpack_arguments(const PythonArguments& call, nb::list& args, nb::dict& kwargs);

/// Hands the call of `callable` to the modes and the overriding arguments.
PyObject* call_override(PyObject* callable, const PythonArguments& call);
/// The same for one of Tensor's methods.
PyObject* call_override(const char* method, Span<PyObject*> values);

/// The "docstring" or the "signature" of a callable. Null, with Python's error set, on failure.
PyObject* describe(PyObject* callable, const char* aspect);

/// The tp_descr_get of a callable that is a method when it is found in a class.
PyObject* bind_to_instance(PyObject* self, PyObject* instance, PyObject* type);

/// A callable that can be overridden, and otherwise calls `function`. In a class it is a method if `function` is.
nb::object make_overridable(nb::handle function);

/// True if the class has a __torch_dispatch__ that is not disabled.
bool has_dispatch_override(PyTypeObject* type);

/// A subclass's sizes, strides, device and layout are always its own. Throws if it asks to have them dispatched.
void check_no_dispatch_policy(const nb::kwargs& policies);

}  // namespace rush::python
