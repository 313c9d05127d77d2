"""The IR's types as the front ends use them, and how annotations spell them."""

from __future__ import annotations

import ast
import collections.abc
import enum
import inspect
import numbers
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import rushlight as torch
from rushlight import _ir, jit
from rushlight._ir import Type
from rushlight.jit import _classes
from rushlight.jit.frontend import FrontendError, NotSupportedError, find_definition

ANY, NONE, TENSOR = _ir.AnyType(), _ir.NoneType(), _ir.TensorType()
BOOL, INT, FLOAT, COMPLEX, NUMBER = _ir.BoolType(), _ir.IntType(), _ir.FloatType(), _ir.ComplexType(), _ir.NumberType()
STR, DEVICE, DTYPE = _ir.StringType(), _ir.DeviceObjType(), _ir.ScalarTypeType()
NUMBERS = (BOOL, INT, FLOAT, COMPLEX, NUMBER)

PLAIN_TYPES: dict[Any, Type] = {
    type(None): NONE,
    bool: BOOL,
    int: INT,
    float: FLOAT,
    complex: COMPLEX,
    str: STR,
    torch.device: DEVICE,
    torch.dtype: DTYPE,
    torch.layout: _ir.LayoutType(),
    torch.memory_format: _ir.MemoryFormatType(),
}
_OTHER_NAMES: dict[Any, Type] = {
    None: NONE,
    Any: ANY,
    object: ANY,
    numbers.Number: NUMBER,
    torch.Size: _ir.ListType(INT),
}
# For annotations that are strings, whose module may import these names only for a type checker.
_USUAL_NAMES = {name: getattr(typing, name) for name in "Any Dict Final List Optional Sequence Tuple Union".split()}
_USUAL_NAMES |= {"Tensor": torch.Tensor, "torch": torch}


def is_list(type: Type) -> bool:
    return type.kind() == "ListType"


def is_dict(type: Type) -> bool:
    return type.kind() == "DictType"


def is_tuple(type: Type) -> bool:
    return type.kind() == "TupleType"


def members(type: Type) -> list[Type]:
    """The alternatives of a union or an optional; otherwise the type alone."""
    if type.kind() == "OptionalType":
        return [*members(type.containedTypes()[0]), NONE]
    if type.kind() == "UnionType":
        return [member for part in type.containedTypes() for member in members(part)]
    return [type]


def union(alternatives: Iterable[Type]) -> Type:
    """The type of a value that has any of these. Of none at all it is Tensor, as the items of an empty list are."""
    kept: list[Type] = []
    for member in (member for alternative in alternatives for member in members(alternative)):
        for position, other in enumerate(kept):
            if (both := _common(other, member)) is not None:
                kept[position] = both
                break
        else:
            kept.append(member)
    if ANY in kept:
        return ANY
    others = [member for member in kept if member != NONE]
    if not others:
        return NONE if kept else TENSOR
    result = others[0] if len(others) == 1 else _ir.UnionType(others)
    if len(others) == len(kept):
        return result
    return _ir.OptionalType(result) if len(others) == 1 else _ir.UnionType(kept)


def _common(first: Type, second: Type) -> Type | None:
    if first == second:
        return first
    if first in NUMBERS and second in NUMBERS:
        return NUMBER
    if first.kind() != second.kind() or first._name() != second._name():
        return None
    parts, other_parts = first.containedTypes(), second.containedTypes()
    if len(parts) != len(other_parts):
        return None
    joined = [union(pair) for pair in zip(parts, other_parts, strict=True)]
    return Type(first.kind(), joined, first._name(), first._fields())


def without_facts(type: Type) -> Type:
    """A trace gives its tensors' types the example's sizes, which must not tell two types apart."""
    if type.kind() == "TensorType":
        return TENSOR
    parts = type.containedTypes()
    return Type(type.kind(), [without_facts(part) for part in parts], type._name(), type._fields()) if parts else type


def fits(given: Type, wanted: Type) -> bool:
    """False if no value of the one type can be of the other."""
    return any(_overlaps(a, b) for a in members(given) for b in members(wanted))


def _overlaps(given: Type, wanted: Type) -> bool:
    if ANY in (given, wanted) or given == wanted:
        return True
    if given in NUMBERS and wanted in NUMBERS:
        return NUMBER in (given, wanted) or NUMBERS.index(given) < NUMBERS.index(wanted)
    if (given, wanted) in ((DTYPE, INT), (STR, DEVICE)):
        return True
    parts, wanted_parts = given.containedTypes(), wanted.containedTypes()
    if is_tuple(given) and is_list(wanted):
        wanted_parts = wanted_parts * len(parts)
    elif given.kind() != wanted.kind():
        return False
    return len(parts) == len(wanted_parts) and all(map(fits, parts, wanted_parts))


def field_names(cls: type) -> tuple[str, ...]:
    """Empty unless it is a named tuple, or what an operator such as `max` returns."""
    return tuple(getattr(cls, "_fields", None) or getattr(cls, "__match_args__", ())) if issubclass(cls, tuple) else ()


def tuple_type(cls: type[Any], items: list[Type]) -> Type:
    if issubclass(cls, _classes.Member):
        return from_annotation(cls.enum, {})
    fields = field_names(cls)
    if not fields:
        return _ir.TupleType(items)
    is_result = not hasattr(cls, "_fields")
    name = f"torch.return_types.{cls.__name__}" if is_result else f"__torch__.{cls.__module__}.{cls.__name__}"
    if not is_result:
        _ir.named_tuple_classes[name, fields] = cls
    return _ir.TupleType(name, fields, items)


def make_tuple(cls: Any, items: Iterable[Any]) -> Any:
    """An instance that holds exactly `items`, whatever its constructor would do to them."""
    if not field_names(cls):
        return tuple(items)
    return tuple.__new__(cls, items) if hasattr(cls, "_fields") else cls(tuple(items))


def tuple_class(of: Type) -> Any:
    name, fields = of._name(), tuple(of._fields())
    if not name:
        return tuple
    if name in _classes.classes:
        return _classes.member_class(_classes.classes[name])
    known = _ir.named_tuple_classes.get((name, fields))
    return known or type(_ir.runtime.make_named_tuple(name, fields, (None,) * len(fields)))


def evaluate_annotation(text: str, names: Mapping[str, Any]) -> Any:
    try:
        return eval(text, {}, collections.ChainMap(names, _USUAL_NAMES))  # type: ignore[arg-type]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise FrontendError(f"Unknown type name '{text}': {error}") from None


def from_annotation(annotation: Any, names: Mapping[str, Any]) -> Type:
    """`names` serves the parts that are written as strings."""
    if isinstance(annotation, (str, typing.ForwardRef)):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        return from_annotation(evaluate_annotation(text, names), names)
    if isinstance(annotation, Type):
        return annotation
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Final, typing.Annotated):
        return from_annotation(arguments[0], names)
    if origin is typing.Literal:
        return union(_ir.type_of(value) for value in arguments)
    parts = [from_annotation(part, names) for part in arguments if part is not Ellipsis and part != ()]
    if origin in (typing.Union, types.UnionType):
        return union(parts)
    if origin in (list, collections.abc.Sequence) or (
        origin is tuple and (Ellipsis in arguments or origin is annotation)
    ):
        return _ir.ListType(union(parts))
    if origin is jit.Future or origin is torch.futures.Future:
        return tuple_type(jit.Future, parts or [TENSOR])
    if origin is tuple:
        return _ir.TupleType(parts)
    if origin in (dict, collections.OrderedDict, collections.abc.Mapping):
        return _ir.DictType(*parts or (STR, TENSOR))
    if isinstance(origin, collections.abc.Hashable) and (plain := PLAIN_TYPES.get(origin) or _OTHER_NAMES.get(origin)):
        return plain
    if isinstance(origin, type) and (issubclass(origin, torch.Tensor) or type(origin).__name__ == "tensortype"):
        return TENSOR
    if isinstance(origin, type) and (fields := field_names(origin)):
        declared = getattr(origin, "__annotations__", {})
        if origin is torch.nn.utils.rnn.PackedSequence:
            declared = dict.fromkeys(fields[2:], torch.Tensor | None)
        return tuple_type(origin, [from_annotation(declared.get(field, TENSOR), names) for field in fields])
    if isinstance(origin, enum.EnumMeta) and (members_type := _classes.enum_type(origin)):
        return members_type
    if isinstance(origin, type) and origin in _classes.field_types:
        return _classes.class_type(origin)
    raise NotSupportedError(
        f"Unknown type name '{getattr(annotation, '__name__', annotation)}': a graph takes and returns tensors, "
        "numbers, strings, dtypes, devices, enums and scripted classes, and optionals, tuples, lists and dicts of them"
    )


def visible_names(function: Any) -> Mapping[str, Any]:
    """The function's closure, and then its globals."""
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():  # An empty one is a variable that has yet to be assigned.
            cells[name] = cell.cell_contents
    return collections.ChainMap(cells, function.__globals__)


def annotations_of(function: Any) -> dict[str, Any]:
    """The annotations by parameter, and of "return", whether they are written as such or as type comments."""
    annotations = dict(inspect.get_annotations(function))
    file, node = find_definition(function)
    if annotations or not isinstance(node, ast.FunctionDef):
        return annotations
    parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    for number in range(node.lineno, node.body[0].lineno):
        comment = re.search(r"#\s*type:\s*(?!\s|ignore)([^#]*)", file.lines[number - 1])
        if comment is None:
            continue
        if "->" not in comment[1]:
            annotations |= {parameter.arg: comment[1].strip() for parameter in parameters if parameter.lineno == number}
            continue
        signature: Any = ast.parse(comment[1].strip(), mode="func_type")
        given = [text for text in map(ast.unparse, signature.argtypes) if text != "..."]
        # The comment leaves out `self`, so it is matched from the end.
        annotations |= dict(zip([parameter.arg for parameter in reversed(parameters)], reversed(given), strict=False))
        annotations["return"] = ast.unparse(signature.returns)
    return annotations
