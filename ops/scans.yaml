# Running reductions along one dimension.

- func: cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  doc: The running sum along `dim`.
  variants: function, method, inplace, out
  shape: accumulation_shape
  cpu: cumsum_kernel
  cuda: cumsum_kernel
  derivative:
    self: reverse_cumsum(grad, dim)

- func: cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  doc: The running product along `dim`.
  variants: function, method, inplace, out
  shape: accumulation_shape
  cpu: cumprod_kernel
  cuda: cumprod_kernel
  derivative:
    self: cumprod_backward(grad, self, result, dim)

- func: cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)
  doc: The running maximum along `dim`, and where each was found.
  variants: function, method, out
  shape: running_extreme_shapes
  cpu: cummax_kernel
  cuda: cummax_kernel
  dtypes: bool, integer, floating
  derivative:
    self: scatter_add(zeros(grad.sizes(), grad.options()), dim, indices, grad)

- func: cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)
  doc: The running minimum along `dim`, and where each was found.
  variants: function, method, out
  shape: running_extreme_shapes
  cpu: cummin_kernel
  cuda: cummin_kernel
  dtypes: bool, integer, floating
  derivative:
    self: scatter_add(zeros(grad.sizes(), grad.options()), dim, indices, grad)

- func: logcumsumexp(Tensor self, int dim) -> Tensor
  doc: The running `logsumexp` along `dim`.
  variants: function, method, out
  shape: impl::accumulation_shape(self, dim, std::nullopt)
  cpu: logcumsumexp_kernel
  cuda: logcumsumexp_kernel
  dtypes: floating, complex
  derivative:
    self: logcumsumexp_backward(grad, self, result, dim)
