#pragma once

#include "bindings/python.h"

namespace rush::python {

/// Reads an int of one digit, which is below 2^30, without a call. False for any other object.
inline bool read_small_integer(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  const auto* integer = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030c0000
  if (PyUnstable_Long_IsCompact(integer) == 0) return false;
  value = PyUnstable_Long_CompactValue(integer);
#else
  const Py_ssize_t sign = Py_SIZE(object);
  if (sign < -1 || sign > 1) return false;
  value = sign == 0 ? 0 : sign * integer->ob_digit[0];
#endif
  return true;
}

}  // namespace rush::python
