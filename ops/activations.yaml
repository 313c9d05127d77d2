# Activation functions, each with the fused operator that its gradient calls.

- func: relu(Tensor self) -> Tensor
  doc: Each element, or 0 where it is negative.
  variants: function, method, inplace, out
  formula: Relu on integer, floating
  derivative:
    self: threshold_backward(grad, result, 0)

- func: threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor
  doc: Each element that is above `threshold`, and `value` in the place of the others.
  variants: function, inplace, out
  formula: Threshold on integer, floating -> self
  derivative:
    self: threshold_backward(grad, self, threshold)

- func: threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: ThresholdBackward on integer, floating
  derivative:
    grad_output: threshold_backward(grad, self, threshold)
    self: zeros_alike(grad)

- func: leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor
  doc: Each element, times `negative_slope` where it is negative.
  variants: function, inplace, out
  python_module: nn
  formula: LeakyRelu on floating
  derivative:
    self: leaky_relu_backward(grad, self, negative_slope, false)

- func: leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, bool self_is_result) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: LeakyReluBackward on floating
  derivative:
    grad_output: leaky_relu_backward(grad, self, negative_slope, false)
    self: zeros_alike(grad)

- func: _prelu_kernel(Tensor self, Tensor weight) -> Tensor
  formula: LeakyRelu on floating
  derivative:
    self: where(self > 0, grad, grad * weight)
    weight: where(self > 0, 0, grad * self)

- func: hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor
  doc: Each element, held between `min_val` and `max_val`.
  variants: function, inplace, out
  python_module: nn
  formula: Hardtanh on integer, floating -> self
  derivative:
    self: hardtanh_backward(grad, self, min_val, max_val)

- func: hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: HardtanhBackward on floating
  derivative:
    grad_output: hardtanh_backward(grad, self, min_val, max_val)
    self: zeros_alike(grad)

- func: relu6(Tensor self) -> Tensor
  doc: Each element, held between 0 and 6.
  variants: function, inplace
  python_module: nn
  formula: Relu6 on integer, floating
  derivative:
    self: hardtanh_backward(grad, result, 0, 6)

- func: sigmoid(Tensor self) -> Tensor
  doc: The logistic function 1 / (1 + exp(-x)) of each element.
  variants: function, method, inplace, out
  aliases: special_expit
  formula: Sigmoid on floating, complex -> float
  derivative:
    self: sigmoid_backward(grad, result)

- func: sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: SigmoidBackward on floating, complex
  derivative:
    grad_output: sigmoid_backward(grad, conjugate(output))
    output: conjugate(grad) * grad_output * conjugate(1 - 2 * output)

- func: tanh(Tensor self) -> Tensor
  doc: The hyperbolic tangent of each element.
  variants: function, method, inplace, out
  formula: Tanh on floating, complex -> float
  derivative:
    self: tanh_backward(grad, result)

- func: tanh_backward(Tensor grad_output, Tensor output) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: TanhBackward on floating, complex
  derivative:
    grad_output: tanh_backward(grad, conjugate(output))
    output: conjugate(grad) * grad_output * conjugate(-2 * output)

- func: silu(Tensor self) -> Tensor
  doc: Each element times its sigmoid.
  variants: function, inplace, out
  python_module: nn
  formula: Silu on floating, complex
  derivative:
    self: silu_backward(grad, self)

- func: silu_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: SiluBackward on floating, complex
  derivative:
    grad_output: silu_backward(grad, conjugate(self))
    self: conjugate(grad) * grad_output * conjugate(silu_curvature(self))

- func: gelu(Tensor self, *, str approximate="none") -> Tensor
  doc: Each element times the normal distribution's share below it. `approximate="tanh"` estimates that share.
  variants: function, inplace, out
  python_module: nn
  formula:
    - Gelu on floating
    - TanhGelu on floating
  choose: choose_gelu(approximate)
  derivative:
    self: gelu_backward(grad, self, approximate)

- func: gelu_backward(Tensor grad_output, Tensor self, *, str approximate="none") -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula:
    - GeluBackward on floating
    - TanhGeluBackward on floating
  choose: choose_gelu(approximate)
  derivative:
    grad_output: gelu_backward(grad, self, approximate)
    self: grad * grad_output * gelu_curvature(self, approximate)

- func: softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor
  doc: A smooth `relu`, log(1 + exp(beta * x)) / beta. It is x itself once beta * x passes `threshold`.
  variants: function, out
  python_module: nn
  formula: Softplus on floating
  derivative:
    self: softplus_backward(grad, self, beta, threshold)

- func: softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: SoftplusBackward on floating
  derivative:
    grad_output: softplus_backward(grad, self, beta, threshold)
    self: where(self * beta > threshold, 0, sigmoid_backward(grad * grad_output, sigmoid(self * beta)) * beta)

- func: log_sigmoid(Tensor self) -> Tensor
  doc: The logarithm of each element's sigmoid, without overflow.
  variants: function, out
  python_module: nn
  formula: LogSigmoid on floating
  derivative:
    self: log_sigmoid_backward(grad, self, self)

# PyTorch's gradient reads the buffer. Ours recomputes it, so log_sigmoid() does not come this way.
- func: log_sigmoid_forward(Tensor self) -> (Tensor output, Tensor buffer)
  variants: none
  composite: Tensors<2>{log_sigmoid(self), exp(-abs(self))}

- func: log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: LogSigmoidBackward(grad_output, self) on floating
  derivative:
    grad_output: log_sigmoid_backward(grad, self, self)
    self: sigmoid_backward(-grad * grad_output, sigmoid(self))
    buffer: none

- func: mish(Tensor self) -> Tensor
  doc: Each element times the tanh of its softplus.
  variants: function, inplace, out
  python_module: nn
  formula: Mish on floating
  derivative:
    self: mish_backward(grad, self)

- func: mish_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none
  formula: MishBackward on floating
  derivative:
    grad_output: mish_backward(grad, self)
    self: grad * grad_output * mish_curvature(self)

- func: elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor
  doc: Each element, or alpha * (exp(x) - 1) where it is negative.
  variants: function, inplace, out
  python_module: nn
  formula: Elu on floating
  derivative:
    self: elu_backward(grad, alpha, scale, input_scale, false, self)

- func: elu_backward(Tensor grad_output, Scalar alpha, Scalar scale, Scalar input_scale, bool is_result, Tensor self_or_result) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula:
    - EluBackward on floating
    - EluBackwardFromResult on floating
  choose: choose_elu_backward(is_result)
  derivative:
    grad_output: elu_backward(grad, alpha, scale, input_scale, is_result, self_or_result)
    self_or_result: "where(self_or_result > 0, 0, grad * (is_result ? grad_output : result) * input_scale)"

- func: selu(Tensor self) -> Tensor
  doc: An `elu` that is scaled to keep a mean of 0 and a variance of 1.
  variants: function, inplace
  composite: elu(self, kSeluAlpha, kSeluScale)

- func: celu(Tensor self, Scalar alpha=1.0) -> Tensor
  doc: Each element, or alpha * (exp(x / alpha) - 1) where it is negative.
  variants: function, inplace, out
  check: check_celu(alpha)
  formula: Celu on floating
  derivative:
    self: elu_backward(grad, alpha, 1, 1 / alpha.to_double(), false, self)

- func: hardsigmoid(Tensor self) -> Tensor
  doc: The line x / 6 + 1 / 2, held between 0 and 1.
  variants: function, inplace, out
  python_module: nn
  formula: Hardsigmoid on floating
  derivative:
    self: hardsigmoid_backward(grad, self)

- func: hardsigmoid_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: HardsigmoidBackward on floating
  derivative:
    grad_output: hardsigmoid_backward(grad, self)
    self: zeros_alike(grad)

- func: hardswish(Tensor self) -> Tensor
  doc: Each element times its `hardsigmoid`.
  variants: function, inplace, out
  python_module: nn
  formula: Hardswish on floating
  derivative:
    self: hardswish_backward(grad, self)

- func: hardswish_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none, out
  formula: HardswishBackward on floating
  derivative:
    grad_output: hardswish_backward(grad, self)
    self: where(abs(self) < 3, grad * grad_output / 3, 0)

- func: hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor
  doc: Each element, or 0 where it is within `lambd` of 0.
  variants: function, method, out
  formula: Hardshrink on floating
  derivative:
    self: hardshrink_backward(grad, self, lambd)

- func: hardshrink_backward(Tensor grad_out, Tensor self, Scalar lambd) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: ShrinkBackward on floating
  derivative:
    grad_out: hardshrink_backward(grad, self, lambd)
    self: zeros_alike(grad)

- func: softshrink(Tensor self, Scalar lambd=0.5) -> Tensor
  doc: Each element, moved towards 0 by `lambd` and no further.
  variants: function, out
  python_module: nn
  check: check_softshrink(lambd)
  formula: Softshrink on floating
  derivative:
    self: softshrink_backward(grad, self, lambd)

- func: softshrink_backward(Tensor grad_output, Tensor self, Scalar lambd) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  formula: ShrinkBackward on floating
  derivative:
    grad_output: softshrink_backward(grad, self, lambd)
    self: zeros_alike(grad)

- func: prelu(Tensor self, Tensor weight) -> Tensor
  doc: A `leaky_relu` whose slopes are in `weight`, one for each channel or one for all.
  variants: function, method
  composite: prelu

- func: glu(Tensor self, int dim=-1) -> Tensor
  doc: The first half along `dim`, times the sigmoid of the second.
  variants: function, out
  python_module: nn
  composite: glu
  widen: true

- func: glu_backward(Tensor grad_output, Tensor self, int dim) -> Tensor
  variants: none, out
  out: grad_input(grad_input)
  composite: glu_backward
  widen: true
