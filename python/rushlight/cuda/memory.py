"""The caching allocator's statistics and controls."""

from __future__ import annotations

import itertools

import rushlight as torch

from ._backend import index_of, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._backend import DeviceLike

# In the order of MemoryStatistics.
_QUANTITIES = ("allocation", "segment", "allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_POOLS = ("all", "small_pool", "large_pool")
_FIGURES = ("current", "peak", "allocated", "freed")

_fractions: dict[int, float] = {}


def empty_cache() -> None:
    """Returns the memory that no tensor uses to the driver, for the sake of other processes."""
    if torch.cuda.is_initialized():
        native.empty_cache()


def ipc_collect() -> None:
    """There is nothing to collect: a GPU's memory is never shared with another process."""


def get_allocator_backend() -> str:
    return "native"


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """Figures under names such as "allocated_bytes.all.peak". It is empty until a GPU has been used."""
    if not torch.cuda.is_initialized():
        return {}
    numbers, retries, failures = native.memory_statistics(index_of(device))
    figures = dict(zip(map(".".join, itertools.product(_QUANTITIES, _POOLS, _FIGURES)), numbers, strict=True))
    return dict(sorted((figures | {"num_alloc_retries": retries, "num_ooms": failures}).items()))


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, number in memory_stats(device).items():
        *path, last = name.split(".")
        place = nested
        for part in path:
            place = place.setdefault(part, {})
        place[last] = number
    return nested


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors hold."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: DeviceLike = None) -> int:
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that the allocator has taken from the driver."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: DeviceLike = None) -> int:
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    native.reset_peak_statistics(index_of(device))


reset_max_memory_allocated = reset_peak_memory_stats


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    native.reset_accumulated_statistics(index_of(device))


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """The statistics as a table."""
    figures = memory_stats(device)
    lines = [f"cuda:{index_of(device)}".ljust(28) + "".join(figure.rjust(16) for figure in _FIGURES)]
    for name in map(".".join, itertools.product(_QUANTITIES, _POOLS[: 1 if abbreviated else None])):
        lines.append(name.ljust(28) + "".join(f"{figures.get(f'{name}.{figure}', 0):16,}" for figure in _FIGURES))
    return "\n".join(lines)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The free and the total bytes of a GPU, as the driver sees them."""
    free, total = native.driver_memory(index_of(device))
    return free, total


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Beyond this share of a GPU's memory, asking for more raises OutOfMemoryError."""
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    index = index_of(device)
    native.set_memory_limit(index, int(fraction * torch.cuda.get_device_properties(index).total_memory))
    _fractions[index] = fraction


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    return _fractions.get(index_of(device), 1.0)
