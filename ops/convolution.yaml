# Convolutions in one to three dimensions, and their patches as matrices.

- func: convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor
  doc: A plain or transposed convolution in one, two or three dimensions.
  shape: convolution_shape
  cpu: convolution_kernel
  cuda: convolution_kernel
  defers: true
  accepts: misaligned
  dtypes: integer, floating
  contiguous: bias
  derivative:
    input, weight, bias: convolution_backward(grad, input, weight, std::nullopt, stride, padding, dilation, transposed, output_padding, groups, grad_input_mask)

- func: convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  variants: none
  primitive: convolution_backward
  derivative:
    grad_output, input, weight: convolution_double_backward({grad0, grad1, grad2}, grad_output, input, weight, stride, padding, dilation, transposed, output_padding, groups, grad_input_mask)

# The padding comes before the input, and the output's spatial size decides how much follows it.
- func: _sized_convolution(Tensor input, Tensor weight, Tensor? bias, int[] output_size, int[] stride, int[] padding, int[] dilation, bool transposed, int groups) -> Tensor
  variants: none
  shape: sized_convolution_shape
  cpu: sized_convolution_kernel
  cuda: sized_convolution_kernel
  defers: true
  accepts: misaligned
  dtypes: integer, floating
  contiguous: bias
  widen: true

- func: _convolution_weight_gradient(Tensor grad_output, Tensor input, int[] weight_size, int[] stride, int[] padding, int[] dilation, int groups, MemoryFormat memory_format) -> Tensor
  variants: none
  shape: convolution_weight_gradient_shape
  cpu: convolution_weight_gradient_kernel
  cuda: convolution_weight_gradient_kernel
  defers: true
  dtypes: floating
  widen: true

- func: conv1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, SymInt[1] padding=0, SymInt[1] dilation=1, SymInt groups=1) -> Tensor
  doc: Slides filters of shape (out, in / groups, width) along sequences, without flipping them.
  composite: conv1d

- func: conv1d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, str padding="valid", SymInt[1] dilation=1, SymInt groups=1) -> Tensor
  composite: conv1d

- func: conv2d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, SymInt[2] padding=0, SymInt[2] dilation=1, SymInt groups=1) -> Tensor
  doc: Slides filters of shape (out, in / groups, height, width) over images, without flipping them.
  composite: conv2d

- func: conv2d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, str padding="valid", SymInt[2] dilation=1, SymInt groups=1) -> Tensor
  composite: conv2d

- func: conv3d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, SymInt[3] padding=0, SymInt[3] dilation=1, SymInt groups=1) -> Tensor
  doc: Slides filters of shape (out, in / groups, depth, height, width) through volumes, without flipping them.
  composite: conv3d

- func: conv3d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, str padding="valid", SymInt[3] dilation=1, SymInt groups=1) -> Tensor
  composite: conv3d

- func: conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=1, SymInt[1] padding=0, SymInt[1] output_padding=0, SymInt groups=1, SymInt[1] dilation=1) -> Tensor
  doc: The adjoint of `conv1d`, with filters of shape (in, out / groups, width).
  composite: conv_transpose1d

- func: conv_transpose2d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=1, SymInt[2] padding=0, SymInt[2] output_padding=0, SymInt groups=1, SymInt[2] dilation=1) -> Tensor
  doc: The adjoint of `conv2d`, with filters of shape (in, out / groups, height, width).
  composite: conv_transpose2d

- func: conv_transpose3d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=1, SymInt[3] padding=0, SymInt[3] output_padding=0, SymInt groups=1, SymInt[3] dilation=1) -> Tensor
  doc: The adjoint of `conv3d`, with filters of shape (in, out / groups, depth, height, width).
  composite: conv_transpose3d

- func: im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor
  doc: Each sliding patch of an image, as a column.
  variants: function, out
  python_module: nn
  primitive: im2col
  derivative:
    self: col2im(grad, self.sizes().last(2), kernel_size, dilation, padding, stride)

- func: col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor
  doc: Adds columns back into the patches of an image, as the adjoint of `im2col`.
  variants: function, out
  python_module: nn
  primitive: col2im
  widen: true
  derivative:
    self: im2col(grad, kernel_size, dilation, padding, stride)
