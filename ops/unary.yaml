# Element-wise functions of one tensor. See activations.yaml for tanh and sigmoid, and special.yaml for the rarer ones.

- func: neg(Tensor self) -> Tensor
  doc: Each element with the opposite sign.
  variants: function, method, inplace, out
  aliases: negative
  check: check_neg
  formula: Neg on integer, floating, complex
  derivative:
    self: -grad

- func: positive(Tensor(a) self) -> Tensor(a)
  doc: The input itself, as unary plus gives it.
  variants: function, method
  check: check_positive
  composite: self

- func: abs(Tensor self) -> Tensor
  doc: The magnitude of each element.
  variants: function, method, inplace, out
  aliases: absolute
  formula: Abs on integer, floating, complex -> real
  derivative:
    self: grad * sgn(self)

- func: sign(Tensor self) -> Tensor
  doc: For each element -1, 0 or 1, as it is negative, zero or positive.
  variants: function, method, inplace, out
  check: check_sign
  formula: Sgn on bool, integer, floating
  derivative:
    self: zeros_alike(grad)

- func: sgn(Tensor self) -> Tensor
  doc: Each element divided by its magnitude, or 0. Unlike `sign`, it takes complex numbers.
  variants: function, method, inplace, out
  formula: Sgn on bool, integer, floating, complex
  derivative:
    self: sgn_gradient(grad, self, result)

- func: angle(Tensor self) -> Tensor
  doc: The angle of each complex number, from -pi to pi.
  variants: function, method, out
  formula: Angle on floating, complex -> float real
  derivative:
    self: angle_gradient(grad, self)

- func: _conj_physical(Tensor self) -> Tensor
  variants: function, method, out
  formula: ConjPhysical on bool, integer, floating, complex
  derivative:
    self: conjugate(grad)

- func: conj_physical(Tensor self) -> Tensor
  doc: The complex conjugates, computed at once where `conj` is lazy.
  variants: function, method, inplace, out
  composite: conjugate(self)

- func: bitwise_not(Tensor self) -> Tensor
  doc: Each integer or bool with its bits inverted.
  variants: function, method, inplace, out
  formula: BitwiseNot on bool, integer

- func: floor(Tensor self) -> Tensor
  doc: Each element rounded down.
  variants: function, method, inplace, out
  formula: Floor on integer, floating
  derivative:
    self: zeros_alike(grad)

- func: ceil(Tensor self) -> Tensor
  doc: Each element rounded up.
  variants: function, method, inplace, out
  formula: Ceil on integer, floating
  derivative:
    self: zeros_alike(grad)

- func: trunc(Tensor self) -> Tensor
  doc: Each element rounded towards zero.
  variants: function, method, inplace, out
  aliases: fix
  formula: Trunc on integer, floating
  derivative:
    self: zeros_alike(grad)

- func: round(Tensor self) -> Tensor
  doc: Each element rounded to `decimals` places, with halves going to even.
  variants: function, method, inplace, out
  formula: Round on integer, floating
  derivative:
    self: zeros_alike(grad)

- func: round.decimals(Tensor self, *, int decimals) -> Tensor
  variants: function, method, inplace, out
  formula: RoundDecimals on floating
  derivative:
    self: zeros_alike(grad)

- func: frac(Tensor self) -> Tensor
  doc: The fractional part of each element, with its sign.
  variants: function, method, inplace, out
  formula: Frac on floating
  derivative:
    self: grad

- func: reciprocal(Tensor self) -> Tensor
  doc: One divided by each element.
  variants: function, method, inplace, out
  formula: Reciprocal on floating, complex -> float
  derivative:
    self: -grad * conjugate(result * result)

- func: square(Tensor self) -> Tensor
  doc: Each element times itself.
  variants: function, method, inplace, out
  composite: pow(self, 2)

- func: sqrt(Tensor self) -> Tensor
  doc: The square root of each element.
  variants: function, method, inplace, out
  formula: Sqrt on floating, complex -> float
  derivative:
    self: grad / (2 * conjugate(result))

- func: rsqrt(Tensor self) -> Tensor
  doc: One divided by the square root of each element.
  variants: function, method, inplace, out
  formula: Rsqrt on floating, complex -> float
  derivative:
    self: -0.5 * grad * conjugate(pow(result, 3))

- func: exp(Tensor self) -> Tensor
  doc: The exponential of each element.
  variants: function, method, inplace, out
  formula: Exp on floating, complex -> float
  derivative:
    self: grad * conjugate(result)

- func: exp2(Tensor self) -> Tensor
  doc: Two to the power of each element.
  variants: function, method, inplace, out
  aliases: special_exp2
  formula: Exp2 on floating, complex -> float
  derivative:
    self: grad * conjugate(result) * std::numbers::ln2

- func: expm1(Tensor self) -> Tensor
  doc: The exponential minus 1, accurate near zero.
  variants: function, method, inplace, out
  aliases: special_expm1
  formula: Expm1 on floating, complex -> float
  derivative:
    self: grad * (conjugate(result) + 1)

- func: log(Tensor self) -> Tensor
  doc: The natural logarithm of each element.
  variants: function, method, inplace, out
  formula: Log on floating, complex -> float
  derivative:
    self: grad / conjugate(self)

- func: log2(Tensor self) -> Tensor
  doc: The base-2 logarithm of each element.
  variants: function, method, inplace, out
  formula: Log2 on floating, complex -> float
  derivative:
    self: grad / (conjugate(self) * std::numbers::ln2)

- func: log10(Tensor self) -> Tensor
  doc: The base-10 logarithm of each element.
  variants: function, method, inplace, out
  formula: Log10 on floating, complex -> float
  derivative:
    self: grad / (conjugate(self) * std::numbers::ln10)

- func: log1p(Tensor self) -> Tensor
  doc: The logarithm of 1 + x, accurate near zero.
  variants: function, method, inplace, out
  aliases: special_log1p
  formula: Log1p on floating, complex -> float
  derivative:
    self: grad / (conjugate(self) + 1)

- func: erf(Tensor self) -> Tensor
  doc: The error function of each element.
  variants: function, method, inplace, out
  aliases: special_erf
  formula: Erf on floating -> float
  derivative:
    self: grad * erf_slope(self)

- func: sin(Tensor self) -> Tensor
  doc: The sine of each element, in radians.
  variants: function, method, inplace, out
  formula: Sin on floating, complex -> float
  derivative:
    self: grad * conjugate(cos(self))

- func: sinc(Tensor self) -> Tensor
  doc: The function sin(pi x) / (pi x), which is 1 at 0.
  variants: function, method, inplace, out
  aliases: special_sinc
  formula: Sinc on floating, complex -> float
  derivative:
    self: grad * conjugate(sinc_slope(self, result))

- func: cos(Tensor self) -> Tensor
  doc: The cosine of each element, in radians.
  variants: function, method, inplace, out
  formula: Cos on floating, complex -> float
  derivative:
    self: grad * -conjugate(sin(self))

- func: tan(Tensor self) -> Tensor
  doc: The tangent of each element, in radians.
  variants: function, method, inplace, out
  formula: Tan on floating, complex -> float
  derivative:
    self: grad * conjugate(1 + result * result)

- func: asin(Tensor self) -> Tensor
  doc: The inverse sine of each element.
  variants: function, method, inplace, out
  aliases: arcsin
  formula: Asin on floating, complex -> float
  derivative:
    self: grad * conjugate(rsqrt(1 - self * self))

- func: acos(Tensor self) -> Tensor
  doc: The inverse cosine of each element.
  variants: function, method, inplace, out
  aliases: arccos
  formula: Acos on floating, complex -> float
  derivative:
    self: grad * -conjugate(rsqrt(1 - self * self))

- func: atan(Tensor self) -> Tensor
  doc: The inverse tangent of each element.
  variants: function, method, inplace, out
  aliases: arctan
  formula: Atan on floating, complex -> float
  derivative:
    self: grad / conjugate(1 + self * self)

- func: sinh(Tensor self) -> Tensor
  doc: The hyperbolic sine of each element.
  variants: function, method, inplace, out
  formula: Sinh on floating, complex -> float
  derivative:
    self: grad * conjugate(cosh(self))

- func: cosh(Tensor self) -> Tensor
  doc: The hyperbolic cosine of each element.
  variants: function, method, inplace, out
  formula: Cosh on floating, complex -> float
  derivative:
    self: grad * conjugate(sinh(self))

- func: asinh(Tensor self) -> Tensor
  doc: The inverse hyperbolic sine of each element.
  variants: function, method, inplace, out
  aliases: arcsinh
  formula: Asinh on floating, complex -> float
  derivative:
    self: grad * conjugate(rsqrt(self * self + 1))

# Two roots keep to the branch that a complex acosh takes.
- func: acosh(Tensor self) -> Tensor
  doc: The inverse hyperbolic cosine of each element.
  variants: function, method, inplace, out
  aliases: arccosh
  formula: Acosh on floating, complex -> float
  derivative:
    self: "grad * conjugate(self.is_complex() ? rsqrt(self + 1) * rsqrt(self - 1) : rsqrt(self * self - 1))"

- func: atanh(Tensor self) -> Tensor
  doc: The inverse hyperbolic tangent of each element.
  variants: function, method, inplace, out
  aliases: arctanh
  formula: Atanh on floating, complex -> float
  derivative:
    self: grad / conjugate(1 - self * self)

- func: deg2rad(Tensor self) -> Tensor
  doc: Degrees as radians.
  variants: function, method, inplace, out
  formula: Deg2rad on floating -> float
  derivative:
    self: deg2rad(grad)

- func: rad2deg(Tensor self) -> Tensor
  doc: Radians as degrees.
  variants: function, method, inplace, out
  formula: Rad2deg on floating -> float
  derivative:
    self: rad2deg(grad)

- func: nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor
  doc: Replaces NaN and the infinities, by default with 0 and the dtype's extremes.
  variants: function, method, inplace, out
  primitive: nan_to_num
  derivative:
    self: grad * isfinite(self)

- func: _nan_to_num(Tensor self, Tensor nan, Tensor posinf, Tensor neginf) -> Tensor
  variants: none
  formula: NanToNum on floating, complex -> self

- func: frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)
  doc: Splits each element into a mantissa of magnitude from 0.5 up to 1, and a power of 2.
  variants: function, method, out
  out: Tensor_out
  composite: frexp

- func: _frexp_exponent(Tensor self) -> Tensor
  variants: none
  formula: FrexpExponent on floating
  derivative: none
