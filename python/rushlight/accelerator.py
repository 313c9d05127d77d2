"""The machine's accelerator, whatever its kind. The only kind with a back end is CUDA."""

from __future__ import annotations

import rushlight as torch
from rushlight._lazy import lazy_exports
from rushlight.cuda import current_device as current_device_index
from rushlight.cuda import device as device_index
from rushlight.cuda import device_count, is_available, synchronize
from rushlight.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "device_index",
    "is_available",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> torch.device | None:
    return torch.device("cuda") if is_available() else None


def _get_accelerator() -> torch.device:
    return current_accelerator() or torch.device("cpu")


lazy_exports(
    globals(),
    {
        "rushlight.cuda": (
            "current_stream empty_cache max_memory_allocated max_memory_reserved memory_allocated memory_reserved "
            "memory_stats reset_accumulated_memory_stats reset_peak_memory_stats set_stream"
        ).split()
    },
)
