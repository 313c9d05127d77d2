// Python's operators on tensors, as type slots: `a + b` reaches the dispatcher with no lookup by name.
#include "bindings/operators.h"
#include "bindings/overrides.h"

namespace rush::python {
namespace {

/// An operator's name, as a template argument.
template <size_t N>
struct Name {
  constexpr Name(const char (&name)[N]) {
    for (size_t i = 0; i < N; ++i) text[i] = name[i];
  }
  char text[N] = {};
};

template <Name name>
Span<const Operator*> overloads() {
  static const Span<const Operator*> found = overloads_named(name.text);
  return found;
}

PyObject* apply(Span<const Operator*> candidates, Span<PyObject*> operands) {
  return guarded([&] {
    ParsedArguments parsed;
    const Operator* op = parsed.match(candidates, {operands.data(), operands.size()});
    return op != nullptr ? call_parsed(*op, parsed) : Py_NewRef(Py_NotImplemented);
  });
}

/// An override sees an operator as a method, whose TypeError means that the other operand should have its turn.
PyObject* apply_override(const char* method, Span<PyObject*> operands) {
  PyObject* result = guarded([&] { return call_override(method, operands); });
  if (result != nullptr || operands.size() == 1 || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return result;
  PyErr_Clear();
  Py_RETURN_NOTIMPLEMENTED;
}

template <Name name, Name method = name>
PyObject* unary(PyObject* self) {
  return is_overridden(Span{self}) ? apply_override(method.text, {self}) : apply(overloads<name>(), {self});
}

/// An override sees `method`, or `reflected` for a tensor on the right. There, `swapped` is called with the tensor
/// first.
template <Name name, Name reflected = "", Name swapped = "", Name method = name>
PyObject* binary(PyObject* left, PyObject* right) {
  if (is_overridden(Span{left, right})) {
    return is_tensor(left) ? apply_override(method.text, {left, right}) : apply_override(reflected.text, {right, left});
  }
  if (swapped.text[0] != '\0' && !is_tensor(left)) return apply(overloads<swapped>(), {right, left});
  return apply(overloads<name>(), {left, right});
}

template <Name name>
PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? binary<name, "__rpow__">(base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* self, PyObject* other, int operation) {
  switch (operation) {
    case Py_LT: return binary<"lt">(self, other);
    case Py_LE: return binary<"le">(self, other);
    case Py_EQ: return binary<"eq", "", "", "__eq__">(self, other);
    case Py_NE: return binary<"ne">(self, other);
    case Py_GT: return binary<"gt">(self, other);
    default: return binary<"ge">(self, other);
  }
}

}  // namespace

Span<PyType_Slot> arithmetic_slots() {
  static const PyType_Slot slots[] = {
      slot(Py_tp_richcompare, compare),
      slot(Py_nb_negative, unary<"neg">),
      slot(Py_nb_positive, unary<"positive">),
      slot(Py_nb_absolute, unary<"abs">),
      slot(Py_nb_invert, unary<"bitwise_not", "__invert__">),
      slot(Py_nb_add, binary<"add", "add", "add">),
      slot(Py_nb_subtract, binary<"sub", "__rsub__", "rsub">),
      slot(Py_nb_multiply, binary<"mul", "mul", "mul">),
      slot(Py_nb_true_divide, binary<"div", "__rtruediv__">),
      slot(Py_nb_floor_divide, binary<"floor_divide", "__rfloordiv__", "", "__floordiv__">),
      slot(Py_nb_remainder, binary<"remainder", "__rmod__">),
      slot(Py_nb_power, power<"pow">),
      slot(Py_nb_matrix_multiply, binary<"matmul", "__rmatmul__">),
      slot(Py_nb_and, binary<"bitwise_and", "bitwise_and", "bitwise_and", "__and__">),
      slot(Py_nb_or, binary<"bitwise_or", "bitwise_or", "bitwise_or", "__or__">),
      slot(Py_nb_xor, binary<"bitwise_xor", "bitwise_xor", "bitwise_xor", "__xor__">),
      slot(Py_nb_lshift, binary<"bitwise_left_shift", "__rlshift__", "", "__lshift__">),
      slot(Py_nb_rshift, binary<"bitwise_right_shift", "__rrshift__", "", "__rshift__">),
      slot(Py_nb_inplace_add, binary<"add_">),
      slot(Py_nb_inplace_subtract, binary<"sub_">),
      slot(Py_nb_inplace_multiply, binary<"mul_">),
      slot(Py_nb_inplace_true_divide, binary<"div_">),
      slot(Py_nb_inplace_floor_divide, binary<"floor_divide_">),
      slot(Py_nb_inplace_remainder, binary<"remainder_">),
      slot(Py_nb_inplace_power, power<"pow_">),
      slot(Py_nb_inplace_and, binary<"bitwise_and_", "", "", "__iand__">),
      slot(Py_nb_inplace_or, binary<"bitwise_or_", "", "", "__ior__">),
      slot(Py_nb_inplace_xor, binary<"bitwise_xor_", "", "", "__ixor__">),
      slot(Py_nb_inplace_lshift, binary<"bitwise_left_shift_", "", "", "__ilshift__">),
      slot(Py_nb_inplace_rshift, binary<"bitwise_right_shift_", "", "", "__irshift__">),
  };
  return slots;
}

}  // namespace rush::python
