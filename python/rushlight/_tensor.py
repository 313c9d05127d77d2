"""The parts of `Tensor` that are written in Python. Whatever needs another module imports it on first use."""

from __future__ import annotations

import sys

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor
from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from rushlight.utils.hooks import RemovableHandle


def _delegate(module: str, name: str) -> Callable[..., Any]:
    path = f"rushlight.{module}"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        __import__(path)
        return getattr(sys.modules[path], name)(self, *args, **kwargs)

    vars(method)["_implementation"] = path, name
    return method


def _map_elements(name: str, function: Callable[..., Any], target: Tensor, *others: Tensor) -> Tensor:
    operands = [tensor.expand(target.shape) for tensor in (target, *others)]
    if any(operand.requires_grad for operand in operands):
        raise RuntimeError(f"Can't call {name}() on Variable that requires grad. Use var.detach().{name}() instead.")
    values = list(map(function, *(operand.flatten().tolist() for operand in operands)))
    return target.copy_(target.new_tensor(values).view(target.shape))


class PythonMembers:
    """Its members are copied to `Tensor`, which stays one class of the extension so that calls stay cheap."""

    __array_priority__ = 1000  # NumPy then leaves `array + tensor` to the tensor.
    is_sparse = is_sparse_csr = is_quantized = is_nested = is_mkldnn = False
    volatile = False
    is_mps = is_xpu = is_xla = is_mtia = is_ipu = is_vulkan = False
    _make_subclass = staticmethod(_C._make_subclass)
    _make_wrapper_subclass = staticmethod(_C._make_wrapper_subclass)
    __torch_dispatch__: Any = _C._disabled_torch_dispatch_impl

    __reduce_ex__ = _delegate("_pickling", "reduce_tensor")
    __deepcopy__ = _delegate("_pickling", "deepcopy_tensor")
    __array__ = _delegate("_interchange", "tensor_to_array")
    __array_wrap__ = _delegate("_interchange", "tensor_from_array")
    __dlpack__ = _delegate("_interchange", "tensor_to_dlpack")
    __cuda_array_interface__ = property(_delegate("_interchange", "cuda_array_interface"))
    __dlpack_device__ = _delegate("_interchange", "tensor_dlpack_device")
    __repr__ = _delegate("_printing", "tensor_repr")
    type = _delegate("_legacy_types", "tensor_type")
    lu = _delegate("_matrices", "lu")
    nonzero = _delegate("_searching", "nonzero")
    unique = _delegate("_searching", "unique")
    unique_consecutive = _delegate("_searching", "unique_consecutive")
    _indices = _delegate("sparse._methods", "_indices")
    _nnz = _delegate("sparse._methods", "_nnz")
    _values = _delegate("sparse._methods", "_values")
    ccol_indices = _delegate("sparse._methods", "ccol_indices")
    coalesce = _delegate("sparse._methods", "coalesce")
    col_indices = _delegate("sparse._methods", "col_indices")
    crow_indices = _delegate("sparse._methods", "crow_indices")
    dense_dim = _delegate("sparse._methods", "dense_dim")
    indices = _delegate("sparse._methods", "indices")
    is_coalesced = _delegate("sparse._methods", "is_coalesced")
    row_indices = _delegate("sparse._methods", "row_indices")
    sparse_dim = _delegate("sparse._methods", "sparse_dim")
    sparse_mask = _delegate("sparse._methods", "sparse_mask")
    to_dense = _delegate("sparse._methods", "to_dense")
    to_sparse = _delegate("sparse._methods", "to_sparse")
    to_sparse_coo = _delegate("sparse._methods", "to_sparse_coo")
    to_sparse_csc = _delegate("sparse._methods", "to_sparse_csc")
    to_sparse_csr = _delegate("sparse._methods", "to_sparse_csr")
    values = _delegate("sparse._methods", "values")

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return torch.overrides._keep_class(cls, func, types, args, kwargs)

    def as_subclass(self: Any, cls: Any) -> Any:
        """A view of this tensor that is of another class."""
        return _C._as_subclass(self, cls)

    def backward(
        self: Any,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient to the `grad` of the leaves that it depends on."""
        torch.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def norm(self: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        """A vector or matrix norm, as `torch.norm` gives it."""
        return torch.norm(self, p, dim, keepdim, dtype=dtype)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook` with this tensor's gradient, which it may replace by returning another."""
        return torch.autograd.graph._add_hook(_C._gradient_hooks(self), hook)

    def register_post_accumulate_grad_hook(self: Any, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls `hook` with this leaf each time its `grad` has been updated."""
        return torch.autograd.graph._add_hook(_C._accumulation_hooks(self), hook)

    def __iter__(self: Any) -> Iterator[Tensor]:
        if self.dim() == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __reversed__(self: Any) -> Any:
        return self.flip(0) if self.dim() > 0 else self

    def __contains__(self: Any, element: Any) -> bool:
        matches = self == element
        if not isinstance(matches, Tensor):
            raise RuntimeError(
                f"Tensor.__contains__ only supports Tensor or scalar, but you passed in a {type(element)}."
            )
        return bool(matches.any())

    def __format__(self: Any, format_spec: str) -> str:
        if self.dim() == 0 and not self.is_meta and type(self) is Tensor:
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)

    def __complex__(self: Any) -> complex:
        return complex(self.item())

    def __div__(self: Any, other: Any) -> Any:
        return self / other

    def __idiv__(self: Any, other: Any) -> Any:
        return self.div_(other)

    def __rdiv__(self: Any, other: Any) -> Any:
        return self.__rtruediv__(other)

    def new(self: Any, *args: Any, device: Any = None, **named: Any) -> Tensor:
        """A tensor of this one's dtype, from sizes or from data."""
        from rushlight._legacy_types import construct

        return construct(self.dtype, self.device if device is None else device, args, **named)

    def new_tensor(
        self: Any, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        """A copy of `data`, with this tensor's dtype and device."""
        device = self.device if device is None else device
        return _C.tensor(data, dtype=dtype or self.dtype, device=device, requires_grad=requires_grad)

    def cuda(self: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = None) -> Any:
        """The tensor on a GPU, copied only if need be."""
        if device is not None and torch.device(device).type != "cuda":
            raise RuntimeError(f"Invalid device, must be cuda device, but got {device}")
        return self.to("cuda" if device is None else device, non_blocking=non_blocking, memory_format=memory_format)

    def storage(self: Any) -> Any:
        """The storage, as elements of this tensor's dtype."""
        return torch.TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    def pin_memory(self: Any, device: Any = None) -> Tensor:
        """The tensor in page-locked memory, from which a GPU can copy without blocking."""
        return self if self.is_pinned() else torch.cuda._backend.pinned_copy(self)

    def is_pinned(self: Any, device: Any = None) -> bool:
        """Whether the memory is locked, so that a GPU can copy it directly."""
        return torch.cuda._backend.is_pinned(self)

    def record_stream(self: Any, stream: Any) -> None:
        """Keeps the memory from being reused before the stream's work is done. Operators see to that themselves."""
        if self.device != stream.device:
            raise RuntimeError(f"a tensor on {self.device} cannot be recorded on a stream of {stream.device}")
        torch.cuda._backend.native.record_stream(stream.device_index, self, stream.cuda_stream)

    def share_memory_(self: Any) -> Any:
        """Moves the storage to memory that forks inherit and that `multiprocessing` passes on without a copy."""
        self.untyped_storage().share_memory_()
        return self

    def is_shared(self: Any) -> bool:
        """Whether other processes can be given this very memory."""
        return bool(self.untyped_storage().is_shared())

    def dequantize(self: Any) -> Any:
        """The values in float32."""
        return self.float()

    def is_same_size(self: Any, other: Tensor) -> bool:
        """Whether the two have one shape."""
        return bool(self.shape == other.shape)

    def is_set_to(self: Any, tensor: Tensor) -> bool:
        """True if both are the same view of the same memory."""
        views = [(t.untyped_storage().data_ptr(), t.storage_offset(), t.shape, t.stride()) for t in (self, tensor)]
        return views[0] == views[1] and views[0][0] != 0

    def dim_order(self: Any, *, ambiguity_check: Any = False) -> tuple[int, ...]:
        """The dimensions from the outermost in memory to the innermost."""
        if ambiguity_check and 1 in self.shape and self.dim() > 1:
            raise RuntimeError("The tensor does not have unique dim order: a dimension of size 1 could be anywhere")
        return tuple(sorted(range(self.dim()), key=lambda d: (-abs(self.stride(d)), self.size(d) == 1)))

    def apply_(self: Any, callable: Callable[[Any], Any]) -> Any:
        """Replaces each element with `callable(element)`, in Python."""
        return _map_elements("apply_", callable, self)

    def map_(self: Any, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Any:
        """Replaces each element with `callable(element, other)`, in Python."""
        return _map_elements("map_", callable, self, tensor)

    def map2_(self: Any, x: Tensor, y: Tensor, callable: Callable[[Any, Any, Any], Any]) -> Any:
        """Replaces each element with `callable(element, x, y)`, in Python."""
        return _map_elements("map2_", callable, self, x, y)

    def resize(self: Any, *sizes: Any) -> Any:
        """An old spelling of `reshape`."""
        return self.reshape(*sizes)

    def resize_as(self: Any, tensor: Tensor) -> Any:
        """An old spelling of `reshape_as`."""
        return self.reshape(tensor.shape)

    def storage_type(self: Any) -> Any:
        """The class, such as `FloatStorage`, that stands for this tensor's storage."""
        return torch.storage.LEGACY_CLASSES[self.dtype]

    def is_distributed(self: Any) -> bool:
        """False: a plain tensor is all in one process."""
        return False

    @property
    def grad_dtype(self: Any) -> Any:
        return self.dtype

    @grad_dtype.setter
    def grad_dtype(self: Any, dtype: Any) -> None:
        if dtype != self.dtype:
            raise NotImplementedError(f"a gradient always has its tensor's dtype, {self.dtype}, and not {dtype}")

    @property
    def _backward_hooks(self: Any) -> Any:
        return (_C._gradient_hooks(self) or None) if self.requires_grad else None

    @_backward_hooks.setter
    def _backward_hooks(self: Any, hooks: Any) -> None:
        if self.requires_grad and hooks is not (own := _C._gradient_hooks(self)):
            own.clear()
            own.update(hooks or ())

    def module_load(self: Any, other: Tensor, assign: bool = False) -> Any:
        """What takes this tensor's place when `other` is loaded into it from a state dict."""
        return other.detach() if assign else self.copy_(other).detach()


for _name, _member in vars(PythonMembers).items():
    if _name not in ("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__"):
        if type(_member) is type(_delegate):
            _member.__name__, _member.__qualname__, _member.__module__ = _name, f"Tensor.{_name}", "rushlight"
        # Overrides see a method as itself, except those that must work on whatever a subclass has become.
        _is_overridable = type(_member) is type(_delegate) and _name not in (
            "as_subclass",
            "__iter__",
            "__reduce_ex__",
            "__deepcopy__",
        )
        setattr(Tensor, _name, _C._overridable(_member) if _is_overridable else _member)
Tensor.numpy = _C._overridable(Tensor.numpy)  # type: ignore[method-assign]

Tensor.numpy = _C._overridable(Tensor.numpy)  # type: ignore[method-assign]

lazy_exports(globals(), {"rushlight._utils": ["_rebuild_from_type_v2"]})
