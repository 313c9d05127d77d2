"""The path by which libraries reach this package's functions."""

from __future__ import annotations

from typing import Any

from rushlight import distributed
from rushlight.distributed._groups import _get_default_group, _get_default_store, _rank_not_in_group  # noqa: F401


def __getattr__(name: str) -> Any:
    if name not in distributed.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(distributed, name)
