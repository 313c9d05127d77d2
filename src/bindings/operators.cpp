// Operators as Python functions and methods. One class of callable serves them all.
#include "bindings/operators.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "bindings/overrides.h"
#include "rush/autograd/variable.h"
#include "rush/dispatch/call.h"
#include "rush/dispatch/gpu.h"

namespace rush::python {
namespace {

struct FunctionObject {
  PyObject header;
  vectorcallfunc vectorcall;
  const Operator* const* overloads;
  int64_t overload_count;
  Exposure place;
  PyObject* dict;
  PyObject* weak_references;
};

struct Namespace {
  Exposure place;
  const char* name;
};

constexpr Namespace kNamespaces[] = {{kInTorch, "_VariableFunctions"},
                                     {kInNn, "_nn"},
                                     {kInLinalg, "_linalg"},
                                     {kInSpecial, "_special"},
                                     {kInFft, "_fft"}};

FunctionObject& function_of(PyObject* object) { return *reinterpret_cast<FunctionObject*>(object); }

Span<const Operator*> overloads_of(PyObject* object) {
  const FunctionObject& function = function_of(object);
  return Span<const Operator*>(function.overloads, function.overloads + function.overload_count);
}

/// Every operator, with the overloads of a name together and in the table's order.
const std::vector<const Operator*>& operators_by_name() {
  static const auto* const sorted = [] {
    std::vector<const Operator*> table;
    for (const auto family : operator_families()) table.insert(table.end(), family.begin(), family.end());
    // Ties go by the place in the table, in which overloads are tried.
    std::vector<std::pair<std::string_view, size_t>> order;
    for (const Operator* op : table) order.emplace_back(op->name, order.size());
    std::ranges::sort(order);
    auto* operators = new std::vector<const Operator*>;
    for (const auto& [name, place] : order) operators->push_back(table[place]);
    return operators;
  }();
  return *sorted;
}

/// The named tuple that an operator returns, such as torch.return_types.max.
PyTypeObject* result_class(const Operator& op) {
  static auto& classes = *new std::unordered_map<std::string_view, PyTypeObject*>;
  PyTypeObject*& type = classes[op.name];
  if (type != nullptr) return type;
  // CPython keeps pointers to the names.
  char* names = strdup(op.return_names);
  std::vector<PyStructSequence_Field> fields;
  for (char* name = nullptr; (name = strsep(&names, " ")) != nullptr;) fields.push_back({name, nullptr});
  fields.push_back({});
  PyStructSequence_Desc description = {strdup(format("torch.return_types.{}", op.name).c_str()), nullptr, fields.data(),
                                       op.return_count};
  nb::object created = owned(reinterpret_cast<PyObject*>(PyStructSequence_NewType(&description)));
  created.attr("__module__") = package_attribute("return_types", "__name__");
  return type = reinterpret_cast<PyTypeObject*>(created.release().ptr());
}

[[gnu::noinline]] PyObject* wrap_results(const Operator& op, Results& results) {
  switch (op.return_type) {
    case ReturnType::Tensor: return wrap(std::move(results.tensors[0]));
    case ReturnType::Number: return wrap(results.number);
    case ReturnType::DType: return wrap(static_cast<DType>(results.number.to_int()));
    case ReturnType::None: Py_RETURN_NONE;
    default: break;
  }
  const int64_t count = results.tensors.size();
  nb::object tuple = owned(op.return_names != nullptr ? PyStructSequence_New(result_class(op)) : PyTuple_New(count));
  for (int64_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.ptr(), i, wrap(std::move(results.tensors[i])));
  return tuple.release().ptr();
}

/// For an operator that writes, or a factory that was passed requires_grad.
[[gnu::noinline]] PyObject* wrap_any_results(const Operator& op, const ParsedArguments& parsed, Results& results) {
  if (op.returns_written) {
    if (op.return_count == 1) {
      const Tensor& written = parsed.values()[__builtin_ctz(op.versioned_arguments)].tensor();
      return wrap(parsed.requires_grad() ? set_requires_grad(written) : written);
    }
    for_each_tensor(op.versioned_arguments, parsed.values(), [&](const Tensor& tensor) { results.add(tensor); });
  }
  if (parsed.requires_grad()) set_requires_grad(results.tensors[0]);
  return wrap_results(op, results);
}

/// Null unless the call is one such as `add_(alpha, other)`.
nb::object call_deprecated_form(PyObject* callable, const PythonArguments& call) {
  nb::list args;
  nb::dict kwargs;
  unpack_arguments(call, args, kwargs);
  const nb::object result =
      package_attribute("_deprecated_calls", "call")(nb::handle(callable), call.is_method, args, kwargs);
  return result.is_none() ? nb::object() : result;
}

[[gnu::noinline]] PyObject* call_unmatched(PyObject* callable, const PythonArguments& call, ParsedArguments& parsed) {
  if (nb::object result = call_deprecated_form(callable, call)) return result.release().ptr();
  parsed.reject(overloads_of(callable), call);
}

PyObject* call_function(PyObject* callable, PyObject* const* values, size_t flagged_count, PyObject* keywords) {
  return guarded([&] {
    const PythonArguments call{values, PyVectorcall_NARGS(flagged_count), keywords,
                               function_of(callable).place == kAsMethod};
    if (is_overridden(call)) return call_override(callable, call);
    const Span<const Operator*> overloads = overloads_of(callable);
    check<ErrorKind::Type>(!call.is_method || call.positional_count > 0, "unbound method Tensor.{}() needs an argument",
                           overloads[0]->name);
    ParsedArguments parsed;
    const Operator* op = parsed.match(overloads, call);
    return op != nullptr ? call_parsed(*op, parsed) : call_unmatched(callable, call, parsed);
  });
}

const char* name_of(PyObject* self) { return overloads_of(self)[0]->name; }

PyObject* function_repr(PyObject* self) {
  return PyUnicode_FromFormat(
      function_of(self).place == kAsMethod ? "<method '%s' of 'Tensor' objects>" : "<built-in function %s>",
      name_of(self));
}

PyObject* qualified_name(PyObject* self, void* /*closure*/) {
  return PyUnicode_FromFormat(function_of(self).place == kAsMethod ? "Tensor.%s" : "%s", name_of(self));
}

/// These are read from the type stubs when they are asked for, and so cost nothing at start-up.
PyObject* documentation(PyObject* self, void* /*closure*/) { return describe(self, "docstring"); }
PyObject* signature(PyObject* self, void* /*closure*/) { return describe(self, "signature"); }

/// A function is pickled as the attribute that it is.
PyObject* reduce_function(PyObject* self, PyObject* /*unused*/) {
  const Exposure place = function_of(self).place;
  if (place == kAsMethod)
    return Py_BuildValue("O(Os)", PyDict_GetItemString(PyEval_GetBuiltins(), "getattr"), tensor_type, name_of(self));
  return PyUnicode_FromString(name_of(self));
}

PyObject* module_name(PyObject* self, void* /*closure*/) {
  return guarded([&] {
    nb::object home = nb::module_::import_("rushlight");
    for (const auto [place, name] : kNamespaces) {
      if (place == function_of(self).place && place != kInTorch) home = package_attribute("_C", name);
    }
    return nb::object(home.attr("__name__")).release().ptr();
  });
}

PyTypeObject* bind_function_class(nb::module_& module, bool is_method) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(FunctionObject, vectorcall), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(FunctionObject, dict), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(FunctionObject, weak_references), READONLY},
      {}};
  static PyGetSetDef attributes[] = {
      {"__name__", [](PyObject* self, void*) { return PyUnicode_FromString(name_of(self)); }},
      {"__qualname__", qualified_name},
      {"__module__", module_name},
      {"__doc__", documentation},
      {"__signature__", signature},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce_function, METH_NOARGS}, {}};
  PyType_Slot slots[] = {slot(Py_tp_call, PyVectorcall_Call),
                         slot(Py_tp_repr, function_repr),
                         {Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         is_method ? slot(Py_tp_descr_get, bind_to_instance) : PyType_Slot{},
                         {}};
  // With these flags the interpreter calls a method without making a bound one.
  const unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                         Py_TPFLAGS_DISALLOW_INSTANTIATION | (is_method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
  PyType_Spec spec = {is_method ? "rushlight._C.operator_method" : "rushlight._C.operator_function",
                      sizeof(FunctionObject), 0, flags, slots};
  return add_type(module, spec);
}

/// Adds to `dict` a function for each name that has overloads in `place`.
void add_functions(PyObject* dict, Exposure place, PyTypeObject* type) {
  auto& exposed = *new std::vector<const Operator*>;  // Lives as long as the functions: for ever.
  for (const Operator* op : operators_by_name()) {
    const bool has_slot = place == kAsMethod && std::string_view(op->name).starts_with("__");
    if ((op->exposure & place) != 0 && !has_slot) exposed.push_back(op);
  }
  for (size_t first = 0, end = 0; first < exposed.size(); first = end) {
    const char* name = exposed[first]->name;
    while (end < exposed.size() && std::strcmp(exposed[end]->name, name) == 0) ++end;
    const nb::object object = owned(PyType_GenericAlloc(type, 0));
    FunctionObject& function = function_of(object.inc_ref().ptr());
    function.vectorcall = call_function;
    function.overloads = exposed.data() + first;
    function.overload_count = static_cast<int64_t>(end - first);
    function.place = place;
    if (PyDict_SetItemString(dict, name, object.ptr()) != 0) nb::raise_python_error();
  }
}

void pin_if_asked(const Value& pin_memory, const Results& results) {
  if (pin_memory.is_none() || !pin_memory.get<bool>() || results.tensors.empty()) return;
  pin_new_tensor(results.tensors[0]);
}

}  // namespace

Span<const Operator*> overloads_named(std::string_view name) {
  const auto found =
      std::ranges::equal_range(operators_by_name(), name, {}, [](auto* op) { return std::string_view(op->name); });
  return Span<const Operator*>(std::to_address(found.begin()), std::to_address(found.end()));
}

PyObject* call_parsed(const Operator& op, const ParsedArguments& parsed, bool skips_layers) {
  Results results;
  try {
    if (skips_layers) {
      redispatch(op, 0, parsed.values(), results);
    } else {
      call(op, parsed.values(), results);
    }
  } catch (Error& error) {
    error.name_operator(op.name);
    throw;
  }
  if (op.device_argument >= 0 && !op.returns_written) pin_if_asked(parsed.values()[op.device_argument + 1], results);
  if (op.returns_written || parsed.requires_grad()) return wrap_any_results(op, parsed, results);
  return op.return_type == ReturnType::Tensor ? wrap(std::move(results.tensors[0])) : wrap_results(op, results);
}

void bind_operators(nb::module_& module) {
  add_functions(tensor_type->tp_dict, kAsMethod, bind_function_class(module, true));
  PyType_Modified(tensor_type);
  PyTypeObject* function_class = bind_function_class(module, false);
  for (const auto [place, name] : kNamespaces) {
    add_functions(PyModule_GetDict(module.def_submodule(name).ptr()), place, function_class);
  }
  module.def("_result_class", [](const char* name) {
    for (const Operator* op : overloads_named(name)) {
      if (op->return_names != nullptr) return nb::borrow(reinterpret_cast<PyObject*>(result_class(*op)));
    }
    return nb::borrow(Py_None);
  });
}

}  // namespace rush::python
