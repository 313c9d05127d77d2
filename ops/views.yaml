# Views: other layouts over a tensor's storage.

- func: alias(Tensor(a) self) -> Tensor(a)
  variants: none
  primitive: self.alias(self.layout())
  derivative:
    self: grad

- func: detach(Tensor(a) self) -> Tensor(a)
  doc: A view with no history, through which no gradient passes.
  variants: function, method
  primitive: self.alias(self.layout())
  derivative: none

# The same elements in the same order, under other sizes.

- func: view(Tensor(a) self, SymInt[] size) -> Tensor(a)
  doc: The same memory under another shape or dtype. It raises where the strides do not allow that.
  variants: method
  primitive: view
  derivative:
    self: reshape(grad, self.sizes())

# For a temporary that nothing else can reach: autograd does not treat the result as a view.
- func: _unsafe_view(Tensor self, SymInt[] size) -> Tensor
  variants: none
  primitive: view
  accepts: all
  derivative:
    self: reshape(grad, self.sizes())

- func: view_as(Tensor(a) self, Tensor other) -> Tensor(a)
  doc: A `view` with the shape of `other`.
  variants: method
  composite: view(self, other.sizes())

- func: reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)
  doc: The same elements under another shape, as a view if possible. One size may be -1.
  variants: function, method
  composite: reshape

- func: reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)
  doc: A `reshape` to the shape of `other`.
  variants: method
  composite: impl::reshape(self, other.sizes())

- func: flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)
  doc: Merges the dimensions from `start_dim` to `end_dim` into one, as a view if possible.
  variants: function, method
  composite: flatten

- func: unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)
  doc: A view with `dim` split into several of the given sizes.
  variants: function, method
  composite: unflatten

- func: ravel(Tensor(a) self) -> Tensor(a)
  doc: All the elements as a packed vector, copied only if need be.
  variants: function, method
  composite: view(contiguous(self), {self.numel()})

- func: squeeze(Tensor(a) self) -> Tensor(a)
  doc: A view without the dimensions of size 1, or without those among `dim`.
  variants: function, method, inplace
  primitive: squeeze_all
  derivative:
    self: reshape(grad, self.sizes())

- func: squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)
  variants: function, method, inplace
  primitive: impl::squeeze(self, {dim})
  derivative:
    self: reshape(grad, self.sizes())

- func: squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)
  variants: function, method, inplace
  primitive: squeeze
  derivative:
    self: reshape(grad, self.sizes())

- func: unsqueeze(Tensor(a) self, int dim) -> Tensor(a)
  doc: A view with a new dimension of size 1 at `dim`.
  variants: function, method, inplace
  primitive: unsqueeze
  derivative:
    self: squeeze(grad, dim)

- func: atleast_1d(Tensor self) -> Tensor
  doc: A view with at least one dimension.
  composite: at_least(self, 1)

- func: atleast_1d.Sequence(Tensor[] tensors) -> Tensor[]
  composite: at_least(tensors, 1)

- func: atleast_2d(Tensor self) -> Tensor
  doc: A view with at least two dimensions.
  composite: at_least(self, 2)

- func: atleast_2d.Sequence(Tensor[] tensors) -> Tensor[]
  composite: at_least(tensors, 2)

- func: atleast_3d(Tensor self) -> Tensor
  doc: A view with at least three dimensions.
  composite: at_least(self, 3)

- func: atleast_3d.Sequence(Tensor[] tensors) -> Tensor[]
  composite: at_least(tensors, 3)

# The same dimensions in another order.

- func: transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)
  doc: A view with two dimensions swapped.
  variants: function, method, inplace
  inplace: transpose_
  primitive: transpose
  derivative:
    self: transpose(grad, dim0, dim1)

- func: swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)
  doc: A view with two dimensions swapped.
  variants: function, method
  composite: transpose(self, dim0, dim1)

- func: swapdims_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)
  doc: Does `swapdims` in place.
  variants: method
  composite: transpose_(self, dim0, dim1)

- func: swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)
  doc: A view with two dimensions swapped.
  variants: function, method
  composite: transpose(self, axis0, axis1)

- func: swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)
  doc: Does `swapaxes` in place.
  variants: method
  composite: transpose_(self, axis0, axis1)

- func: t(Tensor(a) self) -> Tensor(a)
  doc: A matrix's transpose, as a view.
  variants: function, method, inplace
  primitive: t
  derivative:
    self: t(grad)

- func: permute(Tensor(a) self, int[] dims) -> Tensor(a)
  doc: A view with the dimensions in the order `dims`.
  variants: function, method
  primitive: permute
  derivative:
    self: permute(grad, inverse_permutation(dims))

- func: movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)
  doc: A view with the dimensions `source` moved to `destination`.
  variants: function, method
  aliases: moveaxis
  composite: impl::movedim(self, {source}, {destination})

- func: movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)
  variants: function, method
  aliases: moveaxis
  composite: movedim

# Python has these four as the attributes T, H, mT and mH.
- func: numpy_T(Tensor(a) self) -> Tensor(a)
  variants: none
  composite: reverse_dims

- func: matrix_H(Tensor(a) self) -> Tensor(a)
  variants: none
  composite: hermitian_transpose

- func: mT(Tensor(a) self) -> Tensor(a)
  variants: none
  composite: transpose_matrices(self, "mT")

- func: mH(Tensor(a) self) -> Tensor(a)
  variants: none
  composite: conj(transpose_matrices(self, "mH"))

- func: adjoint(Tensor(a) self) -> Tensor(a)
  doc: The conjugate transpose of each matrix, as a view.
  variants: function, method
  composite: conj(transpose_matrices(self, "adjoint()"))

# Broadcasts. The engine sums their gradients.

- func: expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)
  doc: A view that repeats dimensions of size 1 without copying. A size of -1 keeps its dimension.
  variants: method
  primitive: expand
  derivative:
    self: grad

- func: expand_as(Tensor(a) self, Tensor other) -> Tensor(a)
  doc: A view that is expanded to the shape of `other`.
  variants: method
  composite: expand(self, other.sizes())

- func: broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)
  doc: A view that is expanded to the given shape.
  variants: function, method
  composite: expand(self, size)

- func: broadcast_tensors(Tensor[] tensors) -> Tensor[]
  doc: Views of the tensors, expanded to their common shape.
  composite: broadcast_tensors

# Some of the elements.

- func: select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)
  doc: A view of one slice along `dim`, without that dimension.
  variants: function, method
  primitive: select
  derivative:
    self: select_backward(grad, self.sizes(), dim, index)

- func: select_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt index) -> Tensor
  variants: none
  primitive: select_backward
  accepts: all
  derivative:
    grad_output: select(grad, dim, index)

# As Python slices a list. Beyond PyTorch, the step may be negative.
- func: slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)
  variants: none
  primitive: slice
  derivative:
    self: slice_backward(grad, self.sizes(), dim, slice_start(start, step), slice_end(end, step), step)

- func: slice_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt start, SymInt end, SymInt step) -> Tensor
  variants: none
  primitive: slice_backward
  accepts: all
  derivative:
    grad_output: slice(grad, dim, start, end, step)

- func: narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)
  doc: A view of `length` slices along `dim`, from `start`.
  variants: function, method
  composite: narrow

- func: narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)
  variants: function, method
  composite: narrow_from_tensor

- func: diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)
  doc: A view of a diagonal of two dimensions, which becomes the last dimension.
  variants: function, method
  primitive: diagonal
  derivative:
    self: diagonal_backward(grad, self.sizes(), offset, dim1, dim2)

- func: linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)
  doc: A view of a diagonal of each matrix.
  python_module: linalg
  composite: diagonal(A, offset, dim1, dim2)

- func: diagonal_backward(Tensor grad_output, SymInt[] input_sizes, int offset, int dim1, int dim2) -> Tensor
  variants: none
  primitive: diagonal_backward
  accepts: all
  derivative:
    grad_output: diagonal(grad, offset, dim1, dim2)

# Views whose elements may overlap.

- func: unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)
  doc: A view of the windows of length `size` that are `step` apart, each along a new last dimension.
  variants: method
  primitive: unfold
  derivative:
    self: unfold_backward(grad, self.sizes(), dimension, size, step)

- func: unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, int step) -> Tensor
  variants: none
  primitive: unfold_backward
  accepts: all
  derivative:
    grad_in: unfold(grad, dim, size, step)

# Beyond PyTorch, strides may be negative.
- func: as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)
  doc: A view of the storage with any sizes, strides and offset.
  variants: function, method, inplace
  primitive: as_strided
  derivative:
    self: as_strided_backward(grad, self.info(), stride, storage_offset)

# The adjoint of as_strided(): `length` zeros, with each of `values` added at the place that the strides give it.
- func: _add_strided(Tensor values, int length, int[] stride, int offset) -> Tensor
  variants: none
  shape: add_strided_shape
  cpu: add_strided_kernel
  cuda: add_strided_kernel
  dtypes: floating, complex
  widen: true
  derivative:
    values: read_strided(grad, values.sizes(), stride, offset)

# Pieces.

- func: split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]
  doc: Views of pieces along `dim`, of one size or of those listed.
  variants: function, method
  primitive: split
  derivative:
    self: split_backward(grads, self.info(), split_size, dim)

- func: split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]
  variants: function, method
  composite: split_with_sizes(self, split_size, dim)

- func: split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]
  doc: Views of pieces along `dim`, of the listed sizes.
  variants: function, method
  primitive: split_with_sizes
  derivative:
    self: split_backward(grads, self.info(), split_sizes, dim)

- func: chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]
  doc: Views of at most `chunks` pieces along `dim`, all of one size but the last.
  variants: function, method
  composite: chunk

- func: unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]
  doc: A view of each slice along `dim`.
  variants: function, method
  primitive: unbind
  derivative:
    self: unbind_backward(grads, self.info(), dim)

# Autograd takes these pieces for separate tensors, so each can be written in place if the whole is not used again.
- func: unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]
  doc: Like `split_with_sizes`, but autograd allows writing to the pieces.
  variants: function, method
  primitive: unsafe_split_with_sizes
  accepts: all
  derivative:
    self: split_backward(grads, self.info(), split_sizes, dim)

- func: unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]
  doc: Like `split`, but autograd allows writing to the pieces.
  variants: function, method
  composite: unsafe_split

- func: unsafe_chunk(Tensor self, int chunks, int dim=0) -> Tensor[]
  doc: Like `chunk`, but autograd allows writing to the pieces.
  variants: function, method
  composite: unsafe_chunk

- func: tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]
  doc: Views of a number of nearly equal pieces along `dim`, or of those between given indices.
  variants: function, method
  composite: split_into_sections

- func: tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]
  variants: function, method
  composite: split_at_indices

- func: tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, int dim=0) -> Tensor(a)[]
  variants: function, method
  composite: split_by_tensor

- func: hsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]
  doc: A `tensor_split` along the second dimension, or along a vector.
  variants: function, method
  composite: split_evenly(self, sections, "hsplit", horizontal_dim(self))

- func: hsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]
  variants: function, method
  composite: tensor_split(self, indices, horizontal_dim(self))

- func: vsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]
  doc: A `tensor_split` along the first dimension.
  variants: function, method
  composite: split_evenly(self, sections, "vsplit", vertical_dim(self))

- func: vsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]
  variants: function, method
  composite: tensor_split(self, indices, vertical_dim(self))

- func: dsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]
  doc: A `tensor_split` along the third dimension.
  variants: function, method
  composite: split_evenly(self, sections, "dsplit", depth_dim(self))

- func: dsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]
  variants: function, method
  composite: tensor_split(self, indices, depth_dim(self))

# The same bytes, read another way.

- func: view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)
  variants: method
  primitive: view_as_dtype
  derivative: none

- func: _conj(Tensor(a) self) -> Tensor(a)
  variants: function, method
  primitive: toggle_conjugate
  derivative:
    self: conj(grad)

- func: _neg_view(Tensor(a) self) -> Tensor(a)
  variants: function, method
  primitive: self.alias(self.layout(), self.dtype(), self.lazy_bits() ^ keys::kNegative)
  derivative:
    self: resolve_neg(_neg_view(grad))

- func: conj(Tensor(a) self) -> Tensor(a)
  doc: The complex conjugates, as a view that is computed when it is read.
  variants: function, method
  composite: "self.is_complex() ? _conj(self) : self"

- func: view_as_real(Tensor(a) self) -> Tensor(a)
  doc: A view of complex numbers as pairs of real ones, along a new last dimension.
  primitive: view_as_real
  derivative:
    self: view_as_real_backward(grad)

- func: view_as_complex(Tensor(a) self) -> Tensor(a)
  doc: A view of pairs of real numbers, along the last dimension, as complex ones.
  primitive: view_as_complex
  derivative:
    self: view_as_real(resolve_conj(grad))

- func: real(Tensor(a) self) -> Tensor(a)
  doc: A view of the real parts.
  composite: real

- func: imag(Tensor(a) self) -> Tensor(a)
  doc: A view of the imaginary parts.
  composite: imag
