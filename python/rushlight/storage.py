"""The bytes behind tensors. `UntypedStorage` is the real thing; the typed classes read one as elements of a dtype."""

from __future__ import annotations

import io
import operator
import sys
from collections.abc import Iterator
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight._quantized_types import qint8, qint32, quint8

__all__ = ["TypedStorage", "UntypedStorage"]


class _Elements:
    """What both kinds of storage do by way of a flat tensor over their memory."""

    is_sparse = False
    is_sparse_csr = False
    device: torch.device

    def _elements(self) -> torch.Tensor:
        raise NotImplementedError

    def clone(self) -> Any:
        raise NotImplementedError

    def untyped(self) -> UntypedStorage:
        raise NotImplementedError

    def is_shared(self) -> bool:
        """Whether other processes can be given this very memory."""
        return self.is_cuda or self.untyped()._shared_file() >= 0

    def share_memory_(self) -> Any:
        """Moves the bytes to memory that other processes can map. The storage can then no longer be resized."""
        from rushlight.multiprocessing import reductions

        if not self.is_cuda:
            reductions.share(self.untyped())
        return self

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def get_device(self) -> int:
        return -1 if self.device.index is None else self.device.index

    def is_pinned(self, device: Any = None) -> bool:
        return bool(self._elements().is_pinned())

    def to(self, *, device: Any, non_blocking: bool = False) -> Any:
        raise NotImplementedError

    def cpu(self) -> Any:
        return self.to(device="cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Any:
        return self.to(device=torch.device("cuda", torch.cuda._backend.index_of(device)))

    def size(self) -> int:
        return len(self)

    def __len__(self) -> int:
        return self._elements().numel()

    def element_size(self) -> int:
        return self._elements().element_size()

    def tolist(self) -> list[Any]:
        return list(self._elements().tolist())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements()[index] = value

    def fill_(self, value: Any) -> Any:
        self._elements().fill_(value)
        return self

    def __copy__(self) -> Any:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        torch.save(self, stream, _use_new_zipfile_serialization=False)
        return _load_from_bytes, (stream.getvalue(),)

    def _describe(self, facts: str) -> str:
        lines = ["..."] if self.device.type == "meta" else [f" {element}" for element in self]
        kind = "TypedStorage" if facts else "UntypedStorage"
        return "\n".join([*lines, f"[torch.storage.{kind}({facts}device={self.device}) of size {len(self)}]"])


class UntypedStorage(_C.StorageBase, _Elements):
    """A run of bytes on a device, made from a length or from a sequence of byte values."""

    def __new__(cls, size_or_bytes: Any = 0, *, device: Any = "cpu") -> Any:
        if hasattr(size_or_bytes, "__len__"):
            return torch.tensor(list(size_or_bytes), dtype=torch.uint8, device=device).untyped_storage()
        return torch.empty(operator.index(size_or_bytes), dtype=torch.uint8, device=device).untyped_storage()

    def _elements(self) -> torch.Tensor:
        return self._as_tensor(torch.uint8)

    def untyped(self) -> UntypedStorage:
        return self

    def new(self) -> UntypedStorage:
        return UntypedStorage(device=self.device)

    def __getitem__(self, index: int | slice) -> Any:
        """A slice shares this storage's memory, and is otherwise a storage in its own right."""
        if not isinstance(index, slice):
            return self._elements()[operator.index(index)].item()
        start, stop, step = index.indices(self.nbytes())
        if step != 1:
            raise RuntimeError(f"Trying to slice with a step of {step}, but only a step of 1 is supported")
        return self._slice(start, max(0, stop - start))

    def copy_(self, source: UntypedStorage | TypedStorage, non_blocking: bool | None = None) -> UntypedStorage:
        if source.nbytes() != self.nbytes():
            raise RuntimeError(
                f"size does not match, self was {self.nbytes()} bytes but src was {source.nbytes()} bytes"
            )
        self._elements().copy_(source.untyped()._elements())
        return self

    def clone(self) -> UntypedStorage:
        return UntypedStorage(self.nbytes(), device=self.device).copy_(self)

    def __deepcopy__(self, memo: dict[Any, Any]) -> UntypedStorage:
        # Keyed by the memory's owner, so that copies of views go on sharing. The original is kept to hold its key.
        key = ("storage", self._cdata)
        if key not in memo:
            memo[key] = (self.clone(), self)
        copy: UntypedStorage = memo[key][0]
        return copy

    def to(self, *, device: Any, non_blocking: bool = False) -> UntypedStorage:
        return self if torch.device(device) == self.device else UntypedStorage(self.nbytes(), device=device).copy_(self)

    def pin_memory(self, device: Any = None) -> UntypedStorage:
        return self._elements().pin_memory().untyped_storage()

    def byteswap(self, dtype: torch.dtype) -> None:
        """Reverses the bytes of each element, or of each part of a complex one."""
        width = dtype.itemsize // (2 if dtype.is_complex else 1)
        words = self._elements().view(self.nbytes() // width, width)
        words.copy_(words.flip(1))

    def __repr__(self) -> str:
        return self._describe("")


class TypedStorage(_Elements):
    """An `UntypedStorage` and a dtype. Checkpoints are written in these terms."""

    dtype: torch.dtype

    def __init__(
        self,
        size_or_elements: Any = 0,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: torch.dtype | None = None,
        device: Any = None,
        _internal: bool = False,
    ) -> None:
        self.dtype = dtype or torch.get_default_dtype()
        if wrap_storage is None:
            make = torch.tensor if hasattr(size_or_elements, "__len__") else torch.empty
            wrap_storage = make(size_or_elements, dtype=self.dtype, device=device or "cpu").untyped_storage()
        elif not isinstance(wrap_storage, UntypedStorage):
            raise TypeError(f"Argument 'wrap_storage' must be UntypedStorage, but got {type(wrap_storage)}")
        self._untyped_storage: UntypedStorage = wrap_storage

    def _elements(self) -> torch.Tensor:
        return self._untyped_storage._as_tensor(getattr(self.dtype, "integer", self.dtype))

    def _over(self, storage: UntypedStorage) -> TypedStorage:
        return TypedStorage(wrap_storage=storage, dtype=self.dtype)

    def untyped(self) -> UntypedStorage:
        return self._untyped_storage

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._untyped_storage.device

    @property
    def _cdata(self) -> int:
        return self._untyped_storage._cdata

    def nbytes(self) -> int:
        return self._untyped_storage.nbytes()

    def data_ptr(self) -> int:
        return self._untyped_storage.data_ptr()

    def resizable(self) -> bool:
        return self._untyped_storage.resizable()

    def resize_(self, size: int) -> TypedStorage:
        self._untyped_storage.resize_(size * self.dtype.itemsize)
        return self

    def __getitem__(self, index: int) -> Any:
        if isinstance(index, slice):
            raise RuntimeError("slices are only supported in UntypedStorage.__getitem__")
        return self._elements()[operator.index(index)].item()

    def copy_(self, source: UntypedStorage | TypedStorage, non_blocking: bool | None = None) -> TypedStorage:
        self._untyped_storage.copy_(source)
        return self

    def clone(self) -> TypedStorage:
        return self._over(self._untyped_storage.clone())

    def __deepcopy__(self, memo: dict[Any, Any]) -> TypedStorage:
        return self._over(self._untyped_storage.__deepcopy__(memo))

    def to(self, *, device: Any, non_blocking: bool = False) -> TypedStorage:
        return self._over(self._untyped_storage.to(device=device))

    def pin_memory(self, device: Any = None) -> TypedStorage:
        return self._over(self._untyped_storage.pin_memory())

    def __repr__(self) -> str:
        return self._describe(f"dtype={self.dtype}, ")


class _LegacyStorageType(type):
    """`FloatStorage` and its like stand for a `TypedStorage` of one dtype on the CPU."""

    dtype: torch.dtype

    def __call__(cls, size_or_elements: Any = 0, *, wrap_storage: UntypedStorage | None = None) -> TypedStorage:
        return TypedStorage(size_or_elements, wrap_storage=wrap_storage, dtype=cls.dtype)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, TypedStorage) and value.dtype == cls.dtype and value.device.type == "cpu"

    def from_buffer(cls, buffer: Any, byte_order: str = "native") -> TypedStorage:
        """A copy of the buffer's bytes."""
        storage = UntypedStorage(memoryview(buffer).nbytes)
        storage._write(0, bytes(buffer))
        if byte_order not in ("native", sys.byteorder):
            storage.byteswap(cls.dtype)
        return cls(wrap_storage=storage)

    _from_buffer = from_buffer

    def from_file(cls, filename: str, shared: bool = False, size: int = 0) -> TypedStorage:
        return cls(wrap_storage=UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize))


LEGACY_CLASSES: dict[torch.dtype, _LegacyStorageType] = {}


def _define(name: str, dtype: Any) -> _LegacyStorageType:
    LEGACY_CLASSES[dtype] = _LegacyStorageType(name, (TypedStorage,), {"__module__": "rushlight", "dtype": dtype})
    return LEGACY_CLASSES[dtype]


BFloat16Storage = _define("BFloat16Storage", torch.bfloat16)
BoolStorage = _define("BoolStorage", torch.bool)
ByteStorage = _define("ByteStorage", torch.uint8)
CharStorage = _define("CharStorage", torch.int8)
ComplexDoubleStorage = _define("ComplexDoubleStorage", torch.complex128)
ComplexFloatStorage = _define("ComplexFloatStorage", torch.complex64)
DoubleStorage = _define("DoubleStorage", torch.float64)
FloatStorage = _define("FloatStorage", torch.float32)
HalfStorage = _define("HalfStorage", torch.float16)
IntStorage = _define("IntStorage", torch.int32)
LongStorage = _define("LongStorage", torch.int64)
QInt32Storage = _define("QInt32Storage", qint32)
QInt8Storage = _define("QInt8Storage", qint8)
QUInt8Storage = _define("QUInt8Storage", quint8)
ShortStorage = _define("ShortStorage", torch.int16)
Storage = FloatStorage


def is_storage(obj: object, /) -> bool:
    """Whether `obj` is a storage, typed or not."""
    return isinstance(obj, _Elements)


def _load_from_bytes(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), weights_only=True)
