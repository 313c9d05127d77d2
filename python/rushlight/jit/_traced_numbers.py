"""Sizes, while a trace is taken.

A size passes for an int, and arithmetic on it is recorded. It is not a subclass of int, so that C code which wants its
value has to ask for it: that is how every loss of the connection comes to be warned of.
"""

from __future__ import annotations

import builtins
import math
import operator
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rushlight as torch
from rushlight._switches import tracing
from rushlight.jit import _arithmetic, _types
from rushlight.jit._values import Var
from rushlight.jit.frontend import PACKAGE_FOLDER

_LAYERS_FOLDER = PACKAGE_FOLDER + "nn"


class TracerWarning(Warning):
    """The trace may be right only for inputs like its example."""

    @staticmethod
    def ignore_lib_warnings() -> None:
        """Changes nothing: our own layers' checks give none."""


def warn_user(message: str) -> None:
    """At the innermost line that is not ours."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TracerWarning, stacklevel=level)


def warn_of_conversion(source: str, target: str) -> None:
    warn_user(
        f"Converting a {source} to a Python {target} might cause the trace to be incorrect. The trace keeps this "
        "example's value, and the path that it decided, for all inputs."
    )


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` to the leaves of tuples, lists, dicts and slices."""
    if isinstance(value, tuple):
        items = [map_nested(function, item) for item in value]
        is_size = isinstance(value, torch.Size) and all(isinstance(item, int) for item in items)
        return torch.Size(items) if is_size else _types.make_tuple(type(value), items)
    if type(value) is list:
        return [map_nested(function, item) for item in value]
    if type(value) is dict:
        return {key: map_nested(function, item) for key, item in value.items()}
    if type(value) is slice:
        return slice(*map_nested(function, (value.start, value.stop, value.step)))
    return function(value)


def leaves_of(value: Any) -> list[Any]:
    if not isinstance(value, (tuple, list, dict)):
        return [value]
    return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves_of(item)]


def plain(value: Any) -> Any:
    """With the example's numbers in the place of traced ones."""
    return map_nested(lambda leaf: leaf.example if type(leaf) is TracedNumber else leaf, value)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) or (type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0)


class TracedNumber:
    """Once its trace is over, it acts as the example's number."""

    __slots__ = ("example", "tracer", "var")
    __array_priority__ = 1000

    def __init__(self, example: Any, var: Var, tracer: Any) -> None:
        self.example, self.var, self.tracer = example, var, tracer

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*plain(args), **plain(kwargs or {}))

    def _derive(self, function: Callable[..., Any], record: Callable[..., Any], *operands: Any) -> Any:
        example, tracer = function(*plain(operands)), self.tracer
        if tracer is not tracing.tracer:
            return example
        return TracedNumber(example, record(tracer.builder, *tracer.symbolic(operands)), tracer)

    def _escape(self, target: str) -> Any:
        if self.tracer is tracing.tracer:
            warn_of_conversion("traced size", target)
        return self.example

    def _decide(self, function: Callable[..., Any], *others: Any) -> Any:
        # What our own layers decide by a size is only whether to raise.
        if self.tracer is tracing.tracer and not sys._getframe(2).f_code.co_filename.startswith(_LAYERS_FOLDER):
            warn_of_conversion("traced size", "boolean")
        return function(self.example, *plain(others))

    def __bool__(self) -> bool:
        return self._decide(bool)

    def __index__(self) -> int:
        return operator.index(self._escape("index") if isinstance(self.example, int) else self.example)

    def __int__(self) -> int:
        return int(self._escape("integer"))

    def __float__(self) -> float:
        return float(self._escape("float"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return sys.modules["numpy"].array(self._escape("array"), dtype)

    def __round__(self, *digits: Any) -> Any:
        return self._derive(round, lambda builder, *operands: builder.call("aten::round", *operands), self, *digits)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __hash__(self) -> int:
        return hash(self.example)

    def __repr__(self) -> str:
        return repr(self.example)

    def __format__(self, spec: str) -> str:
        return format(self.example, spec)

    def __deepcopy__(self, memo: object) -> Any:
        return self if self.tracer is tracing.tracer else self.example

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.example), (self.example,)

    def __getattr__(self, name: str) -> Any:
        """In PyTorch a traced size is a tensor, and some programs count on that."""
        if hasattr(self.example, name):
            return getattr(self._escape("number"), name)
        if name.startswith("_") or not hasattr(torch.Tensor, name) or self.tracer is not tracing.tracer:
            raise AttributeError(f"'{type(self.example).__name__}' object has no attribute '{name}'")
        return getattr(torch.tensor(self), name)


def _add_operators() -> None:
    def binary(name: str, is_reflected: bool) -> Any:
        def record(builder: Any, left: Any, right: Any) -> Any:
            return _arithmetic.binary(builder, name, left, right)

        def method(self: TracedNumber, other: Any) -> Any:
            function, step = getattr(operator, name), -1 if is_reflected else 1
            if _is_number(other):
                return self._derive(function, record, *(self, other)[::step])
            is_array = type(other).__module__ == "numpy"
            return function(*(self._escape("array"), other)[::step]) if is_array else NotImplemented

        return method

    def unary(function: Any, kind: str) -> Any:
        return lambda self: self._derive(function, lambda builder, value: builder.call(kind, value), self)

    def comparison(function: Any) -> Any:
        return lambda self, other: self._decide(function, other) if _is_number(other) else NotImplemented

    members = {"__pos__": lambda self: self}
    for name in _arithmetic.BINARY.keys() - {"matmul"}:
        members |= {f"__{name.strip('_')}__": binary(name, False), f"__r{name.strip('_')}__": binary(name, True)}
    members |= {f"__{name}__": comparison(getattr(operator, name)) for name in _arithmetic.MIRRORED}
    members |= {f"__{name}__": unary(getattr(math, name), f"aten::{name}") for name in ("ceil", "floor", "trunc")}
    for name in ("abs", "invert", "neg"):
        members[f"__{name}__"] = unary(getattr(operator, name), f"aten::{_arithmetic.UNARY[name]}")
    for name, member in members.items():
        setattr(TracedNumber, name, member)


_add_operators()

builtin_len = len
_len_lock = threading.Lock()
_len_users = 0


def traced_len(value: Any, /) -> Any:
    if tracing.tracer is not None and isinstance(value, torch.Tensor) and value.dim() > 0:
        return value.size(0)
    return builtin_len(value)


@contextmanager
def len_gives_sizes() -> Iterator[None]:
    """The builtin turns whatever `__len__` returns into an int, so it is replaced while any thread is tracing."""
    global _len_users
    with _len_lock:
        _len_users += 1
        builtins.len = traced_len
    try:
        yield
    finally:
        with _len_lock:
            _len_users -= 1
            if _len_users == 0:
                builtins.len = builtin_len
