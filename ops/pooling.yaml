# Pooling in one to three dimensions. The public operators check their arguments and call one of the first three,
# which work on as many of the last dimensions as output_size has.

# An empty kernel_size asks for adaptive windows. Without with_indices the second result is undefined.
- func: _max_pool(Tensor self, int[] output_size, int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool with_indices) -> (Tensor, Tensor)
  variants: none
  shape: max_pool_shape
  cpu: max_pool_kernel
  cuda: max_pool_kernel
  defers: true
  dtypes: integer, floating
  widen: true

# Zeros, with each element of self written or added at its index within its plane.
- func: _scatter_planes(Tensor self, Tensor indices, int[] output_size, bool accumulate) -> Tensor
  variants: none
  shape: scatter_planes_shape
  cpu: scatter_planes_kernel
  cuda: scatter_planes_kernel
  dtypes: floating
  widen: true

# An empty kernel_size asks for adaptive windows. The transpose takes a gradient back to the input's size.
- func: _avg_pool(Tensor self, int[] output_size, int[] kernel_size, int[] stride, int[] padding, bool count_include_pad, int? divisor_override, bool transposed) -> Tensor
  variants: none
  shape: avg_pool_shape
  cpu: avg_pool_kernel
  cuda: avg_pool_kernel
  defers: true
  widen: true

- func: max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, int[1] dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each sliding window of each sequence.
  composite: "impl::needs_indices(self) ? max_pool1d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[0] : impl::max_pool(self, 1, kernel_size, stride, padding, dilation, ceil_mode, false)[0]"

- func: max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, int[1] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  doc: Like `max_pool1d`, and also returns where each maximum was.
  composite: max_pool1d_with_indices

- func: max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each sliding window of each image.
  composite: "impl::needs_indices(self) ? max_pool2d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[0] : impl::max_pool(self, 2, kernel_size, stride, padding, dilation, ceil_mode, false)[0]"

- func: max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  doc: Like `max_pool2d`, and also returns where each maximum was.
  python_module: nn
  primitive: impl::max_pool(self, 2, kernel_size, stride, padding, dilation, ceil_mode, true)
  derivative:
    self: max_pool2d_with_indices_backward(grad, self, kernel_size, stride, padding, dilation, ceil_mode, result1)

- func: max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor
  variants: none
  primitive: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 2), true)
  derivative:
    grad_output: gather_planes(grad, indices, 2)
    self: zeros_alike(grad)

- func: max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> Tensor
  doc: The maximum of each sliding window of each volume.
  composite: "impl::needs_indices(self) ? max_pool3d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[0] : impl::max_pool(self, 3, kernel_size, stride, padding, dilation, ceil_mode, false)[0]"

- func: max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  doc: Like `max_pool3d`, and also returns where each maximum was.
  python_module: nn
  primitive: impl::max_pool(self, 3, kernel_size, stride, padding, dilation, ceil_mode, true)
  derivative:
    self: max_pool3d_with_indices_backward(grad, self, kernel_size, stride, padding, dilation, ceil_mode, result1)

- func: max_pool3d_with_indices_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, int[3] dilation, bool ceil_mode, Tensor indices) -> Tensor
  variants: none
  primitive: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 3), true)
  derivative:
    grad_output: gather_planes(grad, indices, 3)
    self: zeros_alike(grad)

- func: adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)
  doc: The maxima of as many windows of each sequence as `output_size` asks for.
  composite: adaptive_max_pool1d

- func: adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)
  doc: The maxima of as many windows of each image as `output_size` asks for.
  python_module: nn
  primitive: impl::adaptive_max_pool(self, 2, output_size)
  derivative:
    self: adaptive_max_pool2d_backward(grad, self, result1)

- func: adaptive_max_pool2d_backward(Tensor grad_output, Tensor self, Tensor indices) -> Tensor
  variants: none
  primitive: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 2), true)
  derivative:
    grad_output: gather_planes(grad, indices, 2)
    self: zeros_alike(grad)

- func: adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)
  doc: The maxima of as many windows of each volume as `output_size` asks for.
  python_module: nn
  primitive: impl::adaptive_max_pool(self, 3, output_size)
  derivative:
    self: adaptive_max_pool3d_backward(grad, self, result1)

- func: adaptive_max_pool3d_backward(Tensor grad_output, Tensor self, Tensor indices) -> Tensor
  variants: none
  primitive: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 3), true)
  derivative:
    grad_output: gather_planes(grad, indices, 3)
    self: zeros_alike(grad)

- func: max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor
  doc: Puts pooled values back at their `indices` in an image of zeros.
  variants: function, out
  python_module: nn
  primitive: impl::max_unpool(self, indices, 2, output_size)
  derivative:
    self: gather_planes(grad, indices, 2)

- func: max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding) -> Tensor
  doc: Puts pooled values back at their `indices` in a volume of zeros.
  variants: function, out
  python_module: nn
  primitive: max_unpool3d
  derivative:
    self: gather_planes(grad, indices, 3)

- func: avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, bool ceil_mode=False, bool count_include_pad=True) -> Tensor
  doc: The mean of each sliding window of each sequence.
  composite: avg_pool1d

- func: avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  doc: The mean of each sliding window of each image.
  variants: function, out
  python_module: nn
  primitive: impl::avg_pool(self, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
  derivative:
    self: avg_pool2d_backward(grad, self, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)

- func: avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  variants: none
  primitive: _avg_pool(grad_output, impl::spatial_sizes(self, 2), kernel_size, stride, padding, count_include_pad, divisor_override, true)
  derivative:
    grad_output: avg_pool2d(grad, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    self: zeros_alike(grad)

- func: avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  doc: The mean of each sliding window of each volume.
  variants: function, out
  python_module: nn
  primitive: impl::avg_pool(self, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
  derivative:
    self: avg_pool3d_backward(grad, self, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)

- func: avg_pool3d_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  variants: none
  primitive: _avg_pool(grad_output, impl::spatial_sizes(self, 3), kernel_size, stride, padding, count_include_pad, divisor_override, true)
  derivative:
    grad_output: avg_pool3d(grad, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    self: zeros_alike(grad)

- func: adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor
  doc: The means of as many windows of each sequence as `output_size` asks for.
  composite: adaptive_avg_pool1d

- func: adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor
  doc: The means of as many windows of each image as `output_size` asks for.
  variants: function, out
  python_module: nn
  composite: "impl::is_global(self, 2, output_size) ? impl::global_mean(self, 2) : _adaptive_avg_pool2d(self, output_size)"

- func: _adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor
  primitive: impl::adaptive_avg_pool(self, 2, output_size)
  derivative:
    self: _adaptive_avg_pool2d_backward(grad, self)

- func: _adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none
  primitive: _avg_pool(grad_output, impl::spatial_sizes(self, 2), {}, {}, {}, false, std::nullopt, true)
  derivative:
    grad_output: _adaptive_avg_pool2d(grad, grad_output.sizes().last(2))
    self: zeros_alike(grad)

- func: adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor
  doc: The means of as many windows of each volume as `output_size` asks for.
  variants: function, out
  python_module: nn
  composite: "impl::is_global(self, 3, output_size) ? impl::global_mean(self, 3) : _adaptive_avg_pool3d(self, output_size)"

- func: _adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor
  primitive: impl::adaptive_avg_pool(self, 3, output_size)
  derivative:
    self: _adaptive_avg_pool3d_backward(grad, self)

- func: _adaptive_avg_pool3d_backward(Tensor grad_output, Tensor self) -> Tensor
  variants: none
  primitive: _avg_pool(grad_output, impl::spatial_sizes(self, 3), {}, {}, {}, false, std::nullopt, true)
  derivative:
    grad_output: _adaptive_avg_pool3d(grad, grad_output.sizes().last(3))
    self: zeros_alike(grad)
