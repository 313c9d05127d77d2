# What src/bindings defines by hand. The other stubs in this folder are generated from the operator table.
from builtins import bool as _bool
from builtins import float as _float
from builtins import int as _int
from collections.abc import Sequence
from os import PathLike
from typing import Any, SupportsIndex, TypeAlias, TypeVar, overload

from typing_extensions import Self

from rushlight._C import _fft as _fft
from rushlight._C import _linalg as _linalg
from rushlight._C import _nn as _nn
from rushlight._C import _special as _special
from rushlight._C import _VariableFunctions as _VariableFunctions
from rushlight._C._methods import OperatorMethods
from rushlight._tensor import PythonMembers
from rushlight.storage import UntypedStorage

_Number: TypeAlias = _bool | _int | _float | complex
_DeviceLike: TypeAlias = device | str | _int
_Function = TypeVar("_Function")
_Subclass = TypeVar("_Subclass", bound=Tensor)

class OutOfMemoryError(RuntimeError): ...
class _LinAlgError(RuntimeError): ...
class layout: ...
class memory_format: ...

class dtype:
    is_complex: _bool
    is_floating_point: _bool
    is_signed: _bool
    itemsize: _int
    def to_complex(self) -> dtype: ...
    def to_real(self) -> dtype: ...

class device:
    type: str
    index: _int | None
    def __new__(cls, type: _DeviceLike, index: _int | None = None) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

_dtype: TypeAlias = dtype
_device: TypeAlias = device
_layout: TypeAlias = layout

class Size(tuple[_int, ...]):
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> _int: ...
    @overload
    def __getitem__(self, index: slice, /) -> Size: ...
    def numel(self) -> _int: ...

def _seed_gpus(seed: int) -> None: ...

class Generator:
    device: _device
    def __init__(self, device: _DeviceLike | None = None) -> None: ...
    def get_state(self) -> Tensor: ...
    def initial_seed(self) -> _int: ...
    def manual_seed(self, seed: SupportsIndex, /) -> Self: ...
    def seed(self) -> _int: ...
    def set_state(self, state: Tensor, /) -> Self: ...

class StorageBase:
    device: _device
    _cdata: _int
    @staticmethod
    def from_file(filename: str | PathLike[str], shared: _bool = False, nbytes: _int = 0) -> UntypedStorage: ...
    def data_ptr(self) -> _int: ...
    def nbytes(self) -> _int: ...
    def resizable(self) -> _bool: ...
    def resize_(self, nbytes: _int, /) -> Self: ...
    def _as_tensor(
        self,
        dtype: _dtype,
        offset: _int = 0,
        sizes: Sequence[_int] | None = None,
        strides: Sequence[_int] | None = None,
    ) -> Tensor: ...
    def _move_to_shared_file(self, may_be_in_use: _bool, /) -> None: ...
    def _shared_file(self) -> _int: ...
    def _read(self, start: _int, count: _int, /) -> bytes: ...
    def _slice(self, start: _int, count: _int, /) -> UntypedStorage: ...
    def _write(self, start: _int, data: bytes, /) -> None: ...

class Tensor(PythonMembers, OperatorMethods):
    H: Tensor
    T: Tensor
    data: Tensor
    device: _device
    dtype: _dtype
    grad: Tensor | None
    grad_fn: Any
    imag: Tensor
    is_cpu: _bool
    is_cuda: _bool
    is_leaf: _bool
    is_meta: _bool
    itemsize: _int
    layout: _layout
    mH: Tensor
    mT: Tensor
    nbytes: _int
    ndim: _int
    output_nr: _int
    real: Tensor
    requires_grad: _bool
    retains_grad: _bool
    _base: Tensor | None
    _grad: Tensor | None
    _version: _int
    def __new__(cls, *args: Any, device: _DeviceLike | None = None) -> Self: ...
    @property
    def shape(self) -> Size: ...
    def as_subclass(self, cls: type[_Subclass], /) -> _Subclass: ...
    def cpu(self, memory_format: memory_format = ...) -> Tensor:
        """The tensor on the CPU, copied only if need be."""
    def data_ptr(self) -> _int:
        """The address of the first element."""
    def detach_(self) -> Self:
        """Cuts the tensor from its history, in place."""
    def dim(self) -> _int:
        """The number of dimensions."""
    def element_size(self) -> _int:
        """The number of bytes in one element."""
    def get_device(self) -> _int:
        """The index of the tensor's device, or -1 for the CPU."""
    def is_complex(self) -> _bool:
        """Whether the dtype is complex."""
    def is_conj(self) -> _bool:
        """Whether the values are the conjugates of what the storage holds."""
    def is_contiguous(self, memory_format: memory_format = ...) -> _bool:
        """Whether the elements are packed in the order of `memory_format`, by default row by row."""
    def is_floating_point(self) -> _bool:
        """Whether the dtype is a real floating-point one."""
    def is_inference(self) -> _bool:
        """Whether the tensor was made in inference mode."""
    def is_neg(self) -> _bool:
        """Whether the values are the negatives of what the storage holds."""
    def is_signed(self) -> _bool:
        """Whether the dtype has negative numbers."""
    def ndimension(self) -> _int:
        """The number of dimensions."""
    def nelement(self) -> _int:
        """The number of elements."""
    def numel(self) -> _int:
        """The number of elements."""
    def numpy(self, *, force: _bool = False) -> Any:
        """An array over the same memory. With `force`, the tensor is first detached and brought to the CPU."""
    def requires_grad_(self, requires_grad: _bool = True) -> Self:
        """Sets whether autograd records what is done with this leaf."""
    def retain_grad(self) -> None:
        """Makes backward fill the `grad` of this tensor, though it is not a leaf."""
    @overload
    def size(self, dim: None = None) -> Size:
        """The shape, or the length of one dimension."""
    @overload
    def size(self, dim: _int) -> _int: ...
    def storage_offset(self) -> _int:
        """How many elements into its storage the tensor starts."""
    @overload
    def stride(self, dim: None = None) -> tuple[_int, ...]:
        """How many elements apart neighbours are in memory, along each dimension or along one."""
    @overload
    def stride(self, dim: _int) -> _int: ...
    def to(self, *args: Any, **kwargs: Any) -> Tensor: ...
    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
    def untyped_storage(self) -> UntypedStorage:
        """The bytes that the tensor shares with its views."""
    def _is_view(self) -> _bool: ...
    def __bool__(self) -> _bool: ...
    def __float__(self) -> _float: ...
    def __index__(self) -> _int: ...
    def __int__(self) -> _int: ...
    def __len__(self) -> _int: ...
    def __hash__(self) -> _int: ...
    def __getitem__(self, index: Any, /) -> Tensor: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def __eq__(self, other: object, /) -> Tensor: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> Tensor: ...  # type: ignore[override]

default_generator: Generator
_FunctionBase: TypeAlias = Any

def as_tensor(data: Any, dtype: _dtype | None = None, device: _DeviceLike | None = None) -> Tensor:
    """The data as a tensor, which shares the memory of a tensor or an array if it can."""

def can_cast(from_: dtype, to: dtype) -> _bool: ...
def from_numpy(ndarray: Any) -> Tensor: ...
def frombuffer(
    buffer: Any, *, dtype: _dtype, count: _int = -1, offset: _int = 0, requires_grad: _bool = False
) -> Tensor: ...
def get_default_device() -> device: ...
def get_default_dtype() -> dtype: ...
def get_num_threads() -> _int: ...
def is_grad_enabled() -> _bool: ...
def is_inference_mode_enabled() -> _bool: ...
def promote_types(type1: dtype, type2: dtype) -> dtype: ...
def set_default_dtype(d: dtype) -> None: ...
def set_num_threads(count: _int, /) -> None: ...
def tensor(
    data: Any,
    *,
    dtype: _dtype | None = None,
    device: _DeviceLike | None = None,
    requires_grad: _bool = False,
    pin_memory: _bool = False,
) -> Tensor:
    """A new leaf with a copy of a number, an array, a tensor or nested sequences of those."""

def _accumulation_hooks(tensor: Tensor, /) -> Any: ...
def _gradient_hooks(tensor: Tensor, /) -> Any: ...
def _make_subclass(cls: type[_Subclass], data: Tensor, require_grad: _bool = False) -> _Subclass: ...
def _prepare_module_slots(call_impl: Any, hooks: tuple[Any, ...], /) -> None: ...
def _overridable(function: _Function, /) -> _Function: ...
def _as_subclass(tensor: Tensor, cls: type[_Subclass], /) -> _Subclass: ...
def _make_wrapper_subclass(cls: type[_Subclass], size: Any, *args: Any, **options: Any) -> _Subclass: ...
def _disabled_torch_dispatch_impl(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any: ...
def _get_override_switches() -> tuple[_bool, _bool]: ...
def _set_override_switches(ignores_subclasses: _bool, ignores_modes: _bool, /) -> None: ...
def _suppressed_layers() -> _int: ...
def _set_suppressed_layers(layers: _int, /) -> None: ...

_constants: dict[str, Any]

def _set_batched_class(cls: type) -> None: ...
def __getattr__(name: str) -> Any: ...  # The other private names, which only this package uses.
