"""The user's classes and enums in graphs.

An instance is an `_ir.Object` with a slot for each attribute. A member of an enum is the named tuple (name, value).
Both are converted, and so copied, on their way in and out.
"""

from __future__ import annotations

import enum
from collections import namedtuple
from functools import cache
from typing import Any

from rushlight import _ir

#: By the name of its type, each class that a graph has met, and the types of its attributes.
classes: dict[str, type] = {}
field_types: dict[type, dict[str, _ir.Type]] = {}
_MEMBER_FIELDS = ("name", "value")
_MemberTuple = namedtuple("_MemberTuple", ["name", "value"])


class Member(_MemberTuple):
    """A member of an enum that the graph picks at run time."""

    enum: Any


def _type_name(cls: type) -> str:
    """Classes that share a name, as a notebook's redefinitions do, are numbered."""
    name = plain = f"__torch__.{cls.__module__}.{cls.__name__}"
    while classes.setdefault(name, cls) is not cls:
        name = f"{plain}_{len(classes)}"
    return name


@cache
def class_type(cls: type) -> _ir.Type:
    return _ir.ClassType(_type_name(cls))


@cache
def enum_type(cls: Any) -> _ir.Type | None:
    """None unless its values are all ints, all floats or all strings."""
    kinds = {type(member.value) for member in cls}
    if len(kinds) != 1 or not kinds <= {int, float, str}:
        return None
    name = _type_name(cls)
    _ir.named_tuple_classes[name, _MEMBER_FIELDS] = lambda member_name, value: cls[member_name]
    return _ir.TupleType(name, _MEMBER_FIELDS, [_ir.StringType(), _ir.type_of(next(iter(cls)).value)])


@cache
def member_class(cls: Any) -> Any:
    return type(cls.__name__, (Member,), {"enum": cls})


def as_member(member: enum.Enum) -> Any:
    return member_class(type(member))(member.name, member.value)


def is_instance(value: Any) -> bool:
    """True for an object of a class that was scripted, or that a graph has met."""
    return type(value) in field_types


def mentions_class(type: _ir.Type) -> bool:
    return (type.kind() == "ClassType" and type._name() in classes) or any(map(mentions_class, type.containedTypes()))


def _map(convert: Any, value: Any) -> Any:
    """The same object, if no item changes."""
    if type(value) not in (list, tuple, dict):
        return value
    old = list(value.values() if isinstance(value, dict) else value)
    new = [convert(item) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)


def to_graph(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.name, value.value
    if not is_instance(value):
        return _map(to_graph, value)
    cls: type = type(value)
    holder = _ir.Object(class_type(cls)._name())
    for name, item in vars(value).items():
        holder.define(name, to_graph(item), field_types[cls].get(name))
    return holder


def from_graph(value: Any) -> Any:
    if not isinstance(value, _ir.Object) or value.type._name() not in classes:
        return _map(from_graph, value)
    instance: Any = object.__new__(classes[value.type._name()])
    vars(instance).update({name: from_graph(value.get(name)) for name, _, _ in value.slots()})
    return instance
