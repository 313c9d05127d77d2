"""Hints to a compiler that reads Python's bytecode. Rushlight always runs the Python itself, so they change nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

_Function = TypeVar("_Function")


def allow_in_graph(fn: _Function) -> _Function:
    return fn


def assume_constant_result(fn: _Function) -> _Function:
    return fn


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    return disable if fn is None else fn


def is_compiling() -> bool:
    return False


def is_dynamo_compiling() -> bool:
    return False


def is_exporting() -> bool:
    return False


def cudagraph_mark_step_begin() -> None:
    pass


def reset() -> None:
    pass
