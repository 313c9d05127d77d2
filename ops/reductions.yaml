# Operators that combine the elements along some dimensions into one.

- func: sum(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: The sum of all elements, or over `dim`.
  variants: function, method
  primitive: sum(self, std::nullopt, false, dtype)
  derivative:
    self: sum_backward(grad, self.sizes(), std::nullopt)

- func: sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, method, out
  out: IntList_out
  shape: sum_shape
  cpu: sum_kernel
  cuda: sum_kernel
  defers: true
  dtypes: bool, integer, floating, complex
  derivative:
    self: sum_backward(grad, self.sizes(), dim)

- func: nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  doc: The sum of the elements that are not NaN.
  variants: function, method, out
  shape: nansum_shape
  cpu: nansum_kernel
  cuda: nansum_kernel
  derivative:
    self: masked_fill(sum_backward(grad, self.sizes(), dim), isnan(self), 0)

- func: mean(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: The mean of all elements, or over `dim`.
  variants: function, method, out
  out: dtype_out
  primitive: mean(self, std::nullopt, false, dtype)
  derivative:
    self: mean_backward(grad, self.sizes(), std::nullopt)

- func: mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, method, out
  out: out
  shape: mean_shape
  cpu: mean_kernel
  cuda: mean_kernel
  defers: true
  derivative:
    self: mean_backward(grad, self.sizes(), dim)

- func: nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  doc: The mean of the elements that are not NaN.
  variants: function, method, out
  composite: nanmean

- func: prod(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: The product of all elements, or over `dim`.
  variants: function, method
  shape: TensorSpec(IntSpan(), accumulation_dtype(self.dtype(), dtype))
  cpu: prod_kernel
  cuda: prod_kernel
  derivative:
    self: view(prod_backward(grad, reshape(self, {self.numel()}), result, 0), self.sizes())

- func: prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  variants: function, method, out
  out: int_out
  shape: impl::sum_shape(self, {dim}, keepdim, dtype)
  cpu: prod_dim_kernel
  cuda: prod_dim_kernel
  derivative:
    self: prod_backward(grad, self, result, dim)

- func: amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor
  doc: The largest values over `dim`. Ties share the gradient.
  variants: function, method, out
  shape: impl::bound_shape("amax", self, dim, keepdim)
  cpu: amax_kernel
  cuda: amax_kernel
  defers: true
  dtypes: bool, integer, floating
  derivative:
    self: bound_backward(grad, self, result, dim)

- func: amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor
  doc: The smallest values over `dim`. Ties share the gradient.
  variants: function, method, out
  shape: impl::bound_shape("amin", self, dim, keepdim)
  cpu: amin_kernel
  cuda: amin_kernel
  defers: true
  dtypes: bool, integer, floating
  derivative:
    self: bound_backward(grad, self, result, dim)

- func: aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)
  doc: The smallest and the largest values, in one pass.
  variants: function, method, out
  composite: aminmax

- func: max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The largest element; or the largest along `dim`, with their indices; or the larger of each pair.
  variants: function, method, out
  out: dim_max(max, max_values)
  shape: impl::extreme_shapes("max", self, dim, keepdim)
  cpu: max_dim_kernel
  cuda: max_dim_kernel
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: max(Tensor self) -> Tensor
  variants: function, method, out
  out: unary_out
  check: check_max
  primitive: amax(self)
  derivative:
    self: whole_bound_backward(grad, self, result)

- func: max.other(Tensor self, Tensor other) -> Tensor
  variants: function, method, out
  out: out
  composite: maximum(self, other)

- func: min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The smallest element; or the smallest along `dim`, with their indices; or the smaller of each pair.
  variants: function, method, out
  out: dim_min(min, min_indices)
  shape: impl::extreme_shapes("min", self, dim, keepdim)
  cpu: min_dim_kernel
  cuda: min_dim_kernel
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: min(Tensor self) -> Tensor
  variants: function, method, out
  out: unary_out
  check: check_min
  primitive: amin(self)
  derivative:
    self: whole_bound_backward(grad, self, result)

- func: min.other(Tensor self, Tensor other) -> Tensor
  variants: function, method, out
  out: out
  composite: minimum(self, other)

- func: argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  doc: The index of the first largest element, overall or along `dim`.
  variants: function, method, out
  shape: impl::extreme_index_shape("argmax", self, dim, keepdim)
  cpu: argmax_kernel
  cuda: argmax_kernel

- func: argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  doc: The index of the first smallest element, overall or along `dim`.
  variants: function, method, out
  shape: impl::extreme_index_shape("argmin", self, dim, keepdim)
  cpu: argmin_kernel
  cuda: argmin_kernel

- func: all(Tensor self) -> Tensor
  doc: Whether no element is zero, overall or over `dim`.
  variants: function, method, out
  out: all_out
  composite: all(self, OptionalIntSpan(), false)

- func: all.dim(Tensor self, int dim, bool keepdim=False) -> Tensor
  variants: function, method, out
  out: out
  composite: all(self, OptionalIntSpan({dim}), keepdim)

- func: all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  variants: function, method, out
  shape: truth_shape
  cpu: all_kernel
  cuda: all_kernel

- func: any(Tensor self) -> Tensor
  doc: Whether some element is not zero, overall or over `dim`.
  variants: function, method, out
  out: all_out
  composite: any(self, OptionalIntSpan(), false)

- func: any.dim(Tensor self, int dim, bool keepdim=False) -> Tensor
  variants: function, method, out
  out: out
  composite: any(self, OptionalIntSpan({dim}), keepdim)

- func: any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  variants: function, method, out
  shape: truth_shape
  cpu: any_kernel
  cuda: any_kernel

- func: count_nonzero(Tensor self, int? dim=None) -> Tensor
  doc: How many elements are not zero, overall or over `dim`.
  variants: function, method
  composite: "count_nonzero(self, dim ? IntSpan({*dim}) : IntSpan())"

- func: count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor
  variants: function, method
  shape: impl::sum_shape(self, dim, false, DType::Int64)
  cpu: count_nonzero_kernel
  cuda: count_nonzero_kernel

# The overloads with `unbiased` come first, or var(False) would name a dimension.
- func: var(Tensor self, bool unbiased=True) -> Tensor
  doc: The variance, which divides by the count minus `correction`, by default 1.
  variants: function, method
  composite: var(self, std::nullopt, Scalar(unbiased), false)

- func: var.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor
  variants: function, method, out
  out: out
  composite: var(self, dim, Scalar(unbiased), keepdim)

- func: var.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  variants: function, method, out
  shape: impl::spread_shapes("var", self, dim, correction, keepdim)[0]
  cpu: var_kernel
  cuda: var_kernel
  defers: true
  derivative:
    self: var_backward(grad, Tensor(), self, dim, correction)

- func: var_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)
  doc: The variance and the mean, in one call.
  composite: var_mean(self, std::nullopt, Scalar(unbiased), false)

- func: var_mean.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> (Tensor, Tensor)
  composite: var_mean(self, dim, Scalar(unbiased), keepdim)

- func: var_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> (Tensor, Tensor)
  shape: impl::spread_shapes("var_mean", self, dim, correction, keepdim)
  cpu: var_mean_kernel
  cuda: var_mean_kernel
  defers: true
  derivative:
    self: var_backward(grad0, grad1, self, dim, correction)

- func: std(Tensor self, bool unbiased=True) -> Tensor
  doc: The standard deviation, whose square divides by the count minus `correction`, by default 1.
  variants: function, method
  composite: rush::std(self, std::nullopt, Scalar(unbiased), false)

- func: std.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor
  variants: function, method, out
  out: out
  composite: rush::std(self, dim, Scalar(unbiased), keepdim)

- func: std.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  variants: function, method, out
  shape: impl::spread_shapes("std", self, dim, correction, keepdim)[0]
  cpu: std_kernel
  cuda: std_kernel
  derivative:
    self: std_backward(grad, Tensor(), self, result, dim, correction)

- func: std_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)
  doc: The standard deviation and the mean, in one call.
  composite: std_mean(self, std::nullopt, Scalar(unbiased), false)

- func: std_mean.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> (Tensor, Tensor)
  composite: std_mean(self, dim, Scalar(unbiased), keepdim)

- func: std_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> (Tensor, Tensor)
  shape: impl::spread_shapes("std_mean", self, dim, correction, keepdim)
  cpu: std_mean_kernel
  cuda: std_mean_kernel
  derivative:
    self: std_backward(grad0, grad1, self, result0, dim, correction)

- func: logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor
  doc: The logarithm of the sum of exponentials over `dim`, without overflow.
  variants: function, method, out
  aliases: special_logsumexp
  primitive: logsumexp
  widen: true
  derivative:
    self: logsumexp_backward(grad, self, result, dim)

- func: linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  doc: The `ord`-norm of all elements, or over `dim`.
  variants: function, out
  python_module: linalg
  shape: vector_norm_shape
  cpu: vector_norm_kernel
  cuda: vector_norm_kernel
  defers: true
  derivative:
    self: norm_backward(grad, self, result, ord.to_double(), dim)

- func: norm.Scalar(Tensor self, Scalar p=2) -> Tensor
  variants: none
  composite: linalg_vector_norm(self, p)

- func: norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor
  variants: none
  composite: linalg_vector_norm(self, p.value_or(2), std::nullopt, false, dtype)

- func: norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor
  variants: none
  composite: linalg_vector_norm(self, p.value_or(2), dim, keepdim)

- func: norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype) -> Tensor
  variants: none
  composite: linalg_vector_norm(self, p.value_or(2), dim, keepdim, dtype)

- func: frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor
  doc: The square root of the sum of squares over `dim`.
  variants: function, out
  out: out
  composite: linalg_vector_norm(self, 2, dim, keepdim)

- func: nuclear_norm(Tensor self, bool keepdim=False) -> Tensor
  doc: The sum of a matrix's singular values.
  variants: function, out
  composite: linalg_matrix_norm(self, std::string_view("nuc"), {-2, -1}, keepdim)

- func: nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor
  variants: function, out
  composite: linalg_matrix_norm(self, std::string_view("nuc"), dim, keepdim)

- func: norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor
  doc: The norm of each slice along `dim`.
  composite: norm_except_dim

- func: _weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor
  composite: v * (g / norm_except_dim(v, 2, dim))

- func: dist(Tensor self, Tensor other, Scalar p=2) -> Tensor
  doc: The p-norm of the difference of two tensors.
  variants: function, method
  composite: linalg_vector_norm(self - other, p)

- func: renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor
  doc: Scales down each slice along `dim` whose p-norm is above `maxnorm`.
  variants: function, method, inplace, out
  composite: renorm
  widen: true

- func: hash_tensor(Tensor self, int[1] dim=[], *, bool keepdim=False, int mode=0) -> Tensor
  doc: The exclusive or of the elements' bits, overall or over `dim`.
  variants: function, method, out
  shape: hash_shape
  cpu: hash_kernel
  cuda: hash_kernel
  dtypes: bool, integer, floating

- func: equal(Tensor self, Tensor other) -> bool
  doc: Whether two tensors have the same shape and elements.
  variants: function, method
  composite: equal

- func: allclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> bool
  doc: Whether `isclose` holds everywhere.
  variants: function, method
  composite: is_nonzero(all(isclose(self, other, rtol, atol, equal_nan)))
