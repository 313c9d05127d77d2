"""Choosing an implementation of `scaled_dot_product_attention`. There is one, which serves every choice."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | list[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """Checks its argument, and has no other effect."""
    if not all(isinstance(one, SDPBackend) for one in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError(f"backends must be an SDPBackend or a list of them, but got {backends!r}")
    yield
