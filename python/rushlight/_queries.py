"""Functions that ask about a tensor or change a process-wide setting, and are not operators."""

from __future__ import annotations

from rushlight import _C
from rushlight._C import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "_shape_as_tensor",
    "detach_",
    "get_device",
    "is_complex",
    "is_conj",
    "is_floating_point",
    "is_inference",
    "is_neg",
    "is_same_size",
    "is_signed",
    "is_tensor",
    "numel",
    "set_default_device",
]


def is_tensor(obj: object, /) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def numel(input: Tensor) -> int:
    """The number of elements."""
    return Tensor.numel(input)


def get_device(input: Tensor) -> int:
    return Tensor.get_device(input)


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return Tensor.is_floating_point(input)


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return Tensor.is_complex(input)


def is_conj(input: Tensor) -> bool:
    return Tensor.is_conj(input)


def is_neg(input: Tensor) -> bool:
    return Tensor.is_neg(input)


def is_signed(input: Tensor) -> bool:
    return Tensor.is_signed(input)


def is_inference(input: Tensor) -> bool:
    return Tensor.is_inference(input)


def is_same_size(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape


def _shape_as_tensor(input: Tensor) -> Tensor:
    return _C.tensor(input.shape, dtype=_C._constants["int64"], device="cpu")


def detach_(input: Tensor) -> Tensor:
    return Tensor.detach_(input)


def set_default_device(device: Any) -> None:
    """Makes this thread's factory functions put tensors on `device`. `with torch.device(...)` does so for a block."""
    _C._set_default_device(_C.device("cpu" if device is None else device))
