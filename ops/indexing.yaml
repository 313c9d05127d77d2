# Reading and writing the elements that tensors of indices, or masks, pick out.

# Subscripts. The public pair turns masks into positions, so that the kernels' sizes do not depend on values.

- func: index.Tensor(Tensor self, Tensor?[] indices) -> Tensor
  variants: none
  primitive: index
  accepts: reversed
  derivative:
    self: index_put_(new_zeros(grad, self.sizes()), indices, grad, true)
    indices: none

- func: _index_by_positions(Tensor self, Tensor?[] indices) -> Tensor
  variants: none
  shape: index_shape
  cpu: index_kernel
  cuda: index_kernel
  accepts: reversed

- func: index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)
  doc: Writes `values` at `indices`, or adds them there with `accumulate`.
  variants: function, method
  primitive: index_put_
  accepts: reversed
  derivative:
    self: "accumulate ? grad : index_put(grad, indices, zeros(IntSpan(), grad.options()))"
    values: "grad.is_meta() ? empty(values.sizes(), grad.options()) : index(grad, indices)"
    indices: none

- func: _put_by_positions_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate) -> Tensor(a!)
  variants: none
  check: check_index_put(self, indices, values)
  cpu: index_put_kernel
  cuda: index_put_kernel
  accepts: reversed

- func: index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor
  doc: A copy with `values` written at `indices`, or added there with `accumulate`.
  variants: function, method
  composite: index_put_(clone(self), indices, values, accumulate)

# Whole slices along one dimension.

- func: index_select(Tensor self, int dim, Tensor index) -> Tensor
  doc: The slices along `dim` that the vector `index` names.
  variants: function, method, out
  shape: index_select_shape
  cpu: index_select_kernel
  cuda: index_select_kernel
  accepts: reversed, misaligned
  derivative:
    self: index_add_(new_zeros(grad, self.sizes()), dim, index, grad)

- func: index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  doc: Adds `alpha` times each slice of `source` to the slice along `dim` that `index` names.
  variants: function, method, inplace, out
  check: check_index_add
  cpu: index_add_kernel
  cuda: index_add_kernel
  updates: true
  derivative:
    self: grad
    source: "alpha.equals(1) ? index_select(grad, dim, index) : index_select(grad, dim, index) * alpha.conj()"

- func: index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True) -> Tensor
  doc: Merges each slice of `source` into the one that `index` names, by "prod", "mean", "amax" or "amin".
  variants: function, method, inplace, out
  check: check_index_reduce(self, dim, index, source, reduce)
  cpu: index_reduce_kernel
  cuda: index_reduce_kernel, widen
  updates: true
  widen: true
  derivative:
    self, source: scatter_reduce_backward(grad, self, dim, spread_index(index, dim, source.sizes()), source, reduce, include_self, result)

- func: index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor
  doc: Puts each slice of `source` at the place along `dim` that `index` names.
  variants: function, method, inplace, out
  check: check_index_copy
  cpu: index_copy_kernel
  cuda: index_copy_kernel
  updates: true
  derivative:
    self: index_fill(grad, dim, index, Scalar(0))
    source: reshape(index_select(grad, dim, index), source.sizes())

- func: index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor
  doc: Fills the slices along `dim` that `index` names.
  variants: function, method, inplace
  check: check_index_fill_tensor
  cpu: index_fill_tensor_kernel
  cuda: index_fill_tensor_kernel
  updates: true
  derivative:
    self: index_fill(grad, dim, index, Scalar(0))
    value: masked_fill(grad, index_fill_(ones(grad.sizes(), {DType::Bool, grad.device()}), dim, index, Scalar(false)), Scalar(0))

- func: index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor
  variants: function, method, inplace
  check: check_index_fill
  cpu: index_fill_kernel
  cuda: index_fill_kernel
  updates: true
  derivative:
    self: index_fill(grad, dim, index, Scalar(0))

# Single elements along one dimension.

- func: gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor
  doc: For each element of `index`, the input's element that is at that place along `dim`.
  variants: function, method, out
  shape: gather_shape
  cpu: gather_kernel
  cuda: gather_kernel
  accepts: reversed
  derivative:
    self: scatter_add_(new_zeros(grad, self.sizes()), dim, index, grad)

- func: take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor
  doc: Like `gather`, with broadcasting. Without `dim` the input is flattened.
  variants: function, method, out
  composite: take_along_dim

- func: scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  doc: Puts each element of `src` at the place along `dim` that `index` names.
  variants: function, method, inplace, out
  check: check_scatter
  cpu: scatter_kernel
  cuda: scatter_kernel
  updates: true
  derivative:
    self: scatter(grad, dim, index, Scalar(0))
    src: pad_corner(gather(grad, dim, index), src.sizes())

- func: scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor
  variants: function, method, inplace, out
  check: check_scatter_value
  cpu: scatter_value_kernel
  cuda: scatter_value_kernel
  updates: true
  derivative:
    self: scatter(grad, dim, index, Scalar(0))

- func: scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor
  variants: function, method, inplace, out
  check: check_scatter_combine
  cpu: scatter_combine_kernel
  cuda: scatter_combine_kernel
  updates: true

- func: scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) -> Tensor
  variants: function, method, inplace, out
  check: check_scatter_combine_value
  cpu: scatter_combine_value_kernel
  cuda: scatter_combine_value_kernel
  updates: true
  derivative:
    self: 'reduce == "add" ? grad : scatter(grad, dim, index, value.conj(), reduce)'

- func: scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  doc: Adds each element of `src` at the place along `dim` that `index` names.
  variants: function, method, inplace, out
  check: check_scatter
  cpu: scatter_add_kernel
  cuda: scatter_add_kernel
  updates: true
  derivative:
    self: grad
    src: pad_corner(gather(grad, dim, index), src.sizes())

- func: scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) -> Tensor
  doc: Merges each element of `src` into the place that `index` names, by "sum", "prod", "mean", "amax" or "amin".
  variants: function, method, inplace, out
  check: check_scatter_reduce(self, dim, index, src, reduce)
  cpu: scatter_reduce_kernel
  cuda: scatter_reduce_kernel, widen
  updates: true
  widen: true
  derivative:
    self, src: scatter_reduce_backward(grad, self, dim, index, src, reduce, include_self, result)

# Elements by their number in row-major order.

- func: take(Tensor self, Tensor index) -> Tensor
  doc: The elements at `index`, counting through the flattened input.
  variants: function, method, out
  shape: take_shape
  cpu: take_kernel
  cuda: take_kernel
  accepts: reversed
  derivative:
    self: put_(new_zeros(grad, self.sizes()), index, grad, true)

- func: put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor
  doc: Puts `source` at `index`, counting through the flattened input.
  variants: function, method, inplace
  check: check_put(self, index, source)
  cpu: put_kernel
  cuda: put_kernel
  updates: true
  contiguous: source
  derivative:
    self: "accumulate ? grad : put(grad, index, zeros(index.sizes(), grad.options()))"
    source: reshape(take(grad, index), source.sizes())

# Masks.

- func: masked_select(Tensor self, Tensor mask) -> Tensor
  doc: The elements where `mask` is True, as a vector.
  variants: function, method, out
  check: check_masked_select
  cpu: masked_select_kernel
  cuda: masked_select_kernel
  derivative:
    self: masked_scatter_(new_zeros(grad, broadcast_sizes(self.sizes(), mask.sizes())), mask, grad)

- func: masked_scatter_(Tensor(a!) self, Tensor mask, Tensor source) -> Tensor(a!)
  doc: Fills the places where `mask` is True with successive elements of `source`.
  variants: method
  check: check_masked_scatter
  cpu: masked_scatter_kernel
  cuda: masked_scatter_kernel
  contiguous: self, source
  derivative:
    self: masked_fill(grad, mask, Scalar(0))
    source: "grad.is_meta() ? empty(source.sizes(), grad.options()) : view(pad_corner(masked_select(grad, mask), {source.numel()}), source.sizes())"

- func: masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor
  doc: A copy with successive elements of `source` where `mask` is True.
  variants: function, method
  composite: masked_scatter_(clone(expand(self, broadcast_sizes(self.sizes(), mask.sizes())), MemoryFormat::Contiguous), mask, source)

- func: nonzero(Tensor self) -> Tensor
  doc: The index of each element that is not zero, as a row.
  variants: function, method, out
  cpu: nonzero_kernel
  cuda: nonzero_kernel
  accepts: reversed

- func: nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor
  doc: Like `nonzero`, cut or padded with `fill_value` to `size` rows.
  variants: function, method, out
  primitive: nonzero_static

- func: nonzero_numpy(Tensor self) -> Tensor[]
  variants: none
  composite: "unbind(nonzero(self.dim() == 0 ? unsqueeze(self, 0) : self), 1)"

- func: argwhere(Tensor self) -> Tensor
  doc: The index of each element that is not zero, as a row.
  variants: function, method
  composite: nonzero(self)

- func: where(Tensor condition) -> Tensor[]
  composite: nonzero_numpy(condition)

# Repetition and encoding.

- func: repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor
  doc: Each element or slice, repeated in its place.
  check: check_repeats(repeats)
  cpu: repeat_positions_kernel
  cuda: repeat_positions_kernel
  contiguous: repeats

- func: repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor
  variants: function, method
  composite: repeat_by_tensor

- func: repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor
  variants: function, method
  composite: repeat_by_count

- func: combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor
  doc: Every choice of `r` elements of a vector, as rows.
  composite: combinations

- func: one_hot(Tensor self, int num_classes=-1) -> Tensor
  doc: Each class number as a vector that is 1 there and 0 elsewhere.
  python_module: nn
  composite: one_hot

# Embeddings.

- func: embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False) -> Tensor
  doc: The rows of `weight` that `indices` name.
  shape: embedding_shape
  cpu: embedding_kernel
  cuda: embedding_kernel
  accepts: misaligned
  derivative:
    weight: embedding_backward(grad, indices, weight.size(0), padding_idx, scale_grad_by_freq, sparse)

- func: embedding_backward(Tensor grad, Tensor indices, SymInt num_weights, SymInt padding_idx, bool scale_grad_by_freq, bool sparse) -> Tensor
  variants: none
  composite: "(sparse ? embedding_sparse_backward : embedding_dense_backward)(grad, indices, num_weights, padding_idx, scale_grad_by_freq)"

- func: embedding_sparse_backward(Tensor grad, Tensor indices, int num_weights, int padding_idx, bool scale_grad_by_freq) -> Tensor
  variants: none
  python: sparse._construction.embedding_gradient

- func: embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, SymInt padding_idx, bool scale_grad_by_freq) -> Tensor
  variants: none
  primitive: embedding_dense_backward
  derivative:
    grad_output: embedding_double_backward(grad, indices, padding_idx, scale_grad_by_freq)

- func: embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> Tensor(a!)
  doc: Scales down the named rows whose norm is above `max_norm`.
  primitive: embedding_renorm_

# result[targets[i]] += weights[i] * table[sources[i]], with no copy of the rows: a sparse matrix times a dense one.
- func: _sum_rows(Tensor table, Tensor sources, Tensor targets, Tensor? weights, int count) -> Tensor
  shape: sum_rows_shape
  cpu: sum_rows_kernel
  dtypes: floating
  contiguous: all
  widen: true
  derivative:
    table: _sum_rows(grad, targets, sources, weights, table.size(0))
    weights: sum(index_select(grad, 0, targets) * index_select(table, 0, sources), {1})

- func: embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)
  doc: The sum, mean or maximum of each bag of rows of `weight`.
  composite: embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights, include_last_offset, std::nullopt)

- func: embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)
  composite: embedding_bag
