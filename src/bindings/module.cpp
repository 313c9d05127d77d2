// The extension module itself: its start-up, its errors, its settings, and the core's view of the interpreter.
#include <nanobind/stl/string.h>

#include "bindings/callbacks.h"
#include "bindings/operators.h"
#include "bindings/python.h"
#include "rush/core/thread_state.h"
#include "rush/cpu/isa.h"
#include "rush/cpu/parallel.h"
#include "rush/dispatch/gpu.h"
#include "rush/ops/linalg.h"

namespace rush::python {
namespace {

constinit const Binding* bindings = nullptr;
constinit PyObject* out_of_memory_error = nullptr;
constinit PyObject* linalg_error = nullptr;

PyObject* exception_class(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::NotImplemented: return PyExc_NotImplementedError;
    case ErrorKind::OutOfMemory: return out_of_memory_error;
    default: return PyExc_RuntimeError;
  }
}

void embed_core() {
  host.retain = [](void* object) { Py_INCREF(static_cast<PyObject*>(object)); };
  host.release = [](void* object) { Py_DECREF(static_cast<PyObject*>(object)); };
  host.suspend = []() -> void* { return PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr; };
  host.resume = [](void* token) {
    if (token != nullptr) outlasting_shutdown([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(token)); });
  };
  host.check_interrupt = [] {
    if (PyErr_CheckSignals() != 0) nb::raise_python_error();
  };
  package_folders = [] {
    const nb::gil_scoped_acquire lock;
    std::string folders;
    for (const nb::handle folder : nb::handle(PySys_GetObject("path"))) {
      PyObject* encoded = PyUnicode_Check(folder.ptr()) ? PyUnicode_EncodeFSDefault(folder.ptr()) : nullptr;
      if (encoded != nullptr) folders.append(nb::steal<nb::bytes>(encoded).c_str()).push_back(':');
    }
    PyErr_Clear();
    return folders;
  };
  host.warn = [](const char* message) {
    const nb::gil_scoped_acquire lock;
    if (PyErr_WarnEx(PyExc_UserWarning, message, 1) != 0) nb::raise_python_error();
  };
}

void bind_settings(nb::module_& module) {
  module.def("is_grad_enabled", [] { return thread_state.grad_enabled; });
  module.def("_set_grad_enabled", [](bool enabled) { return std::exchange(thread_state.grad_enabled, enabled); });
  module.def("is_inference_mode_enabled", [] { return thread_state.inference_mode; });
  module.def("_set_inference_mode", [](bool enabled) { return std::exchange(thread_state.inference_mode, enabled); });
  module.def("get_default_dtype", default_dtype);
  module.def("set_default_dtype", set_default_dtype, nb::arg("d"));
  module.def("get_default_device", [] { return thread_state.default_device; });
  module.def("_set_default_device", [](Device device) { thread_state.default_device = device; });
  module.def("get_num_threads", cpu::thread_count);
  module.def("set_num_threads", cpu::set_thread_count);
  module.def("_instruction_set", [] { return cpu::isa_name(cpu::active_isa()); });
  module.def("promote_types", promote_types, nb::arg("type1"), nb::arg("type2"));
  module.def("can_cast", can_cast, nb::arg("from_"), nb::arg("to"));
}

}  // namespace

Binding::Binding(void (*bind)(nb::module_&)) noexcept : bind(bind), next(std::exchange(bindings, this)) {}

void set_python_error() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const LinAlgError& error) {
    PyErr_SetString(linalg_error, error.what());
  } catch (const Error& error) {
    PyErr_SetString(exception_class(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

PyTypeObject* add_type(nb::module_& module, PyType_Spec& spec, PyTypeObject* base) {
  const nb::object type = owned(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(base)));
  nb::setattr(module, type.attr("__name__"), type);
  return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

nb::object package_attribute(const char* module, const char* name) {
  return nb::module_::import_(format("rushlight.{}", module).c_str()).attr(name);
}

std::string type_name(PyObject* object) { return nb::cast<std::string>(nb::handle(object).type().attr("__name__")); }

}  // namespace rush::python

NB_MODULE(_C, module) {  // NOLINT(bugprone-reserved-identifier)
  using namespace rush::python;
  nb::set_leak_warnings(false);  // Classes and constants are meant to live as long as the process.
  rush::cpu::check_isa_request();
  embed_core();
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const rush::Error&) {
      set_python_error();
    }
  });
  out_of_memory_error = PyErr_NewException("rushlight.OutOfMemoryError", PyExc_RuntimeError, nullptr);
  module.attr("OutOfMemoryError") = nb::handle(out_of_memory_error);
  linalg_error = PyErr_NewException("rushlight._C._LinAlgError", PyExc_RuntimeError, nullptr);
  module.attr("_LinAlgError") = nb::handle(linalg_error);

  bind_value_types(module);
  bind_overrides(module);
  bind_tensor_type(module);
  bind_operators(module);
  bind_settings(module);
  for (const Binding* binding = bindings; binding != nullptr; binding = binding->next) binding->bind(module);
}
