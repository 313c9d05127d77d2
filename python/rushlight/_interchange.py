"""Tensors over the memory of other libraries' objects."""

from __future__ import annotations

import sys

import rushlight as torch
from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["asarray", "from_dlpack"]

_DLPACK_VERSION = (1, 0)
_DLPACK_CPU = (1, 0)


def _is_capsule(obj: object) -> bool:
    return type(obj).__name__ == "PyCapsule"


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> torch.Tensor:
    """A tensor that shares memory with an object that has `__dlpack__`, or with a DLPack capsule, which is used up."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        wants_move = device is not None and tuple(ext_tensor.__dlpack_device__()) != _DLPACK_CPU
        options = {"dl_device": _DLPACK_CPU, "copy": copy} if wants_move else {}
        try:
            capsule = ext_tensor.__dlpack__(max_version=_DLPACK_VERSION, **options)
        except TypeError:  # The protocol's way to find a producer from before version 1.
            capsule = ext_tensor.__dlpack__()
    return _convert(_C._from_dlpack(capsule), None, device, copy)


def tensor_to_dlpack(
    tensor: torch.Tensor,
    *,
    stream: int | None = -1,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """`Tensor.__dlpack__`."""
    if tensor.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if tensor.is_conj():
        raise BufferError("Can't export tensors with the conjugate bit set, use tensor.resolve_conj()")
    if stream not in (None, -1):
        raise AssertionError("stream should be None on cpu.")
    if tensor_dlpack_device(tensor) != tuple(dl_device or _DLPACK_CPU):
        raise BufferError(f"a tensor on the CPU cannot be exported to DLPack device {dl_device}")
    # Not every consumer can take a negative stride.
    if copy or tensor.is_neg() or any(stride < 0 for stride in tensor.stride()):
        if copy is False:
            raise BufferError("a tensor with a negative stride or the negative bit can only be exported as a copy")
        tensor, copy = tensor.clone(memory_format=torch.contiguous_format), True
    return _C._to_dlpack(tensor, max_version is not None and max_version[0] >= 1, bool(copy))


def tensor_dlpack_device(tensor: torch.Tensor) -> tuple[int, int]:
    """`Tensor.__dlpack_device__`."""
    if tensor.device.type != "cpu":
        raise ValueError(f"Unknown device type {tensor.device.type} for Dlpack")
    return _DLPACK_CPU


def tensor_to_array(tensor: torch.Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    """`Tensor.__array__`."""
    array = tensor.numpy()
    if dtype is None and not copy:
        return array
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"Unable to avoid copy while converting a tensor of {tensor.dtype} to an array of {dtype}")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def tensor_from_array(tensor: torch.Tensor, array: Any, context: object = None, return_scalar: bool = False) -> Any:
    """`Tensor.__array_wrap__`: a NumPy function of a tensor gives a tensor, in which truth values are bytes."""
    return torch.from_numpy(array.astype("uint8") if array.dtype == bool else array)


def asarray(
    obj: Any,
    *,
    dtype: torch.dtype | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> torch.Tensor:
    """`obj` as a tensor, sharing its memory unless `copy` is true or the dtype or the device has to change.

    `obj` may be a tensor, a NumPy array, a DLPack capsule, a number or nested sequences of numbers. A storage or any
    other buffer is read as elements of `dtype`.
    """
    if device is None and not isinstance(obj, torch.Tensor) and torch.get_default_device().type != "cpu":
        device = torch.get_default_device()
    shared = _share(obj, dtype)
    if shared is not None:
        tensor = _convert(shared, dtype, device, copy)
    elif copy is False:
        raise ValueError(f"can't alias arbitrary sequence into a tensor, and a {type(obj).__name__} needs a copy")
    else:
        tensor = torch.tensor(obj, dtype=dtype, device=device)
    if requires_grad is None or requires_grad == tensor.requires_grad:
        return tensor
    return tensor.requires_grad_() if requires_grad else tensor.detach()


def _share(obj: Any, dtype: torch.dtype | None) -> torch.Tensor | None:
    if isinstance(obj, torch.Tensor):
        return obj
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(obj, (numpy.ndarray, numpy.generic)):
        return torch.from_numpy(obj) if isinstance(obj, numpy.ndarray) else None
    if _is_capsule(obj):
        return _C._from_dlpack(obj)
    if isinstance(obj, _C.StorageBase):
        return obj._as_tensor(torch.uint8).view(dtype or torch.uint8)
    try:
        memoryview(obj).release()
    except TypeError:
        return None
    return torch.frombuffer(obj, dtype=dtype or torch.get_default_dtype())


def _convert(tensor: torch.Tensor, dtype: torch.dtype | None, device: Any, copy: bool | None) -> torch.Tensor:
    dtype, device = dtype or tensor.dtype, tensor.device if device is None else torch.device(device)
    if dtype == tensor.dtype and device.type == tensor.device.type and not copy:
        return tensor
    if copy is False:
        raise ValueError(f"can't alias a tensor of {tensor.dtype} on {tensor.device} as one of {dtype} on {device}")
    return tensor.to(device, dtype, copy=True)


def from_file(filename: str, shared: bool | None = None, size: int | None = 0, *, dtype: Any = None) -> torch.Tensor:
    """A vector over the first `size` elements of a mapped file. Writes reach the file only if it is `shared`."""
    dtype = dtype or torch.get_default_dtype()
    return torch.UntypedStorage.from_file(filename, bool(shared), (size or 0) * dtype.itemsize)._as_tensor(dtype)
