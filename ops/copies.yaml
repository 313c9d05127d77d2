# Copies, conversions, and the operators that rebind a tensor to other memory.

- func: copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)
  variants: method
  primitive: copy_across_devices
  accepts: all
  node: CopyBackwards
  derivative:
    self: zeros_alike(grad)
    src: to(grad, src.info().device(), grad.dtype())

- func: _copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)
  variants: none
  cpu: copy_kernel
  accepts: all

- func: clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor
  variants: function, method
  primitive: clone
  accepts: all
  derivative:
    self: grad

- func: contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)
  variants: method
  composite: contiguous

- func: _to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor
  variants: none
  primitive: to_copy
  accepts: all
  derivative:
    self: to(grad, self.info().device(), grad.dtype())

- func: to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)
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
  variants: method
  composite: to(self, other)

- func: resolve_conj(Tensor(a) self) -> Tensor(a)
  variants: function, method
  composite: "self.is_conj() ? clone(self) : self"

- func: resolve_neg(Tensor(a) self) -> Tensor(a)
  variants: function, method
  composite: "self.is_neg() ? clone(self) : self"

- func: fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)
  variants: function, method
  check: check_fill
  cpu: fill_kernel
  accepts: reversed, misaligned
  derivative:
    self: zeros_alike(grad)

- func: fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)
  variants: function, method
  composite: fill_with_tensor

- func: fill.Scalar(Tensor self, Scalar value) -> Tensor
  composite: fill_(clone(self), value)

- func: fill.Tensor(Tensor self, Tensor value) -> Tensor
  composite: fill_(clone(self), value)

- func: zero_(Tensor(a!) self) -> Tensor(a!)
  variants: function, method
  cpu: zero_kernel
  accepts: all
  derivative:
    self: zeros_alike(grad)

- func: _local_scalar_dense(Tensor self) -> Scalar
  variants: none
  cpu: read_scalar_kernel
  accepts: reversed, misaligned

- func: item(Tensor self) -> Scalar
  variants: method
  composite: item

- func: is_nonzero(Tensor self) -> bool
  variants: function, method
  composite: is_nonzero

- func: resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)
  variants: method
  composite: resize

- func: resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor(a!)
  variants: function, method
  composite: resize_as

- func: set_(Tensor(a!) self) -> Tensor(a!)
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
  numbers: true
  composite: common_dtype(tensor, other)
