"""The named tuples that operators return, each under its operator's name."""

from __future__ import annotations

from rushlight import _C
from rushlight._reductions import HistogramddResult

histogramdd = HistogramddResult


def __getattr__(name: str) -> type:
    found = _C._result_class(name)
    if found is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return found
