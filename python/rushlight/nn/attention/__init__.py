"""Choosing an implementation of `scaled_dot_product_attention`."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from rushlight.backends.cuda import sdp_kernel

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
    """On a GPU, MATH alone keeps attention from cuDNN. The CPU has one implementation, which serves every choice."""
    chosen = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(one, SDPBackend) for one in chosen):
        raise AssertionError(f"backends must be an SDPBackend or a list of them, but got {backends!r}")
    kinds = SDPBackend.FLASH_ATTENTION, SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
    with sdp_kernel(*(kind in chosen for kind in kinds)):
        yield
