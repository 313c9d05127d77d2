"""The parts of TorchScript that code uses while it runs as ordinary Python."""

from collections.abc import Callable
from typing import Any, Final, TypeVar

from rushlight._lazy import lazy_exports

__all__ = ["Final", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script_if_tracing", "unused"]

_Value = TypeVar("_Value")


def is_scripting() -> bool:
    return False


def is_tracing() -> bool:
    return False


def annotate(the_type: object, the_value: _Value) -> _Value:
    return the_value


def export(fn: _Value) -> _Value:
    return fn


def unused(fn: _Value) -> _Value:
    return fn


def script_if_tracing(fn: _Value) -> _Value:
    return fn


def ignore(drop: bool | Callable[..., Any] = False, **kwargs: object) -> Any:
    return drop if callable(drop) else unused


_overload = _overload_method = unused
_script_if_tracing = script_if_tracing

lazy_exports(globals(), {}, submodules=["annotations"])
