"""Switches of convolutions on a GPU."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from rushlight.cuda import is_available as is_available
from rushlight.cuda._backend import native, set_switch

allow_tf32 = True
benchmark = False
deterministic = False
enabled = True

_SWITCHES = {
    "enabled": "cudnn_is_enabled",
    "benchmark": "cudnn_benchmarks",
    "deterministic": "cudnn_is_deterministic",
    "allow_tf32": "cudnn_allows_tf32",
}


class _Module(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "fp32_precision":
            name, value = "allow_tf32", value == "tf32"
        if name in _SWITCHES:
            set_switch(_SWITCHES[name], value)
        super().__setattr__(name, value)

    @property
    def fp32_precision(self) -> str:
        return "tf32" if allow_tf32 else "ieee"


_module = sys.modules[__name__]
_module.__class__ = _Module
conv = _module


def version() -> int | None:
    """As major * 10000 + minor * 100 + patch, or None without a GPU."""
    return native.cudnn_version() if is_available() else None


@contextlib.contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Sets the switches for the length of a `with` block."""
    earlier = {name: globals()[name] for name in _SWITCHES}
    for name, value in zip(_SWITCHES, (enabled, benchmark, deterministic, allow_tf32), strict=True):
        setattr(_module, name, value)
    try:
        yield
    finally:
        for name, value in earlier.items():
            setattr(_module, name, value)
