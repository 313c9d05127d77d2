# Pooling in one to three dimensions. The public operators check their arguments and call one of the first three,
# which work on as many of the last dimensions as output_size has.

# An empty kernel_size asks for adaptive windows. Without with_indices the second result is undefined.
- func: _max_pool(Tensor self, int[] output_size, int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool with_indices) -> (Tensor, Tensor)
  variants: none
  shape: max_pool_shape
  cpu: max_pool_kernel
  dtypes: integer, floating
  widen: true
  derivative:
    self: _scatter_planes(grad, result1, self.sizes().last(output_size.size()), true)

# Zeros, with each element of self written or added at its index within its plane.
- func: _scatter_planes(Tensor self, Tensor indices, int[] output_size, bool accumulate) -> Tensor
  variants: none
  shape: scatter_planes_shape
  cpu: scatter_planes_kernel
  dtypes: floating
  widen: true
  derivative:
    self: gather_planes(grad, indices, output_size.size())

# An empty kernel_size asks for adaptive windows. The transpose takes a gradient back to the input's size.
- func: _avg_pool(Tensor self, int[] output_size, int[] kernel_size, int[] stride, int[] padding, bool count_include_pad, int? divisor_override, bool transposed) -> Tensor
  variants: none
  shape: avg_pool_shape
  cpu: avg_pool_kernel
  widen: true
  derivative:
    self: _avg_pool(grad, self.sizes().last(output_size.size()), kernel_size, stride, padding, count_include_pad, divisor_override, !transposed)

- func: max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, int[1] dilation=1, bool ceil_mode=False) -> Tensor
  composite: impl::max_pool(self, 1, kernel_size, stride, padding, dilation, ceil_mode, false)[0]

- func: max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, int[1] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  composite: impl::max_pool(self, 1, kernel_size, stride, padding, dilation, ceil_mode, true)

- func: max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> Tensor
  composite: impl::max_pool(self, 2, kernel_size, stride, padding, dilation, ceil_mode, false)[0]

- func: max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  python_module: nn
  composite: impl::max_pool(self, 2, kernel_size, stride, padding, dilation, ceil_mode, true)

- func: max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor
  variants: none
  composite: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 2), true)

- func: max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> Tensor
  composite: impl::max_pool(self, 3, kernel_size, stride, padding, dilation, ceil_mode, false)[0]

- func: max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  python_module: nn
  composite: impl::max_pool(self, 3, kernel_size, stride, padding, dilation, ceil_mode, true)

- func: max_pool3d_with_indices_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, int[3] dilation, bool ceil_mode, Tensor indices) -> Tensor
  variants: none
  composite: _scatter_planes(grad_output, indices, impl::spatial_sizes(self, 3), true)

- func: adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)
  composite: impl::adaptive_max_pool(self, 1, output_size)

- func: adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)
  python_module: nn
  composite: impl::adaptive_max_pool(self, 2, output_size)

- func: adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)
  python_module: nn
  composite: impl::adaptive_max_pool(self, 3, output_size)

- func: max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::max_unpool(self, indices, 2, output_size)

- func: max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding) -> Tensor
  variants: function, out
  python_module: nn
  composite: max_unpool3d

- func: avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, bool ceil_mode=False, bool count_include_pad=True) -> Tensor
  composite: impl::avg_pool(self, 1, kernel_size, stride, padding, ceil_mode, count_include_pad, std::nullopt)

- func: avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::avg_pool(self, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)

- func: avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  variants: none
  composite: _avg_pool(grad_output, impl::spatial_sizes(self, 2), kernel_size, stride, padding, count_include_pad, divisor_override, true)

- func: avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::avg_pool(self, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)

- func: avg_pool3d_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  variants: none
  composite: _avg_pool(grad_output, impl::spatial_sizes(self, 3), kernel_size, stride, padding, count_include_pad, divisor_override, true)

- func: adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor
  composite: impl::adaptive_avg_pool(self, 1, output_size)

- func: adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::adaptive_avg_pool(self, 2, output_size)

- func: _adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor
  composite: adaptive_avg_pool2d(self, output_size)

- func: adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor
  variants: function, out
  python_module: nn
  composite: impl::adaptive_avg_pool(self, 3, output_size)

- func: _adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor
  composite: adaptive_avg_pool3d(self, output_size)
