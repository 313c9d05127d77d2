# Element-wise arithmetic on two or more tensors.

- func: add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: The sum of the input and `alpha` times `other`.
  variants: function, method, inplace, out
  numbers: true
  check: check_add(?self, ?other, alpha)
  formula: Add on bool, integer, floating, complex
  derivative:
    self: grad
    other: scaled(grad, alpha.conj())

- func: add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  variants: function, method, inplace, out
  check: check_add(?self, ?other, alpha)
  formula: Add on bool, integer, floating, complex
  derivative:
    self: grad

- func: sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: The input minus `alpha` times `other`.
  variants: function, method, inplace, out
  aliases: subtract
  numbers: true
  check: check_sub(?self, ?other, alpha)
  formula: Sub on integer, floating, complex
  derivative:
    self: grad
    other: grad * -alpha.conj()

- func: sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  variants: function, method, inplace, out
  aliases: subtract
  check: check_sub(?self, ?other, alpha)
  formula: Sub on integer, floating, complex
  derivative:
    self: grad

- func: rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: Subtraction the other way round, `other` minus `alpha` times the input.
  variants: function, out
  out: Tensor_out
  check: check_sub(?self, ?other, alpha)
  formula: Sub(other, self, alpha) on integer, floating, complex
  derivative:
    self: grad * -alpha.conj()
    other: grad

- func: rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  variants: function, out
  check: check_sub(?self, ?other, alpha)
  formula: Sub(other, self, alpha) on integer, floating, complex
  derivative:
    self: grad * -alpha.conj()

- func: mul.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The product, element by element.
  variants: function, method, inplace, out
  aliases: multiply
  numbers: true
  formula: Mul on bool, integer, floating, complex
  derivative:
    self: grad * conjugate(other)
    other: grad * conjugate(self)

- func: mul.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: multiply
  formula: Mul on bool, integer, floating, complex
  derivative:
    self: grad * other.conj()

- func: div.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The true quotient, or one that `rounding_mode` rounds by "floor" or "trunc".
  variants: function, method, inplace, out
  aliases: divide, true_divide
  numbers: true
  formula: Div on floating, complex -> float
  derivative:
    self: grad / conjugate(other)
    other: divisor_gradient(grad, self, other)

- func: div.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: divide, true_divide
  formula: Div on floating, complex -> float
  derivative:
    self: grad / other.conj()

- func: div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor
  variants: function, method, inplace, out
  aliases: divide
  out: out_mode
  numbers: true
  formula:
    - Div on floating, complex -> float
    - DivTrunc on integer, floating
    - FloorDivide on integer, floating
  choose: choose_division(rounding_mode)
  derivative:
    self: "rounding_mode ? zeros_alike(grad) : grad / conjugate(other)"
    other: "rounding_mode ? zeros_alike(grad) : divisor_gradient(grad, self, other)"

- func: div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor
  variants: function, method, inplace, out
  aliases: divide
  formula:
    - Div on floating, complex -> float
    - DivTrunc on integer, floating
    - FloorDivide on integer, floating
  choose: choose_division(rounding_mode)
  derivative:
    self: "rounding_mode ? zeros_alike(grad) : grad / other.conj()"

- func: floor_divide(Tensor self, Tensor other) -> Tensor
  doc: The quotient, rounded down.
  variants: function, method, inplace, out
  inplace: floor_divide_.Tensor
  numbers: true
  formula: FloorDivide on integer, floating
  derivative:
    self: zeros_alike(grad)
    other: zeros_alike(grad)

- func: floor_divide.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: FloorDivide on integer, floating
  derivative:
    self: zeros_alike(grad)

- func: remainder.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The remainder of division, with the sign of the divisor, as Python's `%` has it.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: Remainder on integer, floating
  derivative:
    self: grad
    other: -grad * floor_divide(self, other)

- func: remainder.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: Remainder on integer, floating
  derivative:
    self: grad

- func: remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: Remainder on integer, floating
  derivative:
    other: -grad * floor_divide(Tensor::wrap_number(self), other)

- func: fmod.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The remainder of division, with the sign of the dividend.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: Fmod on integer, floating
  derivative:
    self: grad
    other: -grad * div(self, other, "trunc")

- func: fmod.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: Fmod on integer, floating
  derivative:
    self: grad

- func: pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor
  doc: Each element to the power `exponent`.
  variants: function, method, inplace, out
  inplace: pow_.Tensor
  formula: Pow on integer, floating, complex
  node: PowBackward1
  derivative:
    self: base_gradient(grad, self, exponent)
    exponent: exponent_gradient(grad, self, exponent, result)

- func: pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor
  variants: function, method, inplace, out
  inplace: pow_.Scalar
  formula:
    - Pow on bool, integer, floating, complex
    - Square(self) on floating, complex
    - Cube(self) on floating, complex
    - Sqrt(self) on floating, complex
    - Rsqrt(self) on floating, complex
    - Reciprocal(self) on floating, complex
    - InverseSquare(self) on floating, complex
    - Identity(self) on floating, complex
  choose: choose_power
  node: PowBackward0
  derivative:
    self: base_gradient(grad, self, exponent)

- func: pow.Scalar(Scalar self, Tensor exponent) -> Tensor
  variants: function, out
  formula: Pow on bool, integer, floating, complex
  derivative:
    exponent: exponent_gradient(grad, Tensor::wrap_number(self), exponent, result)

- func: float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor
  doc: Each element to the power `exponent`, in double precision.
  variants: function, method, out
  composite: pow(at_full_precision(self, exponent), at_full_precision(exponent, self))

- func: float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor
  variants: function, method, out
  composite: pow(at_full_precision(self, exponent), exponent)

- func: float_power.Scalar(Scalar self, Tensor exponent) -> Tensor
  variants: function, out
  composite: pow(self, at_full_precision(exponent, self))

- func: float_power_.Tensor(Tensor(a!) self, Tensor exponent) -> Tensor(a!)
  doc: Raises each element of a double-precision tensor to the power `exponent`, in place.
  variants: method
  composite: float_power_in_place

- func: float_power_.Scalar(Tensor(a!) self, Scalar exponent) -> Tensor(a!)
  variants: method
  composite: float_power_in_place

- func: atan2(Tensor self, Tensor other) -> Tensor
  doc: The angle, from -pi to pi, of the point whose y is the input and whose x is `other`.
  variants: function, method, inplace, out
  aliases: arctan2
  formula: Atan2 on floating -> float
  derivative:
    self: grad * over_squared_length(other, self)
    other: -grad * over_squared_length(self, other)

- func: hypot(Tensor self, Tensor other) -> Tensor
  doc: The length sqrt(x * x + y * y), without overflow.
  variants: function, method, inplace, out
  formula: Hypot on floating
  derivative:
    self: grad * (self / result)
    other: grad * (other / result)

- func: copysign.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The magnitude of each element, with the sign of `other`.
  variants: function, method, inplace, out
  formula: Copysign on floating -> float
  derivative:
    self: grad * (sign(self) * sign(result))
    other: zeros_alike(grad)

- func: copysign.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: Copysign on floating -> float
  derivative:
    self: grad * (sign(self) * sign(result))

- func: nextafter(Tensor self, Tensor other) -> Tensor
  doc: The next floating-point number after each element, in the direction of `other`.
  variants: function, method, inplace, out
  formula:
    - Nextafter on floating
    - NextafterFloat16 on floating
    - NextafterBFloat16 on floating
  choose: choose_nextafter
  derivative:
    self: where(self == other, 0, grad)
    other: zeros_alike(grad)

- func: ldexp.Tensor(Tensor self, Tensor other) -> Tensor
  doc: Each element times 2 to the power `other`.
  variants: function, method, inplace, out
  inplace: ldexp_
  formula: Ldexp on floating, complex -> float
  derivative:
    self: ldexp(grad, conjugate(other))
    other: grad * conjugate(result) * std::numbers::ln2

- func: logaddexp(Tensor self, Tensor other) -> Tensor
  doc: The logarithm of exp(x) + exp(y), without overflow.
  variants: function, method, out
  formula: Logaddexp on floating, complex
  derivative:
    self: grad * conjugate(sigmoid(self - other))
    other: grad * conjugate(sigmoid(other - self))

- func: logaddexp2(Tensor self, Tensor other) -> Tensor
  doc: The base-2 logarithm of 2 ** x + 2 ** y, without overflow.
  variants: function, method, out
  formula: Logaddexp2 on floating
  derivative:
    self: grad / (1 + exp2(other - self))
    other: grad / (1 + exp2(self - other))

- func: xlogy.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The product x * log(y), which is 0 where x is 0.
  variants: function, method, inplace, out
  aliases: special_xlogy
  out: OutTensor
  formula: Xlogy on floating -> float
  derivative:
    self: where((self == 0) & (other <= 0), 0, xlogy(grad, other))
    other: grad * self / other

- func: xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor
  variants: function, out
  aliases: special_xlogy
  out: OutScalar_Self
  formula: Xlogy on floating -> float
  derivative:
    other: grad * self / other

- func: xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  aliases: special_xlogy
  out: OutScalar_Other
  formula: Xlogy on floating -> float
  derivative:
    self: "other.real() > 0 ? xlogy(grad, other) : where(self == 0, 0, xlogy(grad, other))"

- func: heaviside(Tensor self, Tensor values) -> Tensor
  doc: The step function, 0 below zero and 1 above, and `values` at zero.
  variants: function, method, inplace, out
  check: check_heaviside
  formula: Heaviside on bool, integer, floating

- func: gcd(Tensor self, Tensor other) -> Tensor
  doc: The greatest common divisor of each pair of integers.
  variants: function, method, inplace, out
  formula: Gcd on integer

- func: lcm(Tensor self, Tensor other) -> Tensor
  doc: The least common multiple of each pair of integers.
  variants: function, method, inplace, out
  formula: Lcm on integer

- func: complex(Tensor real, Tensor imag) -> Tensor
  doc: Complex numbers from their real and imaginary parts.
  variants: function, out
  check: check_complex_parts
  formula: MakeComplex on complex -> complex
  derivative:
    real: grad
    imag: grad * -kImaginaryUnit

- func: polar(Tensor abs, Tensor angle) -> Tensor
  doc: Complex numbers from their lengths and angles.
  variants: function, out
  check: check_complex_parts
  formula: Polar on complex -> complex
  derivative:
    abs: grad * complex(cos(angle), -sin(angle))
    angle: grad * conjugate(result * kImaginaryUnit)

- func: lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor
  doc: The point at the fraction `weight` of the way from the input to `end`.
  variants: function, method, inplace, out
  out: Tensor_out
  check: check_lerp_with_weights
  formula: Lerp on floating, complex
  derivative:
    self: grad * conjugate(1 - weight)
    end: grad * conjugate(weight)
    weight: grad * conjugate(end - self)

- func: lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor
  variants: function, method, inplace, out
  check: check_lerp(self, end)
  formula: Lerp on floating, complex
  derivative:
    self: sub(grad, grad, weight.conj())
    end: grad * weight.conj()

- func: addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: The input plus value * tensor1 * tensor2.
  variants: function, method, inplace, out
  formula: Addcmul on integer, floating, complex
  derivative:
    self: grad
    tensor1: grad * conjugate(scaled(tensor2, value))
    tensor2: grad * conjugate(scaled(tensor1, value))

- func: addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: The input plus value * tensor1 / tensor2.
  variants: function, method, inplace, out
  check: check_addcdiv(tensor1, tensor2)
  formula: Addcdiv on floating, complex
  derivative:
    self: grad
    tensor1: scaled(grad, value.conj()) / conjugate(tensor2)
    tensor2: divisor_gradient(scaled(grad, value.conj()), tensor1, tensor2)

- func: bitwise_and.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The bits that are set in both operands.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: BitwiseAnd on bool, integer

- func: bitwise_and.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: BitwiseAnd on bool, integer

- func: bitwise_and.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: BitwiseAnd on bool, integer

- func: bitwise_or.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The bits that are set in either operand.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: BitwiseOr on bool, integer

- func: bitwise_or.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: BitwiseOr on bool, integer

- func: bitwise_or.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: BitwiseOr on bool, integer

- func: bitwise_xor.Tensor(Tensor self, Tensor other) -> Tensor
  doc: The bits that are set in just one operand.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: BitwiseXor on bool, integer

- func: bitwise_xor.Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: BitwiseXor on bool, integer

- func: bitwise_xor.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: BitwiseXor on bool, integer

- func: bitwise_left_shift.Tensor(Tensor self, Tensor other) -> Tensor
  doc: Each integer, shifted left by `other` bits.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: BitwiseLeftShift on integer

- func: bitwise_left_shift.Tensor_Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: BitwiseLeftShift on integer

- func: bitwise_left_shift.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: BitwiseLeftShift on integer

- func: bitwise_right_shift.Tensor(Tensor self, Tensor other) -> Tensor
  doc: Each integer, shifted right by `other` bits, keeping its sign.
  variants: function, method, inplace, out
  out: Tensor_out
  formula: BitwiseRightShift on integer

- func: bitwise_right_shift.Tensor_Scalar(Tensor self, Scalar other) -> Tensor
  variants: function, method, inplace, out
  formula: BitwiseRightShift on integer

- func: bitwise_right_shift.Scalar_Tensor(Scalar self, Tensor other) -> Tensor
  variants: function, out
  formula: BitwiseRightShift on integer

# Python's operators, under the names that torch.ops has for them.

- func: __and__.Tensor(Tensor self, Tensor other) -> Tensor
  variants: none, inplace
  composite: bitwise_and(self, other)

- func: __and__.Scalar(Tensor self, Scalar other) -> Tensor
  variants: none, inplace
  composite: bitwise_and(self, other)

- func: __or__.Tensor(Tensor self, Tensor other) -> Tensor
  variants: none, inplace
  composite: bitwise_or(self, other)

- func: __or__.Scalar(Tensor self, Scalar other) -> Tensor
  variants: none, inplace
  composite: bitwise_or(self, other)

- func: __xor__.Tensor(Tensor self, Tensor other) -> Tensor
  variants: none, inplace
  composite: bitwise_xor(self, other)

- func: __xor__.Scalar(Tensor self, Scalar other) -> Tensor
  variants: none, inplace
  composite: bitwise_xor(self, other)

- func: __lshift__.Tensor(Tensor self, Tensor other) -> Tensor
  variants: none, inplace
  composite: bitwise_left_shift(self, other)

- func: __lshift__.Scalar(Tensor self, Scalar other) -> Tensor
  variants: none, inplace
  composite: bitwise_left_shift(self, other)

- func: __rshift__.Tensor(Tensor self, Tensor other) -> Tensor
  variants: none, inplace
  composite: bitwise_right_shift(self, other)

- func: __rshift__.Scalar(Tensor self, Scalar other) -> Tensor
  variants: none, inplace
  composite: bitwise_right_shift(self, other)
