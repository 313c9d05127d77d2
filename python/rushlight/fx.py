"""Symbolic tracing is out of scope. Code that only allows for it can run."""

from __future__ import annotations

from typing import TypeVar

__all__ = ["wrap"]

_Target = TypeVar("_Target")


def wrap(fn_or_name: _Target) -> _Target:
    """Marks a function as one that a tracer must not look into."""
    return fn_or_name
