// What torch.ops is made of: the table's operators, found by name and called by schema.
#include <nanobind/stl/string_view.h>

#include "bindings/operators.h"

namespace rush::python {
namespace {

/// A call through torch.ops, where any Tensor argument takes a number and out arguments go by their own names.
nb::object call_overloads(Span<const Operator*> overloads, const nb::tuple& args, const nb::dict& kwargs,
                          bool skips_layers) {
  SmallVector<PyObject*, kMaxArguments> values;
  for (const nb::handle value : args) values.push_back(value.ptr());
  for (const auto [name, value] : kwargs) values.push_back(value.ptr());
  const nb::tuple keywords(kwargs.keys());
  const PythonArguments call{.values = values.data(),
                             .positional_count = static_cast<int64_t>(args.size()),
                             .keywords = kwargs.size() > 0 ? keywords.ptr() : nullptr,
                             .is_by_schema = true};
  ParsedArguments parsed;
  const Operator* op = parsed.match(overloads, call);
  try {
    if (op == nullptr) parsed.reject(overloads, call);
  } catch (const Error& error) {
    fail("aten::{}", error.what());
  }
  return nb::steal(call_parsed(*op, parsed, skips_layers));
}

const Operator& operator_at(uintptr_t address) { return *reinterpret_cast<const Operator*>(address); }

void bind(nb::module_& module) {
  module.def("_operator_names", [] {
    nb::set names;
    for (const auto family : operator_families()) {
      for (const Operator* op : family) names.add(op->name);
    }
    return names;
  });
  module.def("_overloads", [](std::string_view name) {
    nb::dict overloads;
    for (const Operator* op : overloads_named(name)) {
      overloads[op->overload] = nb::make_tuple(reinterpret_cast<uintptr_t>(op), op->schema, op->is_composite(),
                                               op->is_view, op->elementwise != nullptr);
    }
    return overloads;
  });
  module.def("_call_overload", [](uintptr_t address, const nb::tuple& args, const nb::dict& kwargs, bool skips_layers) {
    return call_overloads({&operator_at(address)}, args, kwargs, skips_layers && operator_at(address).is_composite());
  });
  module.def("_call_packet", [](std::string_view name, const nb::tuple& args, const nb::dict& kwargs) {
    check(!overloads_named(name).empty(), "there is no operator aten::{}", name);
    return call_overloads(overloads_named(name), args, kwargs, false);
  });
}

const Binding binding(bind);

}  // namespace
}  // namespace rush::python
