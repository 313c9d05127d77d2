"""Labels for NVIDIA's profilers. Rushlight does not pass them on, but a program may set them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

__all__ = ["mark", "range", "range_pop", "range_push"]


def mark(msg: str) -> None:
    pass


def range_push(msg: str) -> None:
    pass


def range_pop() -> None:
    pass


@contextlib.contextmanager
def range(msg: str, *args: object, **kwargs: object) -> Iterator[None]:
    yield
