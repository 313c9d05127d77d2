#include "bindings/python.h"

namespace rush::python {

[[gnu::weak]] PyObject* tensor_getitem(PyObject*, PyObject*) {
  return PyErr_Format(PyExc_NotImplementedError, "indexing");
}
[[gnu::weak]] int tensor_setitem(PyObject*, PyObject*, PyObject*) {
  return PyErr_Format(PyExc_NotImplementedError, "indexing"), -1;
}
[[gnu::weak]] const Storage* as_storage(PyObject*) { return nullptr; }
[[gnu::weak]] Tensor tensor_from_array(PyObject*, bool) { fail<ErrorKind::NotImplemented>("NumPy arrays"); }

}  // namespace rush::python
