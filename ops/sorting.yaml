# Ordering, order statistics, lookups in ordered data, and counting. NaN is larger than every number.

- func: sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  doc: The values in order along `dim`, and where each came from. NaN counts as the largest.
  variants: function, method, out
  out: values_stable
  shape: sort_shape
  cpu: sort_kernel
  cuda: sort_kernel
  accepts: reversed
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), true)

- func: sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  variants: function, method, out
  out: values
  composite: sort(self, std::optional<bool>(false), dim, descending)

- func: argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor
  doc: The indices that would sort the input along `dim`.
  variants: function, method
  composite: sort(detach(self), std::optional<bool>(false), dim, descending)[1]

- func: argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor
  variants: function, method, out
  composite: sort(detach(self), std::optional<bool>(stable), dim, descending)[1]

- func: msort(Tensor self) -> Tensor
  doc: The values in ascending order along the first dimension.
  variants: function, method, out
  composite: sort(self, std::optional<bool>(false), 0, false)[0]

- func: topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)
  doc: The `k` largest or smallest values along `dim`, and their indices.
  variants: function, method, out
  out: values
  shape: topk_shape
  cpu: topk_kernel
  cuda: topk_kernel
  accepts: reversed
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), true)

- func: value_selecting_reduction_backward(Tensor grad, int dim, Tensor indices, SymInt[] sizes, bool keepdim) -> Tensor
  variants: none
  composite: value_selecting_reduction_backward

# Order statistics.

- func: kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The `k`-th smallest value along `dim`, counting from 1, and its index.
  variants: function, method, out
  out: values
  shape: kthvalue_shape
  cpu: kthvalue_kernel
  cuda: kthvalue_kernel
  dtypes: integer, floating
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: median(Tensor self) -> Tensor
  doc: The middle value, or the lower of two. Along `dim`, it comes with its index.
  variants: function, method
  primitive: median_of_all
  derivative:
    self: share_among_equals(grad, self, result)

- func: median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  variants: function, method, out
  out: dim_values
  shape: chosen_element_shape
  cpu: median_kernel
  cuda: median_kernel
  dtypes: integer, floating
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: nanmedian(Tensor self) -> Tensor
  doc: The `median` of the elements that are not NaN.
  variants: function, method
  primitive: nanmedian_of_all
  derivative:
    self: share_among_equals(grad, self, result)

- func: nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  variants: function, method, out
  out: dim_values
  shape: chosen_element_shape
  cpu: nanmedian_kernel
  cuda: nanmedian_kernel
  dtypes: integer, floating
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The most frequent value along `dim`, and an index of it.
  variants: function, method, out
  out: values
  shape: chosen_element_shape
  cpu: mode_kernel
  cuda: mode_kernel
  dtypes: bool, integer, floating
  derivative:
    self: value_selecting_reduction_backward(grad, dim, indices, self.sizes(), keepdim)

- func: quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor
  doc: The value below which the fraction `q` of the elements lie.
  variants: function, method, out
  composite: quantile

- func: quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor
  variants: function, method, out
  composite: quantile_of_number

- func: nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor
  doc: The `quantile` of the elements that are not NaN.
  variants: function, method, out
  composite: nanquantile

- func: nanquantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor
  variants: function, method, out
  composite: nanquantile_of_number

# Lookups.

- func: searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool right=False, str? side=None, Tensor? sorter=None) -> Tensor
  doc: Where each value would go in a sorted sequence, before its equals or, with `right`, after them.
  variants: function, out
  out: Tensor_out
  shape: searchsorted_shape
  cpu: searchsorted_kernel
  cuda: searchsorted_kernel
  contiguous: all

- func: searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, bool right=False, str? side=None, Tensor? sorter=None) -> Tensor
  variants: function, out
  composite: searchsorted(sorted_sequence, Tensor::wrap_number(self), out_int32, right, side, sorter)

- func: bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor
  doc: The number of the interval between `boundaries` that each element is in.
  variants: function, out
  out: Tensor_out
  primitive: bucketize

- func: bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor
  composite: bucketize(Tensor::wrap_number(self), boundaries, out_int32, right)

- func: isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool invert=False) -> Tensor
  doc: True where an element is among `test_elements`.
  variants: function, out
  shape: isin_shape
  cpu: isin_kernel
  cuda: isin_kernel
  contiguous: all

- func: isin.Tensor_Scalar(Tensor elements, Scalar test_element, *, bool assume_unique=False, bool invert=False) -> Tensor
  variants: function, out
  composite: isin(elements, Tensor::wrap_number(test_element), assume_unique, invert)

- func: isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, bool invert=False) -> Tensor
  variants: function, out
  composite: isin(Tensor::wrap_number(element), test_elements, assume_unique, invert)

# Groups of equal elements. The kernel returns each group's first row, each row's group, and each group's size.

- func: _group_rows(Tensor self, bool consecutive, bool return_inverse) -> (Tensor, Tensor, Tensor)
  variants: none
  cpu: group_rows_kernel
  cuda: group_rows_kernel
  dtypes: bool, integer, floating

- func: _unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> (Tensor, Tensor, Tensor)
  primitive: unique_elements

- func: unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> (Tensor, Tensor, Tensor)
  doc: The distinct slices along `dim`, with each slice's place among them and their counts.
  primitive: unique_slices

- func: unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? dim=None) -> (Tensor, Tensor, Tensor)
  doc: The input with each run of equal elements cut down to one.
  primitive: unique_consecutive

# Counting.

- func: bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor
  doc: How often each non-negative integer occurs, or the sum of its `weights`.
  variants: function, method
  check: check_bincount
  cpu: bincount_kernel
  cuda: bincount_kernel
  dtypes: integer
  contiguous: self

- func: histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor
  doc: The counts in `bins` equal intervals from `min` to `max`, by default the data's range.
  variants: function, method, out
  shape: histc_shape
  cpu: histc_kernel
  dtypes: floating
  contiguous: self
  widen: true
  derivative: none
