#pragma once

#include <unistd.h>

#include "bindings/python.h"

namespace rush::python {

/// Runs `body`, which may wait for the GIL. During shutdown Python ends a daemon thread there by unwinding its stack,
/// whose destructors would then free objects without the GIL. So the thread sleeps until the process ends instead.
template <class Body>
auto outlasting_shutdown(const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    for (;;) pause();
  }
}

/// Calls a user's function from within the core. `args` is a tuple.
inline nb::object call_back(nb::handle function, nb::handle args) {
  return owned(outlasting_shutdown([&] { return PyObject_Call(function.ptr(), args.ptr(), nullptr); }));
}

}  // namespace rush::python
