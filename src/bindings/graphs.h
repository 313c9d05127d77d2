#pragma once

// What the bindings of the graph IR share. They are added to the extension when rushlight._ir is first imported.

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/python.h"
#include "rush/graph/function.h"

namespace rush::python {

/// Lists, tuples and dicts are copied. An object that the IR has no kind for is held as it is.
ir::Datum to_datum(nb::handle object);
nb::object from_datum(const ir::Datum& datum);
/// An instance of the Python class for its kind.
nb::object wrap_type(const ir::Type& type);

/// The Python object of a node, a value or a block, which keeps its graph alive; None for null.
template <class Part>
nb::object wrap_part(Part* part) {
  if (part == nullptr) return nb::none();
  return nb::cast(std::shared_ptr<Part>(part->graph().shared_from_this(), part));
}

/// Stands for a node, a value or a block among a bound function's parameters, and refuses a destroyed one.
template <class Part>
struct Living {
  Part& operator*() const {
    part->check_alive();
    return *part;
  }
  Part* operator->() const { return &**this; }

  Part* part;
};

void bind_graph_editing(nb::module_& module);

}  // namespace rush::python

namespace nanobind::detail {

template <class Part>
struct type_caster<rush::python::Living<Part>> {
  NB_TYPE_CASTER(rush::python::Living<Part>, const_name<Part>())
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return try_cast(source, value.part, false) && value.part != nullptr;
  }
};

}  // namespace nanobind::detail
