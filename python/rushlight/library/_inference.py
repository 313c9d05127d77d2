"""Writes a schema from a Python function's annotations."""

from __future__ import annotations

import collections.abc
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as torch

_SIMPLE_TYPES = {
    torch.Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    torch.dtype: "ScalarType",
    torch.device: "Device",
}


def _type_name(annotation: Any) -> str:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[annotation]
    if origin in (list, collections.abc.Sequence) and len(members) == 1:
        return f"{_type_name(members[0])}[]"
    if origin in (typing.Union, types.UnionType):
        present = [member for member in members if member is not type(None)]
        if len(present) == 1 or set(present) <= {int, float, bool, complex}:
            return (_type_name(present[0]) if len(present) == 1 else "Scalar") + "?" * (len(present) < len(members))
    raise ValueError(f"infer_schema(func): unsupported type {annotation}")


def _default_text(name: str, value: Any) -> str:
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, (str, torch.device)):
        return f'"{value}"'
    if value is not None and not isinstance(value, (int, float)):
        raise ValueError(f"infer_schema(func): Parameter {name} has an unsupported default value {value!r}")
    return repr(value)


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The schema of a fully annotated function. `mutates_args` names what it writes to, or is "unknown"."""
    hints = typing.get_type_hints(prototype_function, localns={"torch": torch, "Tensor": torch.Tensor})
    parameters = inspect.signature(prototype_function).parameters
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError('mutates_args must either be a sequence of the names of the mutated arguments or "unknown"')
    written = set(parameters if mutates_args == "unknown" else mutates_args)
    if unknown := written - parameters.keys():
        raise ValueError(f"infer_schema(func): {unknown} in mutates_args were not found in the custom op's signature")
    for name in (*parameters, "return"):
        if name not in hints:
            raise ValueError(f"infer_schema(func): {name!r} must have a type annotation")

    parts: list[str] = []
    for index, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError("infer_schema(func): positional-only args, varargs and varkwargs are not supported")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        type_name = _type_name(hints[name])
        if name in written and not type_name.startswith("Tensor") and mutates_args != "unknown":
            raise ValueError(f"infer_schema(func): Parameter {name} is in mutates_args but only Tensors can be mutated")
        if name in written:
            type_name = type_name.replace("Tensor", f"Tensor(a{index}!)")
        default = "" if parameter.default is parameter.empty else f"={_default_text(name, parameter.default)}"
        parts.append(f"{type_name} {name}{default}")

    result = hints["return"]
    results = (
        typing.get_args(result) if typing.get_origin(result) is tuple else () if result is type(None) else (result,)
    )
    returns = ", ".join(map(_type_name, results))
    return f"{op_name or ''}({', '.join(parts)}) -> {returns if len(results) == 1 else f'({returns})'}"
