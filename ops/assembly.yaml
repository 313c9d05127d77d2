# New tensors that are put together from other tensors' elements.

# Joining.

- func: cat(Tensor[] tensors, int dim=0) -> Tensor
  doc: Joins tensors end to end along an existing dimension.
  variants: function, out
  aliases: concat, concatenate
  shape: cat_shape
  cpu: cat_kernel
  cuda: cat_kernel
  defers: true
  accepts: reversed, misaligned
  derivative:
    tensors: cat_backward(grad, tensors.info(), dim)

- func: stack(Tensor[] tensors, int dim=0) -> Tensor
  doc: Joins tensors of one shape along a new dimension.
  variants: function, out
  primitive: stack
  accepts: all
  derivative:
    tensors: unbind(grad, dim)

- func: hstack(Tensor[] tensors) -> Tensor
  doc: Joins tensors along their second dimension, or vectors end to end.
  variants: function, out
  composite: hstack

- func: vstack(Tensor[] tensors) -> Tensor
  doc: Joins tensors along their first dimension, taking vectors as rows.
  variants: function, out
  aliases: row_stack
  composite: vstack

- func: dstack(Tensor[] tensors) -> Tensor
  doc: Joins tensors along their third dimension, which is added where they lack it.
  variants: function, out
  composite: dstack

- func: column_stack(Tensor[] tensors) -> Tensor
  doc: Joins tensors along their second dimension, taking vectors as columns.
  variants: function, out
  composite: column_stack

- func: block_diag(Tensor[] tensors) -> Tensor
  doc: A matrix that has the given matrices down its diagonal, and zeros elsewhere.
  composite: block_diag

# Repeating.

- func: repeat(Tensor self, SymInt[] repeats) -> Tensor
  doc: Copies of the whole tensor, as many along each dimension as `repeats` says.
  variants: method
  primitive: repeat
  accepts: all
  derivative:
    self: repeat_backward(grad, self.sizes(), repeats)

- func: tile(Tensor self, SymInt[] dims) -> Tensor
  doc: Like `repeat`, but `dims` may be shorter than the shape, and then covers its end.
  variants: function, method
  composite: tile

- func: meshgrid(Tensor[] tensors) -> Tensor[]
  doc: The coordinates of the grid that the vectors span, as one tensor for each vector.
  composite: impl::meshgrid(tensors, "ij")

- func: meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]
  composite: meshgrid

- func: cartesian_prod(Tensor[] tensors) -> Tensor
  doc: Every way to take one element from each vector, as rows.
  composite: cartesian_prod

- func: sum_to_size(Tensor self, SymInt[] size) -> Tensor
  doc: Sums over the dimensions along which `size` would be broadcast to this shape.
  variants: method
  composite: sum_to_size

# Reordering.

- func: flip(Tensor self, int[] dims) -> Tensor
  doc: A copy with the order reversed along each of `dims`.
  variants: function, method
  primitive: flip
  accepts: all
  derivative:
    self: flip(grad, dims)

- func: fliplr(Tensor self) -> Tensor
  doc: A copy with the columns reversed.
  variants: function, method
  composite: fliplr

- func: flipud(Tensor self) -> Tensor
  doc: A copy with the rows reversed.
  variants: function, method
  composite: flipud

- func: rot90(Tensor self, int k=1, int[] dims=[0,1]) -> Tensor
  doc: A copy that is turned by `k` quarters, from the first of `dims` towards the second.
  variants: function, method
  composite: rot90

- func: roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor
  doc: A copy shifted along `dims`, in which what leaves at one end returns at the other.
  variants: function, method
  primitive: roll
  accepts: all
  derivative:
    self: roll(grad, negated(shifts), dims)

- func: pixel_shuffle(Tensor self, int upscale_factor) -> Tensor
  doc: Spreads groups of channels over squares of pixels, which enlarges the image.
  primitive: pixel_shuffle
  accepts: all
  derivative:
    self: pixel_unshuffle(grad, upscale_factor)

- func: pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor
  doc: Gathers squares of pixels into groups of channels, which shrinks the image.
  primitive: pixel_unshuffle
  accepts: all
  derivative:
    self: pixel_shuffle(grad, downscale_factor)

- func: channel_shuffle(Tensor self, SymInt groups) -> Tensor
  doc: Splits the channels into `groups` and interleaves those.
  aliases: native_channel_shuffle
  primitive: channel_shuffle
  accepts: all
  derivative:
    self: "grad.numel() == 0 ? grad : channel_shuffle(grad, grad.size(1) / groups)"

# Triangles and diagonals.

- func: tril(Tensor self, SymInt diagonal=0) -> Tensor
  doc: Each matrix with zeros above the given diagonal.
  variants: function, method, inplace, out
  shape: matrices_like(self, "tril")
  cpu: tril_kernel
  cuda: tril_kernel
  contiguous: self
  derivative:
    self: tril(grad, diagonal)

- func: triu(Tensor self, SymInt diagonal=0) -> Tensor
  doc: Each matrix with zeros below the given diagonal.
  variants: function, method, inplace, out
  shape: matrices_like(self, "triu")
  cpu: triu_kernel
  cuda: triu_kernel
  contiguous: self
  derivative:
    self: triu(grad, diagonal)

- func: diag(Tensor self, int diagonal=0) -> Tensor
  doc: A matrix with the vector on the given diagonal, or a copy of that diagonal of a matrix.
  variants: function, method, out
  composite: diag

- func: diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor
  doc: Matrices that have the vectors of the last dimension on a diagonal.
  variants: function, method
  composite: diag_embed

- func: diagflat(Tensor self, int offset=0) -> Tensor
  doc: A matrix that has all the elements on a diagonal.
  variants: function, method
  composite: impl::diag_embed(flatten(self), offset, 0, 1)

- func: fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)
  doc: Sets the main diagonal. With `wrap`, it starts again in a tall matrix.
  variants: method
  composite: fill_diagonal

- func: trace(Tensor self) -> Tensor
  doc: The sum of a matrix's main diagonal.
  variants: function, method
  composite: trace

- func: diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor
  doc: The differences between neighbours along `dim`, taken `n` times.
  variants: function, method, out
  composite: diff

# Padding. The amounts come in pairs, starting with the last dimension, and negative ones crop.

- func: pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor
  doc: Adds margins, whose widths come in pairs that start from the last dimension.
  python_module: nn
  composite: pad_in_mode

- func: constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor
  doc: Adds margins of `value`, whose widths come in pairs that start from the last dimension.
  primitive: constant_pad_nd
  accepts: all
  derivative:
    self: constant_pad_nd(grad, negated(pad))

# The modes of pad() that repeat the tensor's own elements.
- func: _pad_from_self(Tensor self, SymInt[] pad, str mode) -> Tensor
  variants: none
  primitive: pad_from_self
  accepts: all
  derivative:
    self: _pad_from_self_backward(grad, self.sizes(), pad, mode)

- func: _pad_from_self_backward(Tensor grad_output, SymInt[] input_sizes, SymInt[] pad, str mode) -> Tensor
  variants: none
  primitive: pad_from_self_backward
  accepts: all
  derivative:
    grad_output: _pad_from_self(grad, pad, mode)

- func: reflection_pad1d(Tensor self, SymInt[2] padding) -> Tensor
  doc: Adds margins that mirror the last dimension.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 1, "reflect")

- func: reflection_pad2d(Tensor self, SymInt[4] padding) -> Tensor
  doc: Adds margins that mirror the last two dimensions.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 2, "reflect")

- func: reflection_pad3d(Tensor self, SymInt[6] padding) -> Tensor
  doc: Adds margins that mirror the last three dimensions.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 3, "reflect")

- func: replication_pad1d(Tensor self, SymInt[2] padding) -> Tensor
  doc: Adds margins that repeat the ends of the last dimension.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 1, "replicate")

- func: replication_pad2d(Tensor self, SymInt[4] padding) -> Tensor
  doc: Adds margins that repeat the edges of the last two dimensions.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 2, "replicate")

- func: replication_pad3d(Tensor self, SymInt[6] padding) -> Tensor
  doc: Adds margins that repeat the faces of the last three dimensions.
  variants: function, out
  python_module: nn
  composite: pad_dims(self, padding, 3, "replicate")

# A copy of `self` in which one view is replaced by `src`.

- func: select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor
  doc: A copy that has `src` where `select` would read.
  variants: function, method
  composite: select_scatter

- func: slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor
  doc: A copy that has `src` in the given slice.
  variants: function, method, out
  composite: slice_scatter

- func: diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor
  doc: A copy that has `src` where `diagonal` would read.
  variants: function, method
  composite: diagonal_scatter

- func: as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor
  doc: A copy that has `src` where `as_strided` would read.
  variants: function, method
  composite: as_strided_scatter

# Contiguous copies of views.

- func: alias_copy(Tensor self) -> Tensor
  doc: A copy of the tensor.
  variants: function, out
  composite: copied(self)

- func: detach_copy(Tensor self) -> Tensor
  doc: Like `detach`, but copies instead of viewing.
  variants: function, out
  composite: copied(detach(self))

- func: view_copy(Tensor self, SymInt[] size) -> Tensor
  doc: Like `view`, but copies instead of viewing.
  variants: function, out
  composite: copied(reshape(self, size))

- func: view_copy.dtype(Tensor self, ScalarType dtype) -> Tensor
  variants: function, out
  composite: copied(view(self, dtype))

- func: squeeze_copy(Tensor self) -> Tensor
  doc: Like `squeeze`, but copies instead of viewing.
  variants: function, out
  composite: copied(squeeze(self))

- func: squeeze_copy.dim(Tensor self, int dim) -> Tensor
  variants: function, out
  composite: copied(squeeze(self, dim))

- func: squeeze_copy.dims(Tensor self, int[] dim) -> Tensor
  variants: function, out
  composite: copied(squeeze(self, dim))

- func: unsqueeze_copy(Tensor self, int dim) -> Tensor
  doc: Like `unsqueeze`, but copies instead of viewing.
  variants: function, out
  composite: copied(unsqueeze(self, dim))

- func: transpose_copy.int(Tensor self, int dim0, int dim1) -> Tensor
  doc: Like `transpose`, but copies instead of viewing.
  variants: function, out
  composite: copied(transpose(self, dim0, dim1))

- func: t_copy(Tensor self) -> Tensor
  doc: Like `t`, but copies instead of viewing.
  variants: function, out
  composite: copied(t(self))

- func: permute_copy(Tensor self, int[] dims) -> Tensor
  doc: Like `permute`, but copies instead of viewing.
  variants: function, out
  composite: copied(permute(self, dims))

- func: expand_copy(Tensor self, SymInt[] size, *, bool implicit=False) -> Tensor
  doc: Like `expand`, but copies instead of viewing.
  variants: function, out
  composite: copied(expand(self, size, implicit))

- func: select_copy.int(Tensor self, int dim, SymInt index) -> Tensor
  doc: Like `select`, but copies instead of viewing.
  variants: function, out
  composite: copied(select(self, dim, index))

- func: slice_copy.Tensor(Tensor self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor
  doc: A copy of the elements from `start` up to `end` along `dim`.
  variants: function, out
  composite: copied(slice(self, dim, start, end, step))

- func: narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor
  doc: Like `narrow`, but copies instead of viewing.
  variants: function, method, out
  composite: copied(narrow(self, dim, start, length))

- func: diagonal_copy(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor
  doc: Like `diagonal`, but copies instead of viewing.
  variants: function, out
  composite: copied(diagonal(self, offset, dim1, dim2))

- func: unfold_copy(Tensor self, int dimension, int size, int step) -> Tensor
  doc: Like `unfold`, but copies instead of viewing.
  variants: function, out
  composite: copied(unfold(self, dimension, size, step))

- func: as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor
  doc: Like `as_strided`, but copies instead of viewing.
  variants: function, out
  composite: copied(as_strided(self, size, stride, storage_offset))

- func: view_as_real_copy(Tensor self) -> Tensor
  doc: Like `view_as_real`, but copies instead of viewing.
  variants: function, out
  composite: copied(view_as_real(self))

- func: view_as_complex_copy(Tensor self) -> Tensor
  doc: Like `view_as_complex`, but copies instead of viewing.
  variants: function, out
  composite: copied(view_as_complex(self))

- func: split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]
  doc: Like `split`, but copies instead of viewing.
  composite: copied(split(self, split_size, dim))

- func: split_copy.Tensor_out(Tensor self, SymInt split_size, int dim=0, *, Tensor(a!)[] out) -> ()
  composite: copy_pieces(out, split(self, split_size, dim))

- func: split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]
  doc: Like `split_with_sizes`, but copies instead of viewing.
  composite: copied(split_with_sizes(self, split_sizes, dim))

- func: split_with_sizes_copy.out(Tensor self, SymInt[] split_sizes, int dim=0, *, Tensor(a!)[] out) -> ()
  composite: copy_pieces(out, split_with_sizes(self, split_sizes, dim))

- func: unbind_copy.int(Tensor self, int dim=0) -> Tensor[]
  doc: Like `unbind`, but copies instead of viewing.
  composite: copied(unbind(self, dim))

- func: unbind_copy.int_out(Tensor self, int dim=0, *, Tensor(a!)[] out) -> ()
  composite: copy_pieces(out, unbind(self, dim))
