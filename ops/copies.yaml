# Copies, conversions, and the operators that rebind a tensor to other memory.

- func: copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)
  doc: Overwrites the tensor with `src`, which is broadcast and converted.
  variants: method
  primitive: copy_across_devices
  accepts: all
  node: CopyBackwards
  derivative:
    self: zeros_alike(grad)
    src: to(grad, src.info().device(), grad.dtype())

- func: _copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)
  variants: none
  check: check_copy
  cpu: copy_kernel
  cuda: copy_kernel
  accepts: all

- func: clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor
  doc: A copy in new memory, through which gradients pass.
  variants: function, method
  primitive: clone
  accepts: all
  derivative:
    self: grad

- func: contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)
  doc: The tensor itself if it is packed in `memory_format`, and otherwise a copy that is.
  variants: method
  composite: contiguous

- func: _to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor
  variants: none
  primitive: to_copy
  accepts: all
  derivative:
    self: to(grad, self.info().device(), grad.dtype())

- func: to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)
  doc: The tensor with another dtype or on another device. It is copied only if need be.
  variants: method
  composite: impl::convert(self, dtype, non_blocking, copy, memory_format)

- func: to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)
  variants: method
  composite: impl::convert(self, other.options(), non_blocking, copy, memory_format)

- func: to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)
  variants: method
  composite: impl::convert(self, {dtype, device}, non_blocking, copy, memory_format)

- func: to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)
  variants: none
  composite: convert

- func: type_as(Tensor self, Tensor other) -> Tensor
  doc: The tensor with the dtype and the kind of device of `other`.
  variants: method
  composite: to(self, other)

- func: resolve_conj(Tensor(a) self) -> Tensor(a)
  doc: The same values without the lazy conjugation, copied if there is one.
  variants: function, method
  composite: "self.is_conj() ? clone(self) : self"

- func: resolve_neg(Tensor(a) self) -> Tensor(a)
  doc: The same values without the lazy negation, copied if there is one.
  variants: function, method
  composite: "self.is_neg() ? clone(self) : self"

- func: fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)
  doc: Sets every element to `value`.
  variants: function, method
  check: check_fill
  cpu: fill_kernel
  cuda: fill_kernel
  accepts: reversed, misaligned
  derivative:
    self: zeros_alike(grad)

- func: fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)
  variants: function, method
  composite: fill_with_tensor

- func: fill.Scalar(Tensor self, Scalar value) -> Tensor
  doc: A tensor like the input, full of `value`.
  composite: fill_(clone(self), value)

- func: fill.Tensor(Tensor self, Tensor value) -> Tensor
  composite: fill_(clone(self), value)

- func: zero_(Tensor(a!) self) -> Tensor(a!)
  doc: Sets every element to zero.
  variants: function, method
  cpu: zero_kernel
  cuda: zero_kernel
  accepts: all
  derivative:
    self: zeros_alike(grad)

- func: _local_scalar_dense(Tensor self) -> Scalar
  variants: none
  cpu: read_scalar_kernel
  cuda: read_scalar_kernel
  accepts: reversed, misaligned

- func: item(Tensor self) -> Scalar
  doc: The only element, as a Python number.
  variants: method
  composite: item

- func: is_nonzero(Tensor self) -> bool
  doc: Whether the only element is other than zero.
  variants: function, method
  composite: is_nonzero

- func: resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)
  doc: Gives the tensor a packed layout of this size. Its storage grows if need be, uninitialised.
  variants: method
  composite: resize

- func: resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor(a!)
  doc: Resizes the tensor to the shape of another.
  variants: function, method
  composite: resize_as

- func: set_(Tensor(a!) self) -> Tensor(a!)
  doc: Points the tensor at other memory.
  variants: method
  composite: set_empty

- func: set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)
  variants: method
  composite: set_to_tensor

- func: set_.source_Storage(Tensor(a!) self, Storage source) -> Tensor(a!)
  variants: method
  composite: set_to_storage

- func: set_.source_Storage_storage_offset(Tensor(a!) self, Storage source, SymInt storage_offset, SymInt[] size, SymInt[] stride=[]) -> Tensor(a!)
  variants: method
  composite: set_to_strided_storage

- func: set_.source_Tensor_storage_offset(Tensor(a!) self, Tensor source, SymInt storage_offset, SymInt[] size, SymInt[] stride=[]) -> Tensor(a!)
  variants: method
  composite: set_(self, source.storage(), source.storage_offset() + storage_offset, size, stride)

- func: result_type.Tensor(Tensor tensor, Tensor other) -> ScalarType
  doc: The dtype that arithmetic on the two operands gives.
  numbers: true
  composite: common_dtype(tensor, other)
