"""An operator's schema, as `OpOverload._schema` shows it."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat

import rushlight as torch
from rushlight.codegen import model

_NAMED_DEFAULTS = {"Mean": 1, "long": torch.int64, "float": torch.float32}
_TYPE_NAMES = {"SymInt": "int", "SymBool": "bool", "DeviceIndex": "int", "Scalar": "number"}


def _of_class(cls: Any, value: Any) -> Any:
    if not isinstance(value, cls):
        raise TypeError(f"expected {cls}, but got {type(value)}")
    return value


def _as_float(value: Any) -> float:
    return float(_of_class(SupportsFloat, value))


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "int": operator.index,
    "float": _as_float,
    "bool": lambda value: bool(_as_float(value)),
    "str": partial(_of_class, str),
    "Tensor": partial(_of_class, torch.Tensor),
    "ScalarType": partial(_of_class, torch.dtype),
    "Device": torch.device,
}


@dataclass(frozen=True)
class AliasInfo:
    is_write: bool
    before_set: frozenset[str]
    after_set: frozenset[str]


@dataclass(frozen=True)
class ArgumentType:
    """Prints as TorchScript spells it: `Optional[List[int]]`."""

    parsed: model.Type

    def getElementType(self) -> ArgumentType:
        if not isinstance(self.parsed, (model.OptionalType, model.ListType)):
            raise TypeError(f"{self} has no element type")
        return ArgumentType(self.parsed.elem)

    def convert(self, value: Any) -> Any:
        """`value` as a kernel gets it. Raises TypeError if it is not of this type."""
        if isinstance(self.parsed, model.OptionalType):
            return None if value is None else self.getElementType().convert(value)
        if isinstance(self.parsed, model.ListType):
            if self.parsed.size is not None and isinstance(value, (int, float)):
                value = [value] * self.parsed.size
            return [self.getElementType().convert(item) for item in _of_class((list, tuple), value)]
        return _CONVERSIONS.get(str(self), lambda value: value)(value)

    def __repr__(self) -> str:
        if isinstance(self.parsed, (model.OptionalType, model.ListType)):
            return f"{'Optional' if self.parsed.is_nullable() else 'List'}[{self.getElementType()}]"
        return _TYPE_NAMES.get(str(self.parsed), str(self.parsed))


def _read_default(argument: model.Argument) -> Any:
    text = argument.default or "None"
    if text.isidentifier() and text not in ("None", "True", "False"):
        return _NAMED_DEFAULTS[text] if text in _NAMED_DEFAULTS else getattr(torch, text)
    value, type_ = ast.literal_eval(text), argument.type
    return [value] * (type_.size or 1) if isinstance(type_, model.ListType) and isinstance(value, int) else value


class Argument:
    def __init__(self, parsed: model.Argument) -> None:
        self._parsed = parsed
        self.name = parsed.name
        self.type = self.real_type = ArgumentType(parsed.type)
        self.kwarg_only = parsed.keyword_only
        self.N = getattr(getattr(parsed.type, "elem", None) if parsed.type.is_nullable() else parsed.type, "size", None)
        self.is_write = parsed.is_write
        self.is_out = parsed.is_write and parsed.keyword_only
        try:
            self.default_value = _read_default(parsed)
        except (AttributeError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            raise RuntimeError(f"invalid schema: cannot read the default value in {str(parsed)!r:.300}") from None
        self.alias_info = None
        if note := parsed.annotation:
            before = frozenset(note.alias_set)
            self.alias_info = AliasInfo(note.is_write, before, frozenset(note.alias_set_after) or before)

    def has_default_value(self) -> bool:
        return self._parsed.default is not None

    def __repr__(self) -> str:
        return str(self._parsed)


class FunctionSchema:
    def __init__(self, namespace: str, text: str) -> None:
        try:
            inputs, arrow, outputs = text.rpartition("->")
            is_outermost = inputs.rstrip().endswith(")")  # Otherwise the arrow is part of an annotation.
            spaced = f"{inputs.rstrip()} {arrow} {outputs.lstrip()}" if is_outermost else text
            self._parsed = model.FunctionSchema.parse(spaced)
        except AssertionError as error:
            raise RuntimeError(f"invalid schema: {error}") from None
        self._namespace = namespace
        self.name = f"{namespace}::{self._parsed.name}"
        self.overload_name = self._parsed.overload
        self.arguments = [Argument(argument) for argument in self._parsed.arguments]
        self.returns = [Argument(result) for result in self._parsed.returns]
        self.is_mutable = any(argument.is_write for argument in self.arguments)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Every argument, checked and with its default filled in: by position, unless it is keyword-only."""
        positional = [argument.name for argument in self.arguments if not argument.kwarg_only]
        if len(args) > len(positional):
            raise self._mismatch(f"expected at most {len(positional)} argument(s) but received {len(args)} argument(s)")
        given = dict(zip(positional, args, strict=False))
        for name, value in kwargs.items():
            if name in given or all(name != argument.name for argument in self.arguments):
                raise self._mismatch(f"got an unknown or repeated keyword argument '{name}'")
            given[name] = value
        for argument in self.arguments:
            if argument.name not in given and not argument.has_default_value():
                raise self._mismatch(f"is missing value for argument '{argument.name}'")
            value = given.get(argument.name, argument.default_value)
            try:
                given[argument.name] = argument.type.convert(value)
            except (TypeError, ValueError):
                raise self._mismatch(
                    f"Expected a value of type '{argument.type}' for argument '{argument.name}' but instead found "
                    f"type '{type(value).__name__}'"
                ) from None
        return tuple(given.pop(name) for name in positional), given

    def _mismatch(self, problem: str) -> RuntimeError:
        return RuntimeError(f"{self.name}() {problem}. Declaration: {self}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionSchema) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return f"{self._namespace}::{self._parsed}"
