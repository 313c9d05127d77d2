"""Python's operators, conversions and formatting, on tensors, numbers, strings and sequences."""

from __future__ import annotations

import operator
import re
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rushlight import _ir
from rushlight.jit import _types
from rushlight.jit._builder import Builder
from rushlight.jit._classes import Member
from rushlight.jit._control import branch, choose, is_union, split, test_type
from rushlight.jit._types import ANY, BOOL, FLOAT, INT, NONE, NUMBERS, STR
from rushlight.jit._values import (
    Box,
    Choice,
    Series,
    Var,
    describe,
    has_type,
    instance_class,
    is_constant,
    is_same,
    is_tensor,
    is_untyped,
    type_of,
)
from rushlight.jit.frontend import FrontendError, NotSupportedError

# By the name in the module `operator`: the builtin for numbers, and the operator for tensors.
BINARY = {
    "add": ("add", "add"),
    "sub": ("sub", "sub"),
    "mul": ("mul", "mul"),
    "truediv": ("div", "div"),
    "floordiv": ("floordiv", "floor_divide"),
    "mod": ("remainder", "remainder"),
    "pow": ("pow", "pow"),
    "matmul": ("matmul", "matmul"),
    "and_": ("__and__", "bitwise_and"),
    "or_": ("__or__", "bitwise_or"),
    "xor": ("__xor__", "bitwise_xor"),
    "lshift": ("__lshift__", "bitwise_left_shift"),
    "rshift": ("__rshift__", "bitwise_right_shift"),
}
UNARY = {"neg": "neg", "pos": "positive", "invert": "bitwise_not", "abs": "abs"}
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def is_sequence(value: Any) -> bool:
    if isinstance(value, Var):
        return _types.is_list(value.type)
    return isinstance(value, tuple) or (isinstance(value, Box) and value.is_list)


def _as_list(builder: Builder, value: Any, like: Any) -> Any:
    """A tuple or a list, for a node that also takes the run-time list `like`."""
    if isinstance(value, Var) or not is_sequence(value):
        return value
    items = list(value if isinstance(value, tuple) else value.items)
    return Box(items, builder.region, None if items else type_of(like))


def binary(builder: Builder, name: str, left: Any, right: Any) -> Any:
    left, right = builder.required(left), builder.required(right)
    if is_union(left):
        return split(builder, left, lambda narrow: binary(builder, name, narrow, right))
    if is_union(right):
        return split(builder, right, lambda narrow: binary(builder, name, left, narrow))
    if is_tensor(left) or is_tensor(right):
        return _tensor_binary(builder, name, left, right)
    if is_constant((left, right)) and not (isinstance(left, Box) or isinstance(right, Box)):
        return builder.fold(getattr(operator, name), left, right)
    if isinstance(left, str) and name == "mod":
        return _percent_format(builder, left, right if isinstance(right, tuple) else (right,))
    if name == "mul" and is_sequence(right):
        left, right = right, left
    if is_sequence(left):
        return _sequence_binary(builder, name, left, right)
    if name == "pow" and has_type(left, INT) and isinstance(right, int) and right >= 0:
        return builder.cast(builder.call("aten::pow", left, right), INT)
    return builder.call(f"aten::{BINARY[name][0]}", left, right)


def _tensor_binary(builder: Builder, name: str, left: Any, right: Any) -> Any:
    kind = BINARY[name][1]
    if not is_tensor(left) and name in ("add", "mul", "sub"):
        left, right, kind = right, left, "rsub" if name == "sub" else kind
    return builder.call(f"aten::{kind}", left, right)


def _sequence_binary(builder: Builder, name: str, left: Any, right: Any) -> Any:
    if name == "add" and is_sequence(right):
        if isinstance(left, Var) or isinstance(right, Var):
            operands = _as_list(builder, left, right), _as_list(builder, right, left)
            typed = [operand for operand in operands if not is_untyped(operand)] or operands
            joined = _types.union(filter(None, map(type_of, typed)))
            return builder.call("aten::add", *(builder.cast(builder.wrap(builder.lower(x)), joined) for x in operands))
        items = [item for part in (left, right) for item in (part if isinstance(part, tuple) else part.items)]
    elif name == "mul" and has_type(right, INT, BOOL):
        if isinstance(left, Var) or isinstance(right, Var):
            left = _as_list(builder, left, left)
            return builder.node("aten::mul", [left, right], type_of(left))
        items = list(left if isinstance(left, tuple) else left.items) * right
    else:
        raise FrontendError(f"unsupported operand types for {name}: '{describe(left)}' and '{describe(right)}'")
    return tuple(items) if isinstance(left, tuple) else builder.new_list(items)


def in_place(builder: Builder, name: str, left: Any, right: Any) -> Any:
    """`left += right` and the like, for anything but a list."""
    left = builder.required(left)
    if is_union(left):
        return split(builder, left, lambda narrow: in_place(builder, name, narrow, right))
    if not is_tensor(left) or name == "matmul":
        return binary(builder, name, left, right)
    return builder.call(f"aten::{BINARY[name][1]}_", left, builder.required(right))


def unary(builder: Builder, name: str, value: Any) -> Any:
    value = builder.required(value)
    if is_union(value):
        return split(builder, value, partial(unary, builder, name))
    if name == "pos" and has_type(value, *NUMBERS):
        return value
    return builder.fold_or_call(getattr(operator, name), f"aten::{UNARY[name]}", value)


def truth(builder: Builder, value: Any) -> Any:
    """`bool(value)`."""
    value = builder.resolve(value)
    if isinstance(value, Choice):
        return choose(builder, value, partial(truth, builder))
    if isinstance(value, Series):
        return truth(builder, value.length)
    if not isinstance(value, Var):
        return bool(value.cls or value.items if isinstance(value, Box) else value)
    if value.type == BOOL:
        return value
    condition = builder.call("aten::Bool", value)
    if NONE in (members := _types.members(value.type)):
        condition.implies = {True: [(value, _types.union(member for member in members if member != NONE))]}
    return condition


def negate(builder: Builder, condition: Any) -> Any:
    if not isinstance(condition, Var):
        return not condition
    result = builder.call("aten::__not__", condition)
    result.implies = {True: [(condition, False)], False: [(condition, True)]}
    return result


def all_of(builder: Builder, conditions: Sequence[Callable[[], Any]], start: int = 0) -> Any:
    """Each condition is compiled for the case that those before it hold."""
    for position in range(start, len(conditions)):
        condition = builder.resolve(conditions[position]())
        if condition is False or position == len(conditions) - 1:
            return condition
        if condition is not True:
            return branch(builder, condition, partial(all_of, builder, conditions, position + 1), lambda: False)
    return True


def any_of(builder: Builder, conditions: Sequence[Callable[[], Any]], start: int = 0) -> Any:
    for position in range(start, len(conditions)):
        condition = builder.resolve(conditions[position]())
        if condition is True or position == len(conditions) - 1:
            return condition
        if condition is not False:
            return branch(builder, condition, lambda: True, partial(any_of, builder, conditions, position + 1))
    return False


def identical(builder: Builder, left: Any, right: Any) -> Any:
    """`left is right`."""
    left, right = builder.resolve(left), builder.resolve(right)
    if isinstance(right, Choice) or (isinstance(right, Var) and not isinstance(left, (Var, Choice))):
        left, right = right, left
    if isinstance(left, Choice):
        return choose(builder, left, lambda option: identical(builder, option, right))
    if isinstance(left, Member) or isinstance(right, Member):
        return type_of(left) == type_of(right) and compare(builder, "eq", left.name, right.name)
    if not isinstance(left, Var) or left is right:
        return is_same(left, right)
    if right is None:
        return test_type(builder, left, [NONE])
    right_type = type_of(right)
    if right_type is None or isinstance(right, (Box, tuple)) or not _types.fits(right_type, left.type):
        return False
    return builder.call("aten::__is__", left, right)


def _may_be_tensor(value: Any) -> bool:
    return isinstance(value, Var) and _types.TENSOR in _types.members(value.type)


def compare(builder: Builder, name: str, left: Any, right: Any) -> Any:
    is_equality = name in ("eq", "ne")
    left, right = (builder.resolve(value) if is_equality else builder.required(value) for value in (left, right))
    if is_equality and (left is None or right is None or instance_class(left)):
        same = identical(builder, left, right)
        return same if name == "eq" else negate(builder, same)
    if is_constant((left, right)):
        return builder.fold(getattr(operator, name), left, right)
    if isinstance(right, Choice) or (_may_be_tensor(right) and not _may_be_tensor(left)):
        name, left, right = MIRRORED[name], right, left
    if isinstance(left, Choice):
        return choose(builder, left, lambda option: compare(builder, name, option, right))
    if is_union(left) and _may_be_tensor(left):
        return split(builder, left, lambda narrow: compare(builder, name, narrow, right))
    if is_tensor(left):
        return builder.call(f"aten::{name}", left, builder.required(right))
    if isinstance(left, Var) or isinstance(right, Var):
        left, right = (_as_list(builder, a, b) if is_sequence(b) else a for a, b in ((left, right), (right, left)))
    operands = [builder.wrap(builder.snapshot(value)) if isinstance(value, Box) else value for value in (left, right)]
    return builder.node(f"aten::{name}", operands, BOOL)


def convert(builder: Builder, cls: type, value: Any) -> Any:
    """`int(value)`, `float(value)` or `str(value)`."""
    value = builder.resolve(value) if cls is str else builder.required(value)
    kind, type = {int: ("Int", INT), float: ("Float", FLOAT), str: ("str", STR)}[cls]
    if has_type(value, type):
        return value
    if isinstance(value, Var) and (is_union(value) or value.type == ANY):
        return builder.node(f"aten::{kind}", [value], type)
    return builder.fold_or_call(cls, f"aten::{kind}", value)


def format_value(builder: Builder, value: Any, spec: Any = "", conversion: str | None = None) -> Any:
    value = builder.resolve(value)
    if conversion in ("r", "a") and is_constant(value):
        value = builder.fold(repr, value)
    elif conversion:
        is_text = has_type(value, STR) and conversion != "s"
        value = concatenate(builder, ["'", value, "'"]) if is_text else convert(builder, str, value)
    if isinstance(spec, str) and not spec:
        return convert(builder, str, value)
    return builder.fold_or_call(format, "aten::format_value", value, spec)


def concatenate(builder: Builder, pieces: Sequence[Any]) -> Any:
    merged: list[Any] = []
    for piece in pieces:
        if merged and isinstance(piece, str) and isinstance(merged[-1], str):
            merged[-1] += piece
        elif isinstance(piece, Var) or piece:
            merged.append(piece)
    if len(merged) <= 1:
        return merged[0] if merged else ""
    return builder.call("aten::join", "", Box(merged, builder.region, _ir.ListType(STR)))


def format_string(builder: Builder, pattern: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`pattern.format(*args, **kwargs)`."""
    pieces, count = [], 0
    for text, name, spec, conversion in string.Formatter().parse(pattern):
        pieces.append(text)
        if name is None:
            continue
        key = name or str(count)
        count += not name
        fields = kwargs | {str(position): value for position, value in enumerate(args)}
        if key not in fields or "{" in (spec or ""):
            raise NotSupportedError(f"format() has no plain argument for the field {{{name}}}")
        pieces.append(format_value(builder, fields[key], spec, conversion))
    return concatenate(builder, pieces)


def _percent_format(builder: Builder, pattern: str, values: tuple[Any, ...]) -> Any:
    pieces: list[Any] = re.split(r"(%[0 +]?\d*(?:\.\d+)?[%sdfeg])", pattern)
    fields = [position for position in range(1, len(pieces), 2) if pieces[position] != "%%"]
    if len(fields) != len(values) or any("%" in text for text in pieces[::2]):
        raise NotSupportedError(f"the format {pattern!r} does not fit its {len(values)} arguments; use an f-string")
    pieces = ["%" if position % 2 and text == "%%" else text for position, text in enumerate(pieces)]
    for position, value in zip(fields, values, strict=True):
        spec = pieces[position][1:]
        value = convert(builder, {"s": str, "d": int}.get(spec[-1], float), value)
        pieces[position] = format_value(builder, value, ">" + spec if spec[-1] == "s" else spec)
    return concatenate(builder, pieces)
