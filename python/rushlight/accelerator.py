"""The machine's accelerator, whatever its kind. This build uses none."""

from __future__ import annotations

from rushlight._absent_device import device_count, empty_cache, is_available

__all__ = ["current_accelerator", "device_count", "empty_cache", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    return None
