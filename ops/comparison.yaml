# Comparisons, tests of a value, and the operators that pick one of their operands.

- func: eq.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the operands are equal.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: Eq on bool, integer, floating, complex -> bool
  derivative: none

- func: eq.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: Eq on bool, integer, floating, complex -> bool
  derivative: none

- func: ne.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the operands differ.
  variants: function, method, inplace, out
  aliases: not_equal
  out: Tensor_out
  formula: Ne on bool, integer, floating, complex -> bool
  derivative: none

- func: ne.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: not_equal
  formula: Ne on bool, integer, floating, complex -> bool
  derivative: none

- func: lt.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the input is less than `other`.
  variants: function, method, inplace, out
  aliases: less
  out: Tensor_out
  formula: Lt on bool, integer, floating -> bool
  derivative: none

- func: lt.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: less
  formula: Lt on bool, integer, floating -> bool
  derivative: none

- func: le.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the input is at most `other`.
  variants: function, method, inplace, out
  aliases: less_equal
  out: Tensor_out
  formula: Le on bool, integer, floating -> bool
  derivative: none

- func: le.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: less_equal
  formula: Le on bool, integer, floating -> bool
  derivative: none

- func: gt.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the input is greater than `other`.
  variants: function, method, inplace, out
  aliases: greater
  out: Tensor_out
  formula: Gt on bool, integer, floating -> bool
  derivative: none

- func: gt.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: greater
  formula: Gt on bool, integer, floating -> bool
  derivative: none

- func: ge.Tensor(Tensor self, Tensor other) -> Tensor
  doc: True where the input is at least `other`.
  variants: function, method, inplace, out
  aliases: greater_equal
  out: Tensor_out
  formula: Ge on bool, integer, floating -> bool
  derivative: none

- func: ge.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: greater_equal
  formula: Ge on bool, integer, floating -> bool
  derivative: none

- func: logical_not(Tensor self) -> Tensor
  doc: True where an element is zero.
  variants: function, method, inplace, out
  formula: LogicalNot on bool, integer, floating, complex -> bool
  derivative: none

- func: logical_and(Tensor self, Tensor other) -> Tensor
  doc: True where neither operand is zero.
  variants: function, method, inplace, out
  formula: LogicalAnd on bool, integer, floating, complex -> bool
  derivative: none

- func: logical_or(Tensor self, Tensor other) -> Tensor
  doc: True where either operand is not zero.
  variants: function, method, inplace, out
  formula: LogicalOr on bool, integer, floating, complex -> bool
  derivative: none

- func: logical_xor(Tensor self, Tensor other) -> Tensor
  doc: True where just one operand is zero.
  variants: function, method, inplace, out
  formula: LogicalXor on bool, integer, floating, complex -> bool
  derivative: none

- func: isnan(Tensor self) -> Tensor
  doc: True where an element is NaN.
  variants: function, method
  formula: Isnan on bool, integer, floating, complex -> bool
  derivative: none

- func: isinf(Tensor self) -> Tensor
  doc: True where an element is infinite.
  variants: function, method
  formula: Isinf on bool, integer, floating, complex -> bool
  derivative: none

- func: isfinite(Tensor self) -> Tensor
  doc: True where an element is neither infinite nor NaN.
  variants: function, method
  formula: Isfinite on bool, integer, floating, complex -> bool
  derivative: none

- func: isposinf(Tensor self) -> Tensor
  doc: True where an element is plus infinity.
  variants: function, method, out
  formula: Isposinf on bool, integer, floating -> bool
  derivative: none

- func: isneginf(Tensor self) -> Tensor
  doc: True where an element is minus infinity.
  variants: function, method, out
  formula: Isneginf on bool, integer, floating -> bool
  derivative: none

- func: isreal(Tensor self) -> Tensor
  doc: True where an element's imaginary part is zero.
  variants: function, method
  formula: Isreal on bool, integer, floating, complex -> bool
  derivative: none

- func: signbit(Tensor self) -> Tensor
  doc: True where an element's sign bit is set, as it is in -0.0.
  variants: function, method, out
  formula: Signbit on bool, integer, floating -> bool
  derivative: none

- func: isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> Tensor
  doc: True where the operands differ by at most atol + rtol * abs(other).
  variants: function, method
  composite: isclose

- func: maximum(Tensor self, Tensor other) -> Tensor
  doc: The larger of each pair, or NaN if either is.
  variants: function, method, out
  formula: Maximum on bool, integer, floating
  derivative:
    self: winner_gradient(grad, self, other)
    other: winner_gradient(grad, other, self)

- func: minimum(Tensor self, Tensor other) -> Tensor
  doc: The smaller of each pair, or NaN if either is.
  variants: function, method, out
  formula: Minimum on bool, integer, floating
  derivative:
    self: winner_gradient(grad, other, self)
    other: winner_gradient(grad, self, other)

- func: fmax(Tensor self, Tensor other) -> Tensor
  doc: The larger of each pair, passing over a NaN.
  variants: function, method, out
  formula: Fmax on bool, integer, floating
  derivative:
    self: where((self >= other) | isnan(other), grad, 0)
    other: where((self >= other) | isnan(other), 0, grad)

- func: fmin(Tensor self, Tensor other) -> Tensor
  doc: The smaller of each pair, passing over a NaN.
  variants: function, method, out
  formula: Fmin on bool, integer, floating
  derivative:
    self: where((self <= other) | isnan(other), grad, 0)
    other: where((self <= other) | isnan(other), 0, grad)

- func: clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor
  doc: Each element, held between `min` and `max`.
  variants: function, method, inplace, out
  aliases: clip
  out: Tensor_out
  formula:
    - Clamp(self, min, max) on bool, integer, floating
    - Maximum(self, min) on bool, integer, floating
    - Minimum(self, max) on bool, integer, floating
  choose: choose_clamp(?min, ?max)
  derivative:
    self: clamped_gradient(grad, self, min, max)
    min: "where(max.defined() ? (self < min) & (min < max) : self < min, grad, 0)"
    max: "where(min.defined() ? (self > max) | (max < min) : self > max, grad, 0)"

- func: clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor
  variants: function, method, inplace, out
  aliases: clip
  formula:
    - Clamp(self, min, max) on bool, integer, floating
    - Maximum(self, min) on bool, integer, floating
    - Minimum(self, max) on bool, integer, floating
  choose: choose_clamp(?min, ?max)
  derivative:
    self: clamped_gradient(grad, self, min, max)

- func: clamp_min.Tensor(Tensor self, Tensor min) -> Tensor
  doc: Each element, or `min` if that is larger.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: Maximum on bool, integer, floating
  derivative:
    self: where(self >= min, grad, 0)
    min: where(self < min, grad, 0)

- func: clamp_min(Tensor self, Scalar min) -> Tensor
  variants: function, method, inplace, out
  formula: Maximum on bool, integer, floating
  derivative:
    self: where(self >= min, grad, 0)

- func: clamp_max.Tensor(Tensor self, Tensor max) -> Tensor
  doc: Each element, or `max` if that is smaller.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: Minimum on bool, integer, floating
  derivative:
    self: where(self <= max, grad, 0)
    max: where(self > max, grad, 0)

- func: clamp_max(Tensor self, Scalar max) -> Tensor
  variants: function, method, inplace, out
  formula: Minimum on bool, integer, floating
  derivative:
    self: where(self <= max, grad, 0)

- func: where.self(Tensor condition, Tensor self, Tensor other) -> Tensor
  doc: The input where `condition` holds, and `other` elsewhere. Given only a condition, the indices at which it holds.
  variants: function, method, out
  check: check_condition(condition)
  formula: Where on bool, integer, floating, complex
  derivative:
    condition: none
    self: where(condition, grad, 0)
    other: where(condition, 0, grad)

- func: where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor
  check: check_condition(condition)
  formula: Where on bool, integer, floating, complex
  derivative:
    condition: none
    other: where(condition, 0, grad)

- func: where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor
  variants: function, method
  check: check_condition(condition)
  formula: Where on bool, integer, floating, complex
  derivative:
    condition: none
    self: where(condition, grad, 0)

- func: where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor
  check: check_condition(condition)
  formula: Where on bool, integer, floating, complex
  derivative: none

- func: masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor
  doc: The input, with `value` where `mask` is True.
  variants: function, method, inplace, out
  out: Tensor_out
  check: check_masked_fill
  formula: MaskedFill on bool, integer, floating, complex -> self
  node: MaskedFillBackward1
  derivative:
    self: masked_fill(grad, mask, 0)
    mask: none
    value: where(mask, grad, 0)

- func: masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor
  variants: function, method, inplace, out
  check: check_mask(mask)
  formula: MaskedFill on bool, integer, floating, complex -> self
  node: MaskedFillBackward0
  derivative:
    self: masked_fill(grad, mask, 0)
    mask: none
