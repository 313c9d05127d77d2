// What torch.compile is made of.
#include <nanobind/stl/string.h>

#include "bindings/python.h"
#include "rush/graph/deferred/packed_weights.h"
#include "rush/graph/deferred/recorder.h"
#include "rush/ops/recorder.h"

namespace rush::python {
namespace {

/// _call_deferred(function, *args, **kwargs)
PyObject* call_deferred(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    check<ErrorKind::Type>(count > 0, "expected a function to call");
    nb::object result;
    run_deferred(Phase::Forward, [&] { result = owned(PyObject_Vectorcall(args[0], args + 1, count - 1, keywords)); });
    return result.release().ptr();
  });
}

const Binding deferred_execution([](nb::module_& module) {
  static PyMethodDef functions[] = {
      {"_call_deferred", as_c_function(call_deferred), METH_FASTCALL | METH_KEYWORDS},
      {},
  };
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) nb::raise_python_error();
  module.def("_describe_plans", [](const nb::callable& body) { return deferred::describe_plans([&] { body(); }); });
  module.def("_set_fewest_deferred_elements", deferred::set_fewest_elements);
  module.def("_packed_weight_bytes", deferred::packed_weight_bytes);
  module.def("_clear_plans", deferred::clear_caches);
});

}  // namespace
}  // namespace rush::python
