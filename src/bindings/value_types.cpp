// dtype, layout, memory_format, device and Size, and the conversions of plain values.
#include <cstring>
#include <vector>

#include "bindings/operators.h"
#include "bindings/overrides.h"
#include "bindings/python.h"
#include "rush/core/thread_state.h"

namespace rush::python {
namespace {

/// A member of dtype, layout or memory_format. There is one object for each value.
struct ConstantObject {
  PyObject header;
  int value;
  const char* name;
};

struct DeviceObject {
  PyObject header;
  Device device;
};

struct Enumeration {
  PyTypeObject* type;
  PyObject* members[kDTypeCount];

  template <class T>
  std::optional<T> read(PyObject* object) const {
    if (!Py_IS_TYPE(object, type)) return std::nullopt;
    return static_cast<T>(reinterpret_cast<ConstantObject*>(object)->value);
  }
};

constinit Enumeration dtypes{};
constinit Enumeration layouts{};
constinit Enumeration memory_formats{};
constinit PyTypeObject* device_type = nullptr;
constinit PyTypeObject* size_type = nullptr;

const char* name_of(PyObject* constant) { return reinterpret_cast<ConstantObject*>(constant)->name; }
DType dtype_of(PyObject* constant) { return static_cast<DType>(reinterpret_cast<ConstantObject*>(constant)->value); }
Device device_of(PyObject* object) { return reinterpret_cast<DeviceObject*>(object)->device; }

PyObject* constant_repr(PyObject* self) { return PyUnicode_FromFormat("torch.%s", name_of(self)); }

// Pickle stores an object whose __reduce__ gives a string as the global of that name.
PyObject* reduce_to_name(PyObject* self, PyObject* /*unused*/) { return PyUnicode_FromString(name_of(self)); }

PyObject* reduce_layout(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    return nb::make_tuple(package_attribute("serialization", "_get_layout"), nb::make_tuple(nb::repr(self)))
        .release()
        .ptr();
  });
}

template <auto property>
PyObject* dtype_property(PyObject* self, void* /*closure*/) {
  return wrap(property(dtype_of(self)));
}

constexpr bool is_signed(DType dtype) { return traits(dtype).is_signed; }

PyObject* to_complex(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    check(is_floating_or_complex(dtype_of(self)), "{} has no complex counterpart", name_of(self));
    return wrap(complex_dtype(dtype_of(self)));
  });
}

PyMethodDef dtype_methods[] = {
    {"__reduce__", reduce_to_name, METH_NOARGS},
    {"to_real", [](PyObject* self, PyObject*) { return wrap(real_dtype(dtype_of(self))); }, METH_NOARGS},
    {"to_complex", to_complex, METH_NOARGS},
    {}};
PyGetSetDef dtype_attributes[] = {{"is_floating_point", dtype_property<is_floating>},
                                  {"is_complex", dtype_property<is_complex>},
                                  {"is_signed", dtype_property<is_signed>},
                                  {"itemsize", dtype_property<itemsize>},
                                  {}};
PyMethodDef layout_methods[] = {{"__reduce__", reduce_layout, METH_NOARGS}, {}};
PyMethodDef memory_format_methods[] = {{"__reduce__", reduce_to_name, METH_NOARGS}, {}};
PyGetSetDef no_attributes[] = {{}};

Enumeration bind_enumeration(nb::module_& module, const char* class_name, Span<const char*> names, PyMethodDef* methods,
                             PyGetSetDef* attributes) {
  PyType_Slot slots[] = {slot(Py_tp_repr, constant_repr), {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {}};
  PyType_Spec spec = {class_name, sizeof(ConstantObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  Enumeration enumeration{add_type(module, spec)};
  for (int value = 0; value < names.size(); ++value) {
    nb::object member = owned(PyType_GenericAlloc(enumeration.type, 0));
    reinterpret_cast<ConstantObject*>(member.ptr())->value = value;
    reinterpret_cast<ConstantObject*>(member.ptr())->name = names[value];
    module.attr("_constants")[names[value]] = member;
    enumeration.members[value] = member.release().ptr();
  }
  return enumeration;
}

PyObject* new_device(PyTypeObject* /*type*/, PyObject* args, PyObject* kwargs) {
  PyObject* first = nullptr;
  PyObject* index = Py_None;
  PyObject* by_name = nullptr;
  const char* names[] = {"type", "index", "device", nullptr};
  if (PyArg_ParseTupleAndKeywords(args, kwargs, "|OO$O:device", const_cast<char**>(names), &first, &index, &by_name) ==
      0) {
    return nullptr;
  }
  return guarded([&] {
    PyObject* source = first != nullptr ? first : by_name != nullptr ? by_name : Py_None;
    const std::optional<Device> device = as_device(source);
    if (!device) fail<ErrorKind::Type>("device() takes a string, an int or a device, not {}", type_name(source));
    if (index == Py_None) return wrap(*device);
    check(device->index < 0, "type (string) must not include an index because index was passed explicitly: {}",
          *device);
    const std::optional<int64_t> number = as_integer(index);
    if (!number) fail<ErrorKind::Type>("device(): argument 'index' must be int, not {}", type_name(index));
    return wrap(Device::with_index(device->type, *number));
  });
}

PyObject* device_repr(PyObject* self) {
  const auto [type, index] = device_of(self);
  if (index < 0) return PyUnicode_FromFormat("device(type='%s')", device_type_name(type));
  return PyUnicode_FromFormat("device(type='%s', index=%d)", device_type_name(type), index);
}

PyObject* device_str(PyObject* self) { return PyUnicode_FromString(format("{}", device_of(self)).c_str()); }

Py_hash_t device_hash(PyObject* self) {
  return static_cast<int>(device_of(self).type) * 256 + device_of(self).index + 1;
}

PyObject* compare_devices(PyObject* self, PyObject* other, int operation) {
  if (!Py_IS_TYPE(other, device_type) || (operation != Py_EQ && operation != Py_NE)) Py_RETURN_NOTIMPLEMENTED;
  return wrap((device_of(self) == device_of(other)) == (operation == Py_EQ));
}

PyObject* reduce_device(PyObject* self, PyObject* /*unused*/) {
  const auto [type, index] = device_of(self);
  return Py_BuildValue(index < 0 ? "O(s)" : "O(si)", device_type, device_type_name(type), index);
}

thread_local std::vector<Device> outer_default_devices;

PyObject* enter_device(PyObject* self, PyObject* /*unused*/) {
  outer_default_devices.push_back(std::exchange(thread_state.default_device, device_of(self)));
  return Py_NewRef(self);
}

PyObject* exit_device(PyObject* /*self*/, PyObject* /*args*/) {
  if (outer_default_devices.empty()) Py_RETURN_NONE;
  thread_state.default_device = outer_default_devices.back();
  outer_default_devices.pop_back();
  Py_RETURN_NONE;
}

void bind_device(nb::module_& module) {
  static PyMethodDef methods[] = {{"__reduce__", reduce_device, METH_NOARGS},
                                  {"__enter__", enter_device, METH_NOARGS},
                                  {"__exit__", exit_device, METH_VARARGS},
                                  {}};
  static PyGetSetDef attributes[] = {
      {"type", [](PyObject* self, void*) { return PyUnicode_FromString(device_type_name(device_of(self).type)); }},
      {"index", [](PyObject* self,
                   void*) { return device_of(self).index < 0 ? Py_NewRef(Py_None) : wrap(device_of(self).index); }},
      {}};
  PyType_Slot slots[] = {slot(Py_tp_new, new_device),
                         slot(Py_tp_repr, device_repr),
                         slot(Py_tp_str, device_str),
                         slot(Py_tp_hash, device_hash),
                         slot(Py_tp_richcompare, compare_devices),
                         {Py_tp_methods, methods},
                         {Py_tp_getset, attributes},
                         {}};
  PyType_Spec spec = {"rushlight.device", sizeof(DeviceObject), 0, Py_TPFLAGS_DEFAULT, slots};
  device_type = add_type(module, spec);
}

Dims sizes_in(PyObject* sequence) {
  Dims sizes;
  for (const nb::handle item : nb::handle(sequence)) {
    const std::optional<int64_t> size = as_integer(item.ptr());
    if (!size) {
      fail<ErrorKind::Type>("torch.Size() takes an iterable of 'int' (item {} is '{}')", sizes.size(),
                            type_name(item.ptr()));
    }
    sizes.push_back(*size);
  }
  return sizes;
}

/// While jit.trace runs, a size may be an object that stands for an int and records what is done with it.
bool is_traced_size(nb::handle item) { return !is_tensor(item.ptr()) && has_override(item.ptr()); }

PyObject* size_of_items(PyObject* sequence) {
  const nb::tuple items(owned(PySequence_Tuple(sequence)));
  bool is_traced = false;
  for (const nb::handle item : items) is_traced = is_traced || is_traced_size(item);
  if (!is_traced) return wrap_size(sizes_in(items.ptr()));
  return PyTuple_Type.tp_new(size_type, nb::make_tuple(items).ptr(), nullptr);
}

PyObject* new_size(PyTypeObject* /*type*/, PyObject* args, PyObject* /*kwargs*/) {
  PyObject* items = nullptr;
  if (PyArg_ParseTuple(args, "|O:Size", &items) == 0) return nullptr;
  return guarded([&] { return items != nullptr ? size_of_items(items) : wrap_size(Dims()); });
}

/// Makes a Size of what one of tuple's own operations returned, if that is a tuple.
PyObject* as_size_again(PyObject* result) {
  if (result == nullptr || !PyTuple_CheckExact(result)) return result;
  return guarded([&] { return size_of_items(nb::steal(result).ptr()); });
}

PyObject* size_repr(PyObject* self) {
  return guarded([&] { return PyUnicode_FromFormat("torch.Size(%R)", owned(PySequence_List(self)).ptr()); });
}

PyObject* size_subscript(PyObject* self, PyObject* index) {
  return as_size_again(PyTuple_Type.tp_as_mapping->mp_subscript(self, index));
}

PyObject* add_sizes(PyObject* left, PyObject* right) {
  if (!PyTuple_Check(left) || !PyTuple_Check(right)) Py_RETURN_NOTIMPLEMENTED;
  PyObject* joined = PyTuple_Type.tp_as_sequence->sq_concat(left, right);
  for (Py_ssize_t i = 0; joined != nullptr && i < PyTuple_GET_SIZE(joined); ++i) {
    if (PyIndex_Check(PyTuple_GET_ITEM(joined, i)) == 0) return joined;
  }
  return as_size_again(joined);
}

PyObject* repeat_size(PyObject* self, Py_ssize_t count) {
  return as_size_again(PyTuple_Type.tp_as_sequence->sq_repeat(self, count));
}

PyObject* size_numel(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    nb::object product = nb::int_(1);
    for (const nb::handle size : nb::handle(self)) product = product * size;
    return product.release().ptr();
  });
}

PyObject* reduce_size(PyObject* self, PyObject* /*unused*/) {
  return Py_BuildValue("O(N)", size_type, PySequence_Tuple(self));
}

void bind_size(nb::module_& module) {
  static PyMethodDef methods[] = {{"numel", size_numel, METH_NOARGS}, {"__reduce__", reduce_size, METH_NOARGS}, {}};
  PyType_Slot slots[] = {slot(Py_tp_new, new_size),
                         slot(Py_tp_repr, size_repr),
                         slot(Py_mp_subscript, size_subscript),
                         slot(Py_nb_add, add_sizes),
                         slot(Py_sq_repeat, repeat_size),
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec = {"rushlight.Size", 0, 0, Py_TPFLAGS_DEFAULT, slots};
  size_type = add_type(module, spec, &PyTuple_Type);
}

PyObject* fill_tuple(PyObject* empty, IntSpan values) {
  nb::object tuple = owned(empty);
  for (int64_t i = 0; i < values.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, wrap(values[i]));
  return tuple.release().ptr();
}

/// NumPy's classes are recognised by name, so that it need not be imported.
bool descends_from(PyObject* object, const char* class_name) {
  PyObject* classes = Py_TYPE(object)->tp_mro;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(classes); ++i) {
    if (std::strcmp(reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(classes, i))->tp_name, class_name) == 0)
      return true;
  }
  return false;
}

Scalar integer_of(PyObject* object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  const uint64_t large = PyLong_AsUnsignedLongLong(object);
  if (PyErr_Occurred() != nullptr) nb::raise_python_error();
  return large;
}

}  // namespace

PyObject* wrap(const Scalar& number) {
  switch (number.kind()) {
    case Scalar::Kind::Bool: return Py_NewRef(number.to_bool() ? Py_True : Py_False);
    case Scalar::Kind::Int: return PyLong_FromLongLong(number.to_int());
    case Scalar::Kind::UInt: return PyLong_FromUnsignedLongLong(number.integer_bits());
    case Scalar::Kind::Double: return PyFloat_FromDouble(number.real());
    default: return PyComplex_FromDoubles(number.real(), number.imag());
  }
}

PyObject* wrap(DType dtype) { return Py_NewRef(dtypes.members[static_cast<int>(dtype)]); }
PyObject* wrap(LayoutKind layout) { return Py_NewRef(layouts.members[static_cast<int>(layout)]); }
PyObject* wrap(MemoryFormat format) { return Py_NewRef(memory_formats.members[static_cast<int>(format)]); }

PyObject* wrap(Device device) {
  PyObject* object = owned(PyType_GenericAlloc(device_type, 0)).release().ptr();
  reinterpret_cast<DeviceObject*>(object)->device = device;
  return object;
}

PyObject* wrap_size(IntSpan sizes) {
  PyObject* size = fill_tuple(size_type->tp_alloc(size_type, sizes.size()), sizes);
#if PY_VERSION_HEX >= 0x030e0000
  reinterpret_cast<PyTupleObject*>(size)->ob_hash = -1;  // The zero from tp_alloc would pass for a cached hash.
#endif
  return size;
}

PyObject* wrap_tuple(IntSpan values) { return fill_tuple(PyTuple_New(values.size()), values); }

PyObject* wrap_tuple(TensorSpan tensors) {
  nb::object tuple = owned(PyTuple_New(tensors.size()));
  for (int64_t i = 0; i < tensors.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, wrap(tensors[i]));
  return tuple.release().ptr();
}

std::optional<Scalar> as_number(PyObject* object) {
  if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
  if (PyLong_Check(object)) return PyBool_Check(object) ? Scalar(object == Py_True) : integer_of(object);
  if (Py_TYPE(object)->tp_as_number == nullptr || is_tensor(object)) return std::nullopt;
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyComplex_Check(object)) return Scalar::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  if (!descends_from(object, "numpy.generic")) return std::nullopt;
  const nb::object item = nb::handle(object).attr("item")();
  return Py_IS_TYPE(item.ptr(), Py_TYPE(object)) ? std::nullopt : as_number(item.ptr());
}

std::optional<int64_t> as_integer(PyObject* object) {
  if (PyLong_Check(object)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0)
      fail<ErrorKind::Value>("Overflow when unpacking long long: {}", nb::str(nb::handle(object)).c_str());
    return value;
  }
  if (PyIndex_Check(object) == 0) return std::nullopt;
  if (is_tensor(object) && (tensor_of(object).numel() != 1 || !is_integer_or_bool(tensor_of(object).dtype()))) {
    return std::nullopt;
  }
  PyObject* index = PyNumber_Index(object);
  if (index == nullptr && PyErr_ExceptionMatches(PyExc_TypeError) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  return as_integer(owned(index).ptr());
}

std::optional<DType> as_dtype(PyObject* object) {
  const auto* type = reinterpret_cast<PyTypeObject*>(object);
  if (type == &PyFloat_Type) return DType::Float64;
  if (type == &PyLong_Type) return DType::Int64;
  if (type == &PyBool_Type) return DType::Bool;
  if (type == &PyComplex_Type) return DType::Complex128;
  return dtypes.read<DType>(object);
}

std::optional<Device> as_device(PyObject* object) {
  if (Py_IS_TYPE(object, device_type)) return device_of(object);
  if (PyUnicode_Check(object)) return Device::parse(utf8_of(object));
  if (PyLong_CheckExact(object)) return Device::with_index(DeviceType::CUDA, as_integer(object).value_or(0));
  return std::nullopt;
}

std::optional<MemoryFormat> as_memory_format(PyObject* object) { return memory_formats.read<MemoryFormat>(object); }
std::optional<LayoutKind> as_layout(PyObject* object) { return layouts.read<LayoutKind>(object); }
bool is_numpy_array(PyObject* object) { return descends_from(object, "numpy.ndarray"); }

void bind_value_types(nb::module_& module) {
  module.attr("_constants") = nb::dict();
  const char* dtype_names[kDTypeCount];
  for (int i = 0; i < kDTypeCount; ++i) dtype_names[i] = kDTypeTraits[i].name;
  dtypes = bind_enumeration(module, "rushlight.dtype", dtype_names, dtype_methods, dtype_attributes);
  layouts =
      bind_enumeration(module, "rushlight.layout",
                       {"strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"},
                       layout_methods, no_attributes);
  memory_formats = bind_enumeration(module, "rushlight.memory_format",
                                    {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"},
                                    memory_format_methods, no_attributes);
  bind_device(module);
  bind_size(module);
}

}  // namespace rush::python
