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
_DLPACK_CUDA = 2
_LEGACY_STREAM = 1  # How both protocols spell the default stream.


def _is_capsule(obj: object) -> bool:
    return type(obj).__name__ == "PyCapsule"


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> torch.Tensor:
    """A tensor that shares memory with an object that has `__dlpack__`, or with a DLPack capsule, which is used up."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        kind, index = ext_tensor.__dlpack_device__() if hasattr(ext_tensor, "__dlpack_device__") else _DLPACK_CPU
        options: dict[str, Any] = {}
        if kind == _DLPACK_CUDA and (device is None or torch.cuda.is_available()):
            options = {"stream": torch.cuda.current_stream(index).cuda_stream or _LEGACY_STREAM}
        elif device is not None and (kind, index) != _DLPACK_CPU:
            options = {"dl_device": _DLPACK_CPU, "copy": copy}
        try:
            capsule = ext_tensor.__dlpack__(max_version=_DLPACK_VERSION, **options)
        except TypeError:  # The protocol's way to find a producer from before version 1.
            capsule = ext_tensor.__dlpack__(**options if "stream" in options else {})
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
    if stream not in (None, -1) and not tensor.is_cuda:
        raise AssertionError("stream should be None on cpu.")
    own_device = tensor_dlpack_device(tensor)
    if tuple(dl_device or own_device) != own_device:
        if tuple(dl_device or ()) != _DLPACK_CPU or copy is False:
            raise BufferError(f"a tensor on {tensor.device} cannot be exported to DLPack device {dl_device}")
        tensor, copy = tensor.cpu(), True
    # Not every consumer can take a negative stride.
    if copy or tensor.is_neg() or any(stride < 0 for stride in tensor.stride()):
        if copy is False:
            raise BufferError("a tensor with a negative stride or the negative bit can only be exported as a copy")
        tensor, copy = tensor.clone(memory_format=torch.contiguous_format), True
    if tensor.is_cuda and stream != -1:
        consumer = torch.cuda.ExternalStream(0 if stream in (None, _LEGACY_STREAM) else stream, tensor.device)
        consumer.wait_stream(torch.cuda.current_stream(tensor.device))
    return _C._to_dlpack(tensor, max_version is not None and max_version[0] >= 1, bool(copy))


def tensor_dlpack_device(tensor: torch.Tensor) -> tuple[int, int]:
    """`Tensor.__dlpack_device__`."""
    if tensor.is_cuda:
        return _DLPACK_CUDA, tensor.get_device()
    if tensor.device.type != "cpu":
        raise ValueError(f"Unknown device type {tensor.device.type} for Dlpack")
    return _DLPACK_CPU


def cuda_array_interface(tensor: torch.Tensor) -> dict[str, Any]:
    """`Tensor.__cuda_array_interface__`, by which CuPy and Numba take a tensor's memory."""
    if not tensor.is_cuda:
        raise AttributeError(f"Can't get __cuda_array_interface__ on non-CUDA tensor type: {tensor.type()}")
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        raise RuntimeError("Can't get __cuda_array_interface__ on a tensor that requires grad or has a lazy bit set")
    return {
        "typestr": torch.empty(0, dtype=tensor.dtype, device="cpu").numpy().dtype.str,
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(step * tensor.itemsize for step in tensor.stride()),
        "data": (tensor.data_ptr(), False),
        "stream": torch.cuda.current_stream(tensor.device).cuda_stream or _LEGACY_STREAM,
        "version": 3,
    }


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
    if (
        dtype == tensor.dtype
        and device.type == tensor.device.type
        and (not tensor.is_cuda or device.index in (None, tensor.device.index))
        and not copy
    ):
        return tensor
    if copy is False:
        raise ValueError(f"can't alias a tensor of {tensor.dtype} on {tensor.device} as one of {dtype} on {device}")
    return tensor.to(device, dtype, copy=True)


def from_file(filename: str, shared: bool | None = None, size: int | None = 0, *, dtype: Any = None) -> torch.Tensor:
    """A vector over the first `size` elements of a mapped file. Writes reach the file only if it is `shared`."""
    dtype = dtype or torch.get_default_dtype()
    return torch.UntypedStorage.from_file(filename, bool(shared), (size or 0) * dtype.itemsize)._as_tensor(dtype)
