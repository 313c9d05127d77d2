"""Mixed precision. Autocast is always off: it can be asked about and switched off, and refuses to be switched on."""

from __future__ import annotations

import contextlib
import warnings

import rushlight as torch

__all__ = [
    "autocast",
    "get_autocast_dtype",
    "is_autocast_available",
    "is_autocast_cache_enabled",
    "is_autocast_enabled",
]


def is_autocast_available(device_type: str) -> bool:
    return False


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    return False


def is_autocast_cache_enabled() -> bool:
    return True


def get_autocast_dtype(device_type: str) -> torch.dtype:
    return torch.bfloat16 if device_type == "cpu" else torch.float16


class autocast(contextlib.ContextDecorator):
    """A context or decorator. As in PyTorch, asking for it on a kind of device that is absent only warns."""

    def __init__(
        self,
        device_type: str,
        dtype: torch.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if enabled and torch.device(device_type).type == "cpu":
            raise NotImplementedError(
                "Rushlight does not implement autocast; convert the model with .to(dtype) instead"
            )
        if enabled:
            warnings.warn(f"{device_type.upper()} is not available. Disabling autocast.", stacklevel=2)

    def __enter__(self) -> autocast:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
