// The class Tensor: the life of its objects, and the protocols that are not arithmetic.
#include <vector>

#include "bindings/hooks.h"
#include "bindings/operators.h"
#include "bindings/overrides.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"

namespace rush::python {

constinit PyTypeObject* tensor_type = nullptr;

namespace {

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

// Freed objects of the class itself, for the next results. The GIL guards them.
constinit PyObject* spare_objects[64] = {};
constinit int spare_count = 0;

PyObject* allocate_object(PyTypeObject* type) {
  if (type != tensor_type || spare_count == 0) return owned(type->tp_alloc(type, 0)).release().ptr();
  PyObject* self = PyObject_Init(spare_objects[--spare_count], type);
  PyObject_GC_Track(self);
  return self;
}

void deallocate_tensor(PyObject* self) {
  TensorObject& object = object_of(self);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  object.tensor.impl()->host_object = nullptr;
  if (object.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object.dict);
  object.tensor.~Tensor();
  if (type == tensor_type && spare_count < std::ssize(spare_objects)) {
    spare_objects[spare_count++] = self;
  } else {
    type->tp_free(self);
  }
  Py_DECREF(type);
}

/// The Python object that an owner keeps alive all by itself. See Note [Host objects].
PyObject* solely_held(const Counted* part) {
  return part != nullptr && part->use_count() == 2 ? static_cast<PyObject*>(part->host_object) : nullptr;
}

int traverse_tensor(PyObject* self, visitproc visit, void* arg) {
  const Tensor& tensor = tensor_of(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object_of(self).dict);
  if (!tensor.defined()) return 0;
  Py_VISIT(solely_held(tensor.base().impl()));
  const Variable* variable = find_variable(tensor);
  if (variable == nullptr) return 0;
  const Node* node = variable->history.node.get();
  Py_VISIT(solely_held(variable->grad.impl()));
  Py_VISIT(solely_held(node));
  const bool owns_node = node != nullptr && node->use_count() == 1 && node->host_object == nullptr;
  int result = owns_node ? visit_hooks(*node, visit, arg) : 0;
  if (variable->hooks) {
    result |= visit_hooks(variable->hooks->on_gradient, visit, arg);
    result |= visit_hooks(variable->hooks->after_accumulation, visit, arg);
  }
  return result;
}

int clear_tensor(PyObject* self) {
  Py_CLEAR(object_of(self).dict);
  return 0;
}

/// Tensor(2, 3), Tensor([1.0, 2.0]) and the like.
PyObject* new_tensor(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return guarded([&] {
    nb::object made = owned(PyObject_Call(package_attribute("_legacy_types", "new_tensor").ptr(), args, kwargs));
    check<ErrorKind::Type>(is_tensor(made.ptr()), "Tensor() was overridden to give something that is not a tensor");
    return type == tensor_type ? made.release().ptr() : wrap_as_subclass(tensor_of(made.ptr()), type);
  });
}

Py_hash_t hash_tensor(PyObject* self) { return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self)); }

Py_ssize_t tensor_length(PyObject* self) {
  return guarded([&]() -> Py_ssize_t {
    if (is_overridden(Span{self})) {
      const nb::object result = nb::steal(call_override("__len__", {self}));
      const std::optional<int64_t> length = as_integer(result.ptr());
      if (!length) fail<ErrorKind::Type>("__len__() should return an integer, not {}", type_name(result.ptr()));
      check<ErrorKind::Value>(*length >= 0, "__len__() should return >= 0, not {}", *length);
      return *length;
    }
    check<ErrorKind::Type>(tensor_of(self).dim() > 0, "len() of a 0-d tensor");
    return tensor_of(self).size(0);
  });
}

Scalar only_value(PyObject* self) {
  const Tensor& tensor = tensor_of(self);
  check<ErrorKind::Value>(tensor.numel() == 1,
                          "only one element tensors can be converted to Python scalars, and this one has shape {}",
                          tensor.sizes());
  return item(tensor);
}

int tensor_truth(PyObject* self) {
  return guarded([&] {
    if (is_overridden(Span{self})) return PyObject_IsTrue(nb::steal(call_override("__bool__", {self})).ptr());
    return is_nonzero(tensor_of(self)) ? 1 : 0;
  });
}

PyObject* tensor_to_float(PyObject* self) {
  return guarded([&] {
    return is_overridden(Span{self}) ? call_override("__float__", {self})
                                     : PyFloat_FromDouble(only_value(self).to_double());
  });
}

PyObject* tensor_to_int(PyObject* self) {
  return guarded([&] {
    if (is_overridden(Span{self})) return call_override("__int__", {self});
    const Scalar value = only_value(self);
    return value.is_integer() ? wrap(value) : PyLong_FromDouble(value.to_double());
  });
}

PyObject* tensor_to_index(PyObject* self) {
  if (is_overridden(Span{self})) return guarded([&] { return call_override("__index__", {self}); });
  if (tensor_of(self).numel() == 1 && is_integer_or_bool(tensor_of(self).dtype())) return tensor_to_int(self);
  PyErr_SetString(PyExc_TypeError, "only integer tensors of a single element can be converted to an index");
  return nullptr;
}

void add_to_class(const char* name, nb::handle member) {
  nb::setattr(reinterpret_cast<PyObject*>(tensor_type), name, member);
}

/// An override sees an attribute as the __get__ or __set__ of its descriptor.
PyObject* override_attribute(const PyGetSetDef& attribute, const char* access, Span<PyObject*> values) {
  return guarded([&] {
    const nb::object accessor = nb::getattr(reinterpret_cast<PyObject*>(tensor_type), attribute.name).attr(access);
    return call_override(accessor.ptr(), {values.data(), values.size()});
  });
}

PyObject* get_attribute(PyObject* self, void* definition) {
  const auto& attribute = *static_cast<PyGetSetDef*>(definition);
  return is_overridden(Span{self}) ? override_attribute(attribute, "__get__", {self})
                                   : attribute.get(self, attribute.closure);
}

int set_attribute(PyObject* self, PyObject* value, void* definition) {
  const auto& attribute = *static_cast<PyGetSetDef*>(definition);
  if (value == nullptr || !is_overridden(Span{self})) return attribute.set(self, value, attribute.closure);
  return nb::steal(override_attribute(attribute, "__set__", {self, value})).is_valid() ? 0 : -1;
}

PyObject* get_item(PyObject* self, PyObject* index) {
  if (!is_overridden(Span{self, index})) return tensor_getitem(self, index);
  return guarded([&] { return call_override("__getitem__", {self, index}); });
}

int set_item(PyObject* self, PyObject* index, PyObject* value) {
  if (value == nullptr || !is_overridden(Span{self, index, value})) return tensor_setitem(self, index, value);
  return guarded([&] { return nb::steal(call_override("__setitem__", {self, index, value})).is_valid() ? 0 : -1; });
}

}  // namespace

PyObject* wrap(Tensor tensor, PyTypeObject* type) {
  if (!tensor.defined()) Py_RETURN_NONE;
  TensorImpl& impl = *tensor.impl();
  if (impl.host_object != nullptr) return Py_NewRef(static_cast<PyObject*>(impl.host_object));
  PyObject* self = allocate_object(type);
  ::new (&object_of(self).tensor) Tensor(std::move(tensor));
  impl.host_object = self;
  if (type != tensor_type && has_dispatch_override(type)) impl.set_key(keys::kPython, true);
  return impl.use_count() > 1 ? Py_NewRef(self) : self;
}

PyObject* wrap_as_subclass(const Tensor& tensor, PyTypeObject* type) {
  const SuppressLayers plain(keys::kPython);
  return wrap(alias(tensor), type);
}

void add_tensor_methods(PyMethodDef* methods) {
  for (; methods->ml_name != nullptr; ++methods) {
    add_to_class(methods->ml_name, make_overridable(owned(PyDescr_NewMethod(tensor_type, methods))));
  }
}

void add_tensor_attributes(PyGetSetDef* attributes) {
  for (; attributes->name != nullptr; ++attributes) {
    auto* checked = new PyGetSetDef{attributes->name, get_attribute,
                                    attributes->set != nullptr ? set_attribute : nullptr, attributes->doc, attributes};
    add_to_class(attributes->name, owned(PyDescr_NewGetSet(tensor_type, checked)));
  }
}

void bind_tensor_type(nb::module_& module) {
  static PyMemberDef members[] = {{"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, dict), READONLY},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY},
                                  {}};
  static PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {}};
  std::vector<PyType_Slot> slots = {slot(Py_tp_new, new_tensor),
                                    slot(Py_tp_dealloc, deallocate_tensor),
                                    slot(Py_tp_traverse, traverse_tensor),
                                    slot(Py_tp_clear, clear_tensor),
                                    slot(Py_tp_hash, hash_tensor),
                                    slot(Py_mp_length, tensor_length),
                                    slot(Py_mp_subscript, get_item),
                                    slot(Py_mp_ass_subscript, set_item),
                                    slot(Py_nb_bool, tensor_truth),
                                    slot(Py_nb_float, tensor_to_float),
                                    slot(Py_nb_int, tensor_to_int),
                                    slot(Py_nb_index, tensor_to_index),
                                    {Py_tp_members, members},
                                    {Py_tp_getset, attributes}};
  slots.insert(slots.end(), arithmetic_slots().begin(), arithmetic_slots().end());
  slots.push_back({});
  PyType_Spec spec = {"rushlight.Tensor", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  tensor_type = add_type(module, spec);
}

}  // namespace rush::python
