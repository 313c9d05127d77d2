#include "bindings/overrides.h"

#include "bindings/callbacks.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"

namespace rush::python {

constinit thread_local OverrideState override_state;

namespace {

/// A special method, and the value that stands for not having it.
struct Protocol {
  PyObject* name;
  PyObject* disabled;

  bool is_implemented_by(PyTypeObject* type) const {
    PyObject* found = _PyType_Lookup(type, name);
    return found != nullptr && found != disabled;
  }
};

constinit Protocol torch_function{};
constinit Protocol torch_dispatch{};
constinit PyTypeObject* overridable_type = nullptr;
constinit PyTypeObject* overridable_builtin_type = nullptr;

bool implements_torch_function(PyObject* object) {
  const bool is_plain = Py_IS_TYPE(object, tensor_type) || PyLong_CheckExact(object) || PySlice_Check(object) ||
                        object == Py_None || PyBool_Check(object) || PyUnicode_CheckExact(object);
  return !is_plain && torch_function.is_implemented_by(Py_TYPE(object));
}

struct OverridableObject {
  PyObject header;
  vectorcallfunc vectorcall;
  PyObject* function;
  PyObject* dict;
  PyObject* weak_references;
};

OverridableObject& object_of(PyObject* self) { return *reinterpret_cast<OverridableObject*>(self); }

PyObject* call_overridable(PyObject* self, PyObject* const* values, size_t flagged_count, PyObject* keywords) {
  const PythonArguments call{values, PyVectorcall_NARGS(flagged_count), keywords};
  if (is_overridden(call)) return guarded([&] { return call_override(self, call); });
  return PyObject_Vectorcall(object_of(self).function, values, flagged_count, keywords);
}

/// Its name, documentation and signature are the function's, or the stubs' where the function has none.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  const char* spelled = PyUnicode_AsUTF8(name);
  if (spelled == nullptr) return nullptr;
  const std::string_view text = spelled;
  if (text == "__wrapped__") return Py_NewRef(object_of(self).function);
  if (text == "__doc__") return describe(object_of(self).function, "docstring");
  if (text != "__module__") {
    PyObject* own = PyObject_GenericGetAttr(self, name);
    if (own != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return own;
    PyErr_Clear();
  }
  if (text == "__signature__") return describe(object_of(self).function, "signature");
  return PyObject_GetAttr(object_of(self).function, name);
}

PyObject* overridable_repr(PyObject* self) { return PyObject_Repr(object_of(self).function); }

PyObject* reduce_overridable(PyObject* self, PyObject* /*unused*/) {
  PyObject* function = object_of(self).function;
  if (!Py_IS_TYPE(function, &PyMethodDescr_Type)) return PyObject_GetAttrString(function, "__qualname__");
  return PyObject_CallMethod(function, "__reduce__", nullptr);
}

void deallocate_overridable(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  if (object_of(self).weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object_of(self).function);
  Py_CLEAR(object_of(self).dict);
  type->tp_free(self);
  Py_DECREF(type);
}

nb::object call_with(nb::handle function, nb::handle args, nb::handle kwargs) {
  return owned(PyObject_Call(function.ptr(), nb::tuple(args).ptr(), kwargs.is_none() ? nullptr : kwargs.ptr()));
}

template <class F>
Protocol bind_protocol(nb::module_& module, const char* name, const char* disabled_name, F disabled) {
  module.def(disabled_name, disabled, nb::arg("func"), nb::arg("types"), nb::arg("args") = nb::tuple(),
             nb::arg("kwargs") = nb::none());
  return {PyUnicode_InternFromString(name), nb::object(module.attr(disabled_name)).release().ptr()};
}

}  // namespace

bool has_override(PyObject* object) {
  if (!PyTuple_CheckExact(object) && !PyList_CheckExact(object)) return implements_torch_function(object);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
    if (implements_torch_function(PySequence_Fast_GET_ITEM(object, i))) return true;
  }
  return false;
}

bool has_dispatch_override(PyTypeObject* type) { return torch_dispatch.is_implemented_by(type); }

void check_no_dispatch_policy(const nb::kwargs& policies) {
  for (const auto [key, value] : policies) {
    const std::string_view name = utf8_of(key.ptr());
    check<ErrorKind::Type>(
        name == "dispatch_sizes_strides_policy" || name == "dispatch_device" || name == "dispatch_layout",
        "got an unexpected keyword argument '{}'", name);
    check<ErrorKind::NotImplemented>(!nb::bool_(value), "{} is not supported: a subclass describes itself", name);
  }
}

void unpack_arguments(const PythonArguments& call, nb::list& args, nb::dict& kwargs) {
  for (int64_t i = 0; i < call.positional_count; ++i) args.append(nb::handle(call.values[i]));
  for (int64_t i = 0; i < call.keyword_count(); ++i) {
    kwargs[nb::handle(PyTuple_GET_ITEM(call.keywords, i))] = nb::handle(call.values[call.positional_count + i]);
  }
}

PyObject* call_override(PyObject* callable, const PythonArguments& call) {
  nb::list args;
  nb::dict kwargs;
  unpack_arguments(call, args, kwargs);
  const nb::tuple passed = nb::make_tuple(nb::handle(callable), nb::tuple(args), kwargs);
  return call_back(package_attribute("overrides", "_dispatch"), passed).release().ptr();
}

PyObject* call_override(const char* method, Span<PyObject*> values) {
  const nb::object callable = nb::getattr(reinterpret_cast<PyObject*>(tensor_type), method);
  return call_override(callable.ptr(), {values.data(), values.size()});
}

PyObject* describe(PyObject* callable, const char* aspect) {
  return guarded([&] { return package_attribute("_introspection", aspect)(nb::handle(callable)).release().ptr(); });
}

PyObject* bind_to_instance(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

nb::object make_overridable(nb::handle function) {
  const bool binds = Py_TYPE(function.ptr())->tp_descr_get != nullptr;
  nb::object result = owned(PyType_GenericAlloc(binds ? overridable_type : overridable_builtin_type, 0));
  object_of(result.ptr()).vectorcall = call_overridable;
  object_of(result.ptr()).function = function.inc_ref().ptr();
  return result;
}

void bind_overrides(nb::module_& module) {
  torch_function = bind_protocol(module, "__torch_function__", "_disabled_torch_function_impl",
                                 [](nb::handle func, nb::handle /*types*/, nb::handle args, nb::handle kwargs) {
                                   const ScopedValue plain(override_state.ignores_subclasses, true);
                                   return call_with(func, args, kwargs);
                                 });
  torch_dispatch = bind_protocol(module, "__torch_dispatch__", "_disabled_torch_dispatch_impl",
                                 [](nb::handle func, nb::handle /*types*/, nb::handle args, nb::handle kwargs) {
                                   const SuppressLayers plain(keys::kPython);
                                   return call_with(func, args, kwargs);
                                 });

  module.def("_is_seen_by_python", [](const Tensor& a, const Tensor& b) { return is_seen_by_python({a, b}); });

  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(OverridableObject, vectorcall), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(OverridableObject, dict), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(OverridableObject, weak_references), READONLY},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce_overridable, METH_NOARGS}, {}};
  PyType_Slot slots[] = {slot(Py_tp_descr_get, bind_to_instance),
                         slot(Py_tp_call, PyVectorcall_Call),
                         slot(Py_tp_getattro, get_attribute),
                         slot(Py_tp_repr, overridable_repr),
                         slot(Py_tp_dealloc, deallocate_overridable),
                         {Py_tp_members, members},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec = {"rushlight._C.overridable_function", sizeof(OverridableObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_METHOD_DESCRIPTOR,
                      slots};
  overridable_type = add_type(module, spec);
  spec.name = "rushlight._C.overridable_builtin";
  spec.flags &= ~Py_TPFLAGS_METHOD_DESCRIPTOR;
  spec.slots = slots + 1;
  overridable_builtin_type = add_type(module, spec);

  module.def("_overridable", make_overridable);
  module.def(
      "_implements_torch_function", [](nb::handle object) { return implements_torch_function(object.ptr()); },
      nb::arg().none());
  module.def("_set_has_function_modes", [](bool has_modes) { override_state.has_modes = has_modes; });
  module.def("_get_override_switches",
             [] { return nb::make_tuple(override_state.ignores_subclasses, override_state.ignores_modes); });
  module.def("_set_override_switches", [](bool ignores_subclasses, bool ignores_modes) {
    override_state.ignores_subclasses = ignores_subclasses;
    override_state.ignores_modes = ignores_modes;
  });
}

}  // namespace rush::python
