"""What an expression evaluates to while a graph is being built.

Note [Partial evaluation]
Whatever is known while compiling stays an ordinary Python object: a number, a string, a function, a scripted module.
Only a `Var` stands for something that the graph computes. Tuples are Python's own, and may mix the two. A list or a
dict is a `Box`, whose items are tracked one by one until a run-time branch or loop changes it, or until it escapes.
Every call is inlined, and so is compiled for the constants that it is given.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rushlight import _ir
from rushlight.jit import _classes, _types


class Unreachable(Exception):
    """Unwinds the compiler from a place that the graph never passes, because it raises first."""


@dataclass(eq=False)
class Region:
    """A block that is being filled."""

    block: _ir.Block
    parent: Region | None = None
    #: What is known in it: a narrower value for a Var, and the Var of each module that was fetched.
    known: dict[Any, Any] = field(default_factory=dict)
    #: Its nodes have moved to the parent, since the other branch always raises.
    is_dissolved: bool = False

    def current(self) -> Region:
        return self.parent.current() if self.is_dissolved and self.parent else self

    def is_within(self, other: Region) -> bool:
        return self is other.current() or (self.parent is not None and self.parent.is_within(other))


class Compound:
    """The base of whatever may depend on the graph's values, other than tuples and containers."""

    __slots__ = ()


class Var(Compound):
    """A value of the graph. It is never a tuple: those are unpacked at once."""

    __slots__ = ("implies", "indexed_dims", "is_argument", "is_untyped", "region", "root", "type", "value")

    def __init__(self, value: _ir.Value, type: _ir.Type, region: Region) -> None:
        self.value, self.type, self.region = value, type, region
        self.root = self  # The same value before its type was narrowed.
        #: For a condition: by outcome, the types that other values then have and the outcomes of other conditions.
        self.implies: dict[bool, list[tuple[Any, Any]]] = {}
        self.is_argument = False
        self.is_untyped = False  # An empty container, which takes the type of what is first put into it.
        self.indexed_dims: int | None = None  # How many dimensions it takes as an index, if a trace has seen that.


@dataclass(eq=False)
class Box:
    """A list, a dict, or the attributes of an instance. Once `var` is set, the graph holds them instead."""

    items: Any
    region: Region
    declared: _ir.Type | None = None
    is_snapshot: bool = False  # Of a Python container, which would not see a change.
    var: Var | None = None
    cls: type | None = None  # The instance's.

    @property
    def is_dict(self) -> bool:
        return isinstance(self.items, dict) and self.cls is None

    @property
    def is_list(self) -> bool:
        return isinstance(self.items, list)


@dataclass(eq=False)
class Choice(Compound):
    """One of several things that a graph cannot hold, such as functions or modules. `index` tells which."""

    index: Var
    options: list[Any]


@dataclass(eq=False)
class Undefined(Compound):
    """A variable that may not be read."""

    reason: str


@dataclass(eq=False)
class Series(Compound):
    """What `range`, `zip`, `enumerate` and the like give: a length, and a way to compute each item."""

    length: Any
    item: Callable[[Any], Any]
    #: Set if the items differ in kind, so that a loop over them is unrolled: a bound on the length.
    most_items: int | None = None


@dataclass(frozen=True)
class Bound:
    """A Python function with its first argument, or with a name for a function, the method of a built-in type."""

    function: Any
    receiver: Any


class Variables(dict[str, Any]):
    """A function's local variables, which branches and loops merge by name."""


#: The value of a variable on a path that will never read it.
UNREAD: Any = Undefined("is never read here")


def is_constant(value: Any) -> bool:
    """True if it is wholly known now."""
    if isinstance(value, Box):
        items = value.items.values() if value.is_dict else value.items
        return value.var is None and value.cls is None and all(map(is_constant, items))
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    if isinstance(value, Bound):
        return is_constant(value.receiver)
    return not isinstance(value, Compound)


def to_python(value: Any) -> Any:
    """The object that a constant stands for."""
    if isinstance(value, Box):
        if value.is_dict:
            return {key: to_python(item) for key, item in value.items.items()}
        return [to_python(item) for item in value.items]
    return _types.make_tuple(type(value), map(to_python, value)) if isinstance(value, tuple) else value


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, Bound):
        return first.function is second.function and is_same(first.receiver, second.receiver)
    return type(first) in _types.PLAIN_TYPES and repr(first) == repr(second)  # Zeros have signs.


def type_of(value: Any) -> _ir.Type | None:
    """None if a graph cannot hold it."""
    if isinstance(value, Var):
        return value.type
    if isinstance(value, enum.Enum):
        return _classes.enum_type(type(value))
    if isinstance(value, Box) and value.cls is not None:
        return _classes.class_type(value.cls)
    if isinstance(value, Box) and (value.var or value.declared):
        return value.var.type if value.var else value.declared
    if not isinstance(value, (Box, tuple)):
        return _types.PLAIN_TYPES.get(type(value))
    items = value if isinstance(value, tuple) else value.items.values() if value.is_dict else value.items
    types = [known for known in map(type_of, items) if known is not None]
    if len(types) != len(items):
        return None
    if isinstance(value, tuple):
        return _types.tuple_type(type(value), types)
    # An empty container among the items is of the kind that the others are.
    types = [type for item, type in zip(items, types, strict=True) if not is_untyped(item)] or types
    if not value.is_dict:
        return _ir.ListType(_types.union(types))
    keys = [type_of(key) for key in value.items] or [_types.STR]
    return None if None in keys else _ir.DictType(_types.union(filter(None, keys)), _types.union(types))


def is_untyped(value: Any) -> bool:
    if isinstance(value, Box):
        return value.var.is_untyped if value.var else not (value.items or value.declared or value.cls)
    return isinstance(value, Var) and value.is_untyped


def has_type(value: Any, *types: _ir.Type) -> bool:
    return not isinstance(value, (tuple, Box)) and type_of(value) in types


def instance_class(value: Any) -> type | None:
    """None unless it is an instance of one of the user's classes."""
    if isinstance(value, Var):
        return _classes.classes.get(value.type._name()) if value.type.kind() == "ClassType" else None
    return value.cls if isinstance(value, Box) else None


def is_tensor(value: Any) -> bool:
    return isinstance(value, Var) and value.type == _types.TENSOR


def describe(value: Any) -> str:
    """Its type, for a message."""
    known = type_of(value)
    if known is not None:
        return known.annotation_str
    return str(getattr(value, "original_name", None) or type(value).__name__)
