"""What the module of a kind of device answers when Rushlight has no back end for it."""

from __future__ import annotations

__all__ = [
    "device_count",
    "empty_cache",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "seed",
    "seed_all",
    "set_rng_state_all",
]


def _no(*args: object, **kwargs: object) -> bool:
    return False


def _zero(device: object = None) -> int:
    return 0


def _for_each_device(*args: object, **kwargs: object) -> None:
    """There are none."""


def get_rng_state_all() -> list[object]:
    return []


is_available = is_bf16_supported = is_current_stream_capturing = is_initialized = _no
device_count = max_memory_allocated = max_memory_reserved = memory_allocated = memory_reserved = _zero
empty_cache = manual_seed = manual_seed_all = seed = seed_all = set_rng_state_all = _for_each_device
