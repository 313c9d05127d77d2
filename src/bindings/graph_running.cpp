// A graph's values in Python, its functions and modules, the passes, and saved models.
#include "bindings/callbacks.h"
#include "bindings/graphs.h"
#include "rush/graph/builtins.h"
#include "rush/graph/checksum.h"
#include "rush/graph/model_file.h"
#include "rush/graph/passes.h"

namespace rush::python {
namespace {

using ir::Datum;
using ir::Function;
using ir::Object;
using Tag = Datum::Tag;

class PythonObject final : public ir::HostObject {
 public:
  explicit PythonObject(nb::handle object) : object(nb::borrow(object)) {}

  std::string describe() const override {
    const nb::object name = nb::getattr(object, "__name__", nb::none());
    return PyUnicode_Check(name.ptr()) ? std::string(utf8_of(name.ptr())) : type_name(object.ptr());
  }
  Datum call(Span<Datum> arguments) const override {
    return to_datum(call_back(object, from_datum(Datum::tuple(arguments))));
  }
  Generator* generator() const override { return as_generator(object.ptr()); }

  const nb::object object;
};

/// nanobind keeps one Python object for each address, which owns what a shared_ptr does.
template <class T>
std::shared_ptr<T> share(Ref<T> counted) {
  T* address = counted.get();
  return std::shared_ptr<T>(address, [owner = std::move(counted)](T* /*address*/) {});
}

Datum sequence_to_datum(nb::handle object) {
  const ir::Nesting nesting;
  ir::Data items;
  for (const nb::handle item : nb::tuple(owned(PySequence_Tuple(object.ptr())))) items.push_back(to_datum(item));
  if (PyList_Check(object.ptr())) return Datum::list(items);
  if (PyTuple_CheckExact(object.ptr())) return Datum::tuple(items);
  const nb::object type =
      package_attribute("_ir.runtime", "named_tuple_type")(object, wrap_type(type_of(Datum::tuple(items))));
  return Datum::tuple(items, nb::cast<ir::Type>(type));
}

Datum dict_to_datum(nb::handle object) {
  const ir::Nesting nesting;
  auto dict = make_ref<ir::Dict>();
  for (const nb::handle entry : owned(PyMapping_Items(object.ptr()))) dict->set(to_datum(entry[0]), to_datum(entry[1]));
  return dict;
}

nb::object sequence_from_datum(const Datum& datum) {
  const ir::Nesting nesting;
  nb::list items;
  for (const Datum& item : ir::Data(datum.items())) items.append(from_datum(item));
  if (datum.tag() == Tag::List) return items;
  const ir::Type& type = datum.sequence().type;
  if (type.name().empty()) return nb::tuple(items);
  nb::list fields;
  for (const std::string& field : type.fields()) fields.append(field);
  return package_attribute("_ir.runtime", "make_named_tuple")(type.name(), nb::tuple(fields), nb::tuple(items));
}

nb::object dict_from_datum(const ir::Dict& source) {
  const ir::Nesting nesting;
  const ir::Data entries = source.entries();
  nb::dict dict;
  for (int64_t i = 0; i < entries.size(); i += 2) dict[from_datum(entries[i])] = from_datum(entries[i + 1]);
  return dict;
}

/// Raises the error as one of a graph's, which is also of the class that eager mode would raise.
[[noreturn]] void raise_from_graph(const Error& error) {
  nb::object cause;
  if (const auto* named = dynamic_cast<const ir::ScriptError*>(&error)) {
    cause = nb::cast(named->class_name());
  } else {
    set_python_error();
    cause = nb::borrow(nb::python_error().type());
  }
  const std::string_view text = error.what();
  const nb::object message = owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  const nb::object exception = package_attribute("_ir.runtime", "make_error")(cause, message);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  nb::raise_python_error();
}

std::vector<Function::Argument> named_data(nb::handle mapping) {
  std::vector<Function::Argument> arguments;
  if (mapping.is_none()) return arguments;
  for (const nb::handle name : mapping)
    arguments.push_back({std::string(utf8_of(name.ptr())), to_datum(mapping[name])});
  return arguments;
}

/// Function's tp_call, which is quicker than a bound method with *args and **kwargs.
PyObject* call_function(PyObject* self, PyObject* args, PyObject* kwargs) {
  return guarded([&] {
    try {
      ir::Data arguments;
      for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); ++i) arguments.push_back(to_datum(PyTuple_GET_ITEM(args, i)));
      const Function& function = nb::cast<const Function&>(nb::handle(self));
      return from_datum(function.call(std::move(arguments), named_data(kwargs != nullptr ? kwargs : Py_None)))
          .release()
          .ptr();
    } catch (const Error& error) {
      raise_from_graph(error);
    }
  });
}

void bind_function(nb::module_& module) {
  static PyType_Slot slots[] = {slot(Py_tp_call, call_function), {}};
  nb::class_<Function>(module, "Function", nb::is_weak_referenceable(), nb::type_slots(slots))
      .def(nb::new_([](const std::string& name, ir::Graph& graph, nb::handle defaults) {
             return share(make_ref<Function>(name, graph.shared_from_this(), named_data(defaults)));
           }),
           nb::arg("name"), nb::arg("graph"), nb::arg("defaults").none() = nb::none())
      .def_prop_ro("name", &Function::name)
      .def_prop_ro("graph", &Function::graph)
      .def_prop_ro("defaults", [](const Function& self) {
        nb::dict defaults;
        for (const auto& [name, value] : self.defaults()) defaults[nb::cast(name)] = from_datum(value);
        return defaults;
      });
}

Datum slot_value(std::string_view name, nb::handle object, const ir::Type& type) {
  const Datum value = type.kind() == ir::TypeKind::HostObject
                          ? Datum(Ref<ir::HostObject>(make_ref<PythonObject>(object)))
                          : to_datum(object);
  std::optional<Datum> converted = conform(value, type);
  if (!converted) {
    fail("Could not cast attribute '{}' to type {}: the value is of type {}", name, type.annotation(),
         value.tag() == Tag::HostObject ? type_name(object.ptr()) : type_of(value).annotation());
  }
  return std::move(*converted);
}

void define_slot(Object& self, const std::string& name, nb::handle value, const ir::Type* given,
                 std::string_view role) {
  const ir::Type type = given != nullptr ? *given : type_of(to_datum(value));
  self.define({name, slot_value(name, value, type), type, Object::parse_role(role)});
}

void set_slot(Object& self, std::string_view name, nb::handle object) {
  Datum value = slot_value(name, object, ir::Type(self.at(name).type));
  std::swap(self.at(name).value, value);
}

nb::list slots_of(const Object& self) {
  nb::list rows;
  for (const Object::Slot& slot : std::vector(self.slots().begin(), self.slots().end())) {
    rows.append(nb::make_tuple(slot.name, wrap_type(slot.type), Object::kRoleNames[static_cast<int>(slot.role)]));
  }
  return rows;
}

nb::dict methods_of(const Object& self) {
  nb::dict methods;
  for (const Object::Slot& method : std::vector(self.methods().begin(), self.methods().end())) {
    methods[nb::cast(method.name)] = from_datum(method.value);
  }
  return methods;
}

void bind_object(nb::module_& module) {
  nb::class_<Object>(module, "Object", nb::is_weak_referenceable())
      .def(nb::new_([](const std::string& name) { return share(make_ref<Object>(ir::Type::object(name))); }))
      .def_prop_ro("type", [](const Object& self) { return wrap_type(self.type()); })
      .def("define", define_slot, nb::arg("name"), nb::arg("value").none(), nb::arg("type").none() = nb::none(),
           nb::arg("role") = "attribute")
      .def("slots", slots_of)
      .def("has", [](Object& self, std::string_view name) { return self.find(name) != nullptr; })
      .def("get", [](Object& self, std::string_view name) { return from_datum(self.at(name).value); })
      .def("set", set_slot, nb::arg("name"), nb::arg("value").none())
      .def("add_method",
           [](Object& self, const std::string& name, Function& function) { self.add_method(name, Ref(&function)); })
      .def("methods", methods_of);
}

nb::object type_of_object(nb::handle object) {
  const Datum value = to_datum(object);
  for_each_part(value, [](const Datum& part) {
    if (part.tag() != Tag::HostObject && part.tag() != Tag::Type) return;
    fail<ErrorKind::Type>("a graph has no type for a {}", type_name(from_datum(part).ptr()));
  });
  return wrap_type(type_of(value));
}

void bind_passes(nb::module_& module) {
  module.def("eliminate_dead_code", ir::eliminate_dead_code);
  module.def("eliminate_common_subexpressions", ir::eliminate_common_subexpressions);
  module.def("fold_constants", ir::fold_constants);
  module.def("pool_constants", ir::pool_constants);
  module.def("fold_batch_norms", ir::fold_batch_norms);
  module.def("inline_calls", ir::inline_calls, nb::arg("graph"), nb::arg("receiver").none() = nb::none());
  module.def(
      "freeze",
      [](Object& self, nb::handle preserved, bool folds_batch_norms) {
        std::vector<std::string> names;
        for (const nb::handle name : preserved) names.emplace_back(utf8_of(name.ptr()));
        return share(ir::freeze(self, names, folds_batch_norms));
      },
      nb::arg("module"), nb::arg("preserved") = nb::tuple(), nb::arg("folds_batch_norms") = true);
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void write_model(nb::handle root, const nb::dict& extra_files, nb::handle write) {
  ir::SavedModel model{to_datum(root)};
  for (const auto [name, contents] : extra_files) {
    model.extra_files.push_back({std::string(utf8_of(name.ptr())), std::string(view_of(nb::bytes(contents)))});
  }
  ir::write_model(model, [&](std::string_view piece) { write(nb::bytes(piece.data(), piece.size())); });
}

nb::tuple read_model(const nb::bytes& source, bool is_path, nb::handle device, bool mmap) {
  const ir::LoadOptions options{device.is_none() ? std::nullopt : as_device(device.ptr()), mmap};
  const ir::SavedModel model =
      is_path ? ir::load_model(std::string(view_of(source)), options) : ir::parse_model(view_of(source), options);
  nb::dict extra_files;
  for (const auto& [name, contents] : model.extra_files) {
    extra_files[nb::cast(name)] = nb::bytes(contents.data(), contents.size());
  }
  return nb::make_tuple(from_datum(model.root), extra_files);
}

void bind_graphs(nb::module_ module) {
  ir::text_hooks.print = [](const std::string& line) { nb::builtins()["print"](line); };
  ir::text_hooks.describe = [](const Tensor& tensor) { return std::string(utf8_of(nb::repr(nb::cast(tensor)).ptr())); };
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const ir::ScriptError& named) {
      guarded([&]() -> int { raise_from_graph(named); });
    }
  });
  bind_graph_editing(module);
  bind_function(module);
  bind_object(module);
  bind_passes(module);
  module.def("type_of", type_of_object, nb::arg("value").none());
  module.def("storage_users", [](const Tensor& tensor) { return tensor.storage()->use_count(); });
  module.def("write_model", write_model);
  module.def("read_model", read_model, nb::arg("source"), nb::arg("is_path"), nb::arg("device").none(),
             nb::arg("mmap"));
  module.def("checksum", [](const nb::bytes& bytes) { return ir::checksum(view_of(bytes)); });
}

void bind(nb::module_& module) {
  module.def("_bind_graphs", [home = nb::handle(module)] {
    static bool is_bound = false;
    if (!std::exchange(is_bound, true)) bind_graphs(nb::borrow<nb::module_>(home).def_submodule("_graphs"));
  });
}

const Binding binding(bind);

}  // namespace

Datum to_datum(nb::handle handle) {
  PyObject* object = handle.ptr();
  if (is_tensor(object)) return tensor_of(object);
  if (object == Py_None) return {};
  if (PyUnicode_Check(object)) return std::string(utf8_of(object));
  if (PyList_Check(object) || PyTuple_Check(object)) return sequence_to_datum(handle);
  if (PyDict_Check(object)) return dict_to_datum(handle);
  if (nb::isinstance<Object>(handle)) return Ref(&nb::cast<Object&>(handle));
  if (const std::optional<Scalar> number = as_number(object)) return *number;
  if (nb::isinstance<Function>(handle)) return Ref(&nb::cast<Function&>(handle));
  if (nb::isinstance<ir::Type>(handle)) return Datum(nb::cast<const ir::Type&>(handle));
  if (const std::optional<DType> dtype = PyType_Check(object) ? std::nullopt : as_dtype(object)) return *dtype;
  if (const std::optional<Device> device = as_device(object)) return *device;
  if (const std::optional<LayoutKind> layout = as_layout(object)) return *layout;
  if (const std::optional<MemoryFormat> memory_format = as_memory_format(object)) return *memory_format;
  return Ref<ir::HostObject>(make_ref<PythonObject>(handle));
}

nb::object from_datum(const Datum& source) {
  const Datum datum = source;  // NOLINT(performance-unnecessary-copy-initialization): Python may drop the original.
  switch (datum.tag()) {
    case Tag::None: return nb::none();
    case Tag::DType: return nb::steal(wrap(datum.to_dtype()));
    case Tag::Layout: return nb::steal(wrap(datum.to_layout()));
    case Tag::MemoryFormat: return nb::steal(wrap(datum.to_memory_format()));
    case Tag::Device: return nb::steal(wrap(datum.to_device()));
    case Tag::Tensor: return nb::steal(wrap(datum.tensor()));
    case Tag::String: return owned(PyUnicode_FromStringAndSize(datum.string().data(), std::ssize(datum.string())));
    case Tag::List:
    case Tag::Tuple: return sequence_from_datum(datum);
    case Tag::Dict: return dict_from_datum(datum.dict());
    case Tag::Object: return nb::cast(share(Ref(&datum.object())));
    case Tag::Function: return nb::cast(share(Ref(&datum.function())));
    case Tag::HostObject: return static_cast<const PythonObject&>(datum.host_object()).object;
    case Tag::Type: return wrap_type(datum.type());
    default: return nb::steal(wrap(datum.to_scalar()));
  }
}

}  // namespace rush::python
