"""Turns Python into graphs, which run without Python. docs/scripting.md describes it.

Libraries import this and mark their functions with it, so the compiler and the tracer load on first use.
"""

# No `from __future__ import annotations`: that name would hide the submodule.
import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, Final, NamedTuple, TypeVar, Union, get_args, get_origin

from rushlight._lazy import lazy_exports
from rushlight._switches import tracing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.jit._objects import ScriptFunction, ScriptModule  # noqa: F401
    from rushlight.jit._saving import freeze, load, optimize_for_inference, save  # noqa: F401
    from rushlight.jit._script import script  # noqa: F401
    from rushlight.jit._trace import trace, trace_module  # noqa: F401

__all__ = [
    "Attribute",
    "Final",
    "annotate",
    "export",
    "fork",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "script_if_tracing",
    "script_method",
    "strict_fusion",
    "unused",
    "wait",
]

_Value = TypeVar("_Value")


class Attribute(NamedTuple):
    """A module's attribute whose type its value does not tell. The scripted module has the value alone."""

    value: Any
    type: Any


def is_scripting() -> bool:
    """True in compiled code, where the branch for the other case is not compiled."""
    return False


def is_tracing() -> bool:
    return tracing.tracer is not None


def annotate(the_type: object, the_value: _Value) -> _Value:
    """Gives the compiler the type of an empty container, or of what `tolist` returns."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """Like the builtin, but also takes annotations such as `List[int]`."""
    origin, arguments = get_origin(target_type), get_args(target_type)
    if builtins.isinstance(target_type, tuple) or origin in (Union, type(int | None)):
        return any(isinstance(obj, member) for member in arguments or target_type)
    if target_type is Any or origin is None or not builtins.isinstance(obj, origin):
        return target_type is Any or (origin is None and builtins.isinstance(obj, target_type))
    if origin is tuple and arguments and Ellipsis not in arguments:
        return len(obj) == len(arguments) and all(map(isinstance, obj, arguments))
    parts = (obj, obj.values()) if origin is dict else (obj,)
    return all(isinstance(item, type) for part, type in zip(parts, arguments, strict=False) for item in part)


def _mark(function: Any, mark: str) -> Any:
    target: Any = function.fget if builtins.isinstance(function, property) else getattr(function, "__func__", function)
    target._jit_mark = mark
    return function


def export(fn: _Value) -> _Value:
    """Makes a module's method an entry point, as `forward` is."""
    return _mark(fn, "export")


def unused(fn: _Value) -> _Value:
    """Leaves a function uncompiled. A graph that comes to call it raises, and can still be saved."""
    return _mark(fn, "unused")


def ignore(drop: bool | Callable[..., Any] = False, **kwargs: object) -> Any:
    """Leaves a function to Python, which a graph then calls. Such a graph cannot be saved."""
    if not builtins.isinstance(drop, bool):
        return _mark(drop, "ignore")
    return unused if drop or kwargs.get("drop_on_export") else ignore


def script_if_tracing(fn: Any) -> Any:
    """While a trace is taken, the function is compiled into it, so that its branches and loops are kept."""

    @wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        tracer = tracing.tracer
        return fn(*args, **kwargs) if tracer is None else tracer.call_compiled(fn, args, kwargs)

    return _mark(call, "script_if_tracing")


def _unchanged(definition: _Value) -> _Value:
    """Every call is compiled for its own arguments, so interfaces and overloads need no declaring."""
    return definition


class Future(NamedTuple):
    """The result of `fork`, which has run its function by the time it returns."""

    result: Any

    def wait(self) -> Any:
        return self.result


def fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Future:
    return Future(func(*args, **kwargs))


def wait(future: Future) -> Any:
    return future.wait()


@contextmanager
def optimized_execution(should_optimize: object) -> Iterator[None]:
    """Changes nothing, like the other switches of TorchScript's executors: there is one way to run a graph."""
    yield


def set_fusion_strategy(strategy: object) -> list[Any]:
    return []


def enable_onednn_fusion(enabled: bool) -> None:
    pass


def onednn_fusion_enabled() -> bool:
    return False


def _unwrap_optional(x: Any) -> Any:
    assert x is not None, "Unwrapping null optional"
    return x


fuser, strict_fusion = optimized_execution, nullcontext
script_method = export
interface = _overload = _overload_method = _unchanged
_script_if_tracing = script_if_tracing

lazy_exports(
    globals(),
    {
        "_objects": ["RecursiveScriptModule", "ScriptFunction", "ScriptModule", "TopLevelTracedModule", "TracedModule"],
        "_saving": ["freeze", "load", "optimize_for_inference", "save"],
        "_script": ["CompilationUnit", "script"],
        "_trace": ["TracingCheckError", "trace", "trace_module"],
        "_traced_numbers": ["TracerWarning"],
        "rushlight._ir": ["Error"],
    },
    submodules=["_script", "_trace", "annotations", "frontend"],
)
