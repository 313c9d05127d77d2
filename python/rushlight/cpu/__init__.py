"""The CPU, for code that treats every kind of device alike."""

from __future__ import annotations

from rushlight._lazy import lazy_exports

__all__ = ["current_device", "device_count", "is_available", "set_device", "synchronize"]


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> str:
    return "cpu"


def synchronize(device: object = None) -> None:
    """Returns at once: an operator on the CPU has finished by the time that it returns."""


def set_device(device: object) -> None:
    """There is only one to choose."""


lazy_exports(globals(), {}, submodules=["amp"])
