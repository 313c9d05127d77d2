#pragma once

#include <string_view>

#include "bindings/arguments.h"

namespace rush::python {

// The parts of the module that the others build on, in the order in which they are bound.
void bind_value_types(nb::module_& module);
void bind_overrides(nb::module_& module);
void bind_tensor_type(nb::module_& module);
void bind_operators(nb::module_& module);

/// A view of the tensor that is of another class.
PyObject* wrap_as_subclass(const Tensor& tensor, PyTypeObject* type);

/// Every overload of a name, whether Python exposes it or not.
Span<const Operator*> overloads_named(std::string_view name);

/// Calls an operator whose arguments are parsed, and returns its results as Python has them.
/// With `skips_layers` the kernel runs at once, which is how a composite is decomposed.
PyObject* call_parsed(const Operator& op, const ParsedArguments& parsed, bool skips_layers = false);

/// An argument as Python has it.
nb::object wrap_argument(const Value& value, ArgumentType type);

/// The slots of Tensor's arithmetic and comparisons.
Span<PyType_Slot> arithmetic_slots();

}  // namespace rush::python
