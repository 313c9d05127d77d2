"""A rank's failure."""

from __future__ import annotations

from typing import TypeVar

__all__ = ["ChildFailedError", "record"]

_Function = TypeVar("_Function")


class ChildFailedError(Exception):
    """`status` is what a shell would report for the rank."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def record(fn: _Function, error_handler: object = None) -> _Function:
    """Returns `fn`. A rank's traceback reaches the launcher's standard error without help."""
    return fn
