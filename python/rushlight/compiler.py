"""The compiler's settings. Most are hints to one that reads Python's bytecode, and change nothing here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import reduce
from types import ModuleType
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
    "nested_compile_region",
    "reset",
    "set_stance",
]


class _Settings(ModuleType):
    """Takes any setting. One that was never assigned is off."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return False

    @contextmanager
    def patch(self, changes: str | Mapping[str, Any] | None = None, value: Any = None, **named: Any) -> Iterator[None]:
        with ExitStack() as undoing:
            for path, new in {**({changes: value} if isinstance(changes, str) else changes or {}), **named}.items():
                *groups, name = path.split(".")
                group = reduce(getattr, groups, self)
                undoing.callback(setattr, group, name, getattr(group, name))
                setattr(group, name, new)
            yield


config = _Settings("config")

_Function = TypeVar("_Function")


def allow_in_graph(fn: _Function) -> _Function:
    return fn


def assume_constant_result(fn: _Function) -> _Function:
    return fn


def nested_compile_region(fn: Callable[..., Any] | None = None, **hints: object) -> Any:
    return nested_compile_region if fn is None else fn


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
