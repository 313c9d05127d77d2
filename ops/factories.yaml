# New tensors, made from sizes and numbers.

- func: empty.memory_format(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: A tensor whose elements are not initialised.
  variants: function, out
  out: out
  primitive: empty

- func: empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: An uninitialised tensor with these strides.
  primitive: empty_strided

- func: empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: An uninitialised, dense tensor whose dimensions lie in memory in the order `physical_layout`.
  primitive: empty_permuted

- func: zeros(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A tensor full of zeros.
  variants: function, out
  primitive: zeros

- func: ones(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A tensor full of ones.
  variants: function, out
  primitive: impl::full(size, 1.0, options)

- func: full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A tensor full of `fill_value`.
  variants: function, out
  primitive: full

- func: scalar_tensor(Scalar s, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A number as a tensor with no dimensions.
  primitive: impl::full(IntSpan(), s, options.with_defaults(default_dtype()))

- func: eye(SymInt n, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A matrix with ones on its main diagonal, and zeros elsewhere.
  variants: function, out
  primitive: impl::eye(n, n, options)

- func: eye.m(SymInt n, SymInt m, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: eye

# With another tensor's sizes, order in memory, dtype and device.

- func: empty_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: An uninitialised tensor with the input's shape, dtype and device.
  primitive: empty_like
  accepts: all
  derivative: none

- func: zeros_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: Zeros with the input's shape, dtype and device.
  primitive: zeros_like
  accepts: all
  derivative: none

- func: ones_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: Ones with the input's shape, dtype and device.
  primitive: impl::full_like(self, 1, options, memory_format)
  accepts: all
  derivative: none

- func: full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: A tensor full of `fill_value`, with the input's shape, dtype and device.
  primitive: full_like
  accepts: all
  derivative: none

# With another tensor's dtype and device.

- func: new_empty(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: An uninitialised tensor with this one's dtype and device.
  variants: method
  primitive: impl::empty(size, options.with_defaults(self.options()), std::nullopt)
  accepts: all
  derivative: none

- func: new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: An uninitialised tensor with the given strides, and this one's dtype and device.
  variants: method
  primitive: impl::empty_strided(size, stride, options.with_defaults(self.options()))
  accepts: all
  derivative: none

- func: new_zeros(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Zeros with this tensor's dtype and device.
  variants: method
  primitive: impl::zeros(size, options.with_defaults(self.options()))
  accepts: all
  derivative: none

- func: new_ones(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Ones with this tensor's dtype and device.
  variants: method
  primitive: impl::full(size, 1.0, options.with_defaults(self.options()))
  accepts: all
  derivative: none

- func: new_full(Tensor self, SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A tensor full of `fill_value`, with this one's dtype and device.
  variants: method
  primitive: impl::full(size, fill_value, options.with_defaults(self.options()))
  accepts: all
  derivative: none

# Progressions.

- func: arange(Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The numbers from `start` in steps of `step`, stopping before `end`.
  variants: function, out
  composite: arange(0, end, 1, options)

- func: arange.start(Scalar start, Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: arange(start, end, 1, options)

- func: arange.start_step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  out: start_out
  shape: arange_shape
  cpu: progression_kernel
  cuda: progression_kernel

- func: range.step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The numbers from `start` in steps of `step`, up to and including `end`.
  variants: function, out
  out: out
  shape: range_shape
  cpu: progression_kernel
  cuda: progression_kernel

- func: linspace(Scalar start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Evenly spaced numbers, `steps` of them, from `start` to `end`.
  variants: function, out
  shape: linspace_shape
  cpu: linspace_kernel
  cuda: linspace_kernel

- func: linspace.Tensor_Tensor(Tensor start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: linspace(endpoint(start, options), endpoint(end, options), steps, options)

- func: linspace.Tensor_Scalar(Tensor start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: linspace(endpoint(start, options), end, steps, options)

- func: linspace.Scalar_Tensor(Scalar start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: linspace(start, endpoint(end, options), steps, options)

- func: logspace(Scalar start, Scalar end, int steps, float base=10.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The powers of `base` whose exponents are evenly spaced from `start` to `end`.
  variants: function, out
  shape: impl::linspace_shape(start, end, steps, options)
  cpu: logspace_kernel
  cuda: logspace_kernel

- func: logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: logspace(endpoint(start, options), endpoint(end, options), steps, base, options)

- func: logspace.Tensor_Scalar(Tensor start, Scalar end, int steps, float base=10.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: logspace(endpoint(start, options), end, steps, base, options)

- func: logspace.Scalar_Tensor(Scalar start, Tensor end, int steps, float base=10.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  composite: logspace(start, endpoint(end, options), steps, base, options)

# Tables that are computed on the CPU and then moved to their device.

- func: tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The rows and columns of a matrix's lower triangle, as two rows.
  primitive: tril_indices

- func: triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The rows and columns of a matrix's upper triangle, as two rows.
  primitive: triu_indices

- func: hann_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A raised cosine that falls to zero at its ends.
  composite: hann_window(window_length, true, options)

- func: hann_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  primitive: hann_window

- func: hamming_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The raised cosine alpha - beta * cos(2 pi n / N).
  composite: hamming_window(window_length, true, options)

- func: hamming_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: hamming_window(window_length, periodic, 0.54, options)

- func: hamming_window.periodic_alpha(int window_length, bool periodic, float alpha, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: hamming_window(window_length, periodic, alpha, 0.46, options)

- func: hamming_window.periodic_alpha_beta(int window_length, bool periodic, float alpha, float beta, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  primitive: hamming_window

- func: bartlett_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A triangular window.
  composite: bartlett_window(window_length, true, options)

- func: bartlett_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  primitive: bartlett_window

- func: blackman_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A window of three cosine terms, with low side lobes.
  composite: blackman_window(window_length, true, options)

- func: blackman_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  primitive: blackman_window

- func: kaiser_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: A window from the Bessel function I0, which narrows as `beta` grows.
  composite: kaiser_window(window_length, true, options)

- func: kaiser_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: kaiser_window(window_length, periodic, 12.0, options)

- func: kaiser_window.beta(int window_length, bool periodic, float beta, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  primitive: kaiser_window
