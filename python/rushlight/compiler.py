"""The compiler's settings. Most are hints to one that reads Python's bytecode, and change nothing here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

from rushlight import _C
from rushlight._lazy import lazy_exports

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
    "set_stance",
]

config = SimpleNamespace()  # Programs assign to it.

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


def list_backends(exclude_tags: object = ()) -> list[str]:
    return ["inductor"]


@contextmanager
def set_stance(stance: str = "default", **hints: object) -> Iterator[None]:
    yield


def reset() -> None:
    """Frees the cached plans and prepacked weights."""
    _C._clear_plans()


def explain(fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> str:
    """Calls `fn` compiled, and describes the plans that ran, a line for each kernel. PyTorch lacks this."""
    return str(_C._describe_plans(lambda: _C._call_deferred(fn, *args, **kwargs)))


lazy_exports(globals(), {"rushlight._dynamo.eval_frame": ["compile"]})
