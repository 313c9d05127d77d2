"""Reaches the extension `_cuda`, which a build without cuda.h lacks."""

from __future__ import annotations

import rushlight as torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    DeviceLike = torch.device | str | int | None


class _Missing:
    def __getattr__(self, name: str) -> Any:
        raise AssertionError(
            "Torch not compiled with CUDA enabled: this build of Rushlight runs on the CPU only. "
            "Install it again with RUSHLIGHT_CUDA=1 in the environment"
        )


native: Any
try:
    import rushlight._cuda as native  # type: ignore[import-not-found, no-redef, unused-ignore]
except ModuleNotFoundError:
    native = _Missing()
IS_BUILT = not isinstance(native, _Missing)


def requested_index(device: DeviceLike) -> int:
    """The index that `device` spells, or -1 for the current one."""
    if device is None or isinstance(device, int):
        return -1 if device is None else device
    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return -1 if device.index is None else device.index


def index_of(device: DeviceLike) -> int:
    """The index of a GPU that exists. Raises, with the reason, if there is none."""
    index: int = native.checked_device(requested_index(device))
    return index


def set_switch(name: str, value: object) -> None:
    """Sets a member of GpuSettings."""
    if IS_BUILT:
        setattr(native.settings, name, bool(value))


def pinned_copy(tensor: torch.Tensor) -> torch.Tensor:
    if not torch.cuda.is_available():
        raise RuntimeError("Cannot pin memory: there is no accelerator to pin it for")
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise RuntimeError(f"cannot pin '{tensor.type()}' only dense CPU tensors can be pinned")
    pinned = torch.empty_like(tensor)
    native.pin(pinned)
    return pinned.copy_(tensor)


def is_pinned(tensor: torch.Tensor) -> bool:
    return IS_BUILT and tensor.is_cpu and bool(native.is_pinned(tensor))
