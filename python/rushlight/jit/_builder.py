"""Adds nodes to a graph, for values that are partly known. See Note [Partial evaluation]."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import rushlight as torch
from rushlight import _ir
from rushlight.jit import _classes, _types
from rushlight.jit._types import NONE, TENSOR
from rushlight.jit._values import (
    UNREAD,
    Box,
    Region,
    Unreachable,
    Var,
    describe,
    is_constant,
    is_untyped,
    to_python,
    type_of,
)
from rushlight.jit.frontend import FrontendError, NotSupportedError


class FieldWasWidened(Exception):
    """Compiling must start again, since an attribute may have been read as of too narrow a type."""


class Builder:
    def __init__(self) -> None:
        self.graph = _ir.Graph()
        self.region = Region(self.graph.block())
        #: The containers whose contents or type have ceased to be what earlier code assumed. A loop that changes one
        #: from outside it is compiled again.
        self.revised: list[Box | Var] = []

    @contextmanager
    def inside(self, region: Region, before: _ir.Node | None = None) -> Iterator[None]:
        outer, place = self.region, self.graph.insertPoint()
        self.region = region
        self.graph.setInsertPoint(region.block if before is None else before)
        try:
            yield
        finally:
            self.region = outer
            self.graph.setInsertPoint(place)

    def new_region(self, node: _ir.Node) -> Region:
        return Region(node.addBlock(), self.region, dict(self.region.known))

    # From the graph's values and Python's, to ours

    def wrap(self, value: _ir.Value) -> Any:
        type = _types.without_facts(value.type())
        if type == NONE:
            return None
        if not _types.is_tuple(type):
            return Var(value, type, self.region)
        node = value.node()
        if node.kind() == "prim::TupleConstruct":
            items = node.inputs()
        else:
            items = self.graph.insert_node("prim::TupleUnpack", [value], value.type().containedTypes()).outputs()
        return _types.make_tuple(_types.tuple_class(type), [self.wrap(item) for item in items])

    def lift(self, value: Any, is_snapshot: bool = True) -> Any:
        """A Python object, such as a global, as compiled code sees it."""
        if isinstance(value, torch.Tensor):
            return Var(self.graph.insertConstant(value), TENSOR, self.region)
        if isinstance(value, tuple):
            return _types.make_tuple(type(value), [self.lift(item, is_snapshot) for item in value])
        if isinstance(value, list):
            return Box([self.lift(item, is_snapshot) for item in value], self.region, is_snapshot=is_snapshot)
        if isinstance(value, dict):
            items = {key: self.lift(item, is_snapshot) for key, item in value.items()}
            return Box(items, self.region, is_snapshot=is_snapshot)
        is_numpy_number = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
        return value.item() if is_numpy_number else value

    def new_list(self, items: Sequence[Any]) -> Box:
        return Box(list(items), self.region)

    def resolve(self, value: Any) -> Any:
        """The value as it is known here."""
        if isinstance(value, Box) and value.var is not None:
            return value.var
        return self.region.known.get(value.root, value) if isinstance(value, Var) else value

    def fold(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function without effects now. If it raises, the graph does, since the place may never be reached."""
        try:
            result = function(*map(to_python, args), **{name: to_python(value) for name, value in kwargs.items()})
        except (ArithmeticError, LookupError, ValueError) as error:
            self.throw(str(error), type(error).__name__)
        except (TypeError, AttributeError, RuntimeError) as error:
            raise FrontendError(str(error)) from None
        return self.lift(result, is_snapshot=False)

    # From ours to the graph's

    def lower(self, value: Any, wanted: _ir.Type | None = None) -> _ir.Value:
        """For a place that keeps the value, so that a container must be the same one from now on."""
        return self._lower(value, wanted, self.lower, keeps=True)

    def snapshot(self, value: Any, wanted: _ir.Type | None = None) -> _ir.Value:
        """For a node that only reads it."""
        return self._lower(value, wanted, self.snapshot, keeps=False)

    def _lower(self, value: Any, wanted: _ir.Type | None, lower_item: Any, keeps: bool) -> _ir.Value:
        if isinstance(value, Var):
            return value.value
        if isinstance(value, enum.Enum) and type_of(value) is not None:
            value = _classes.as_member(value)
        if value is UNREAD:
            return self.graph.insert_node("prim::Uninitialized", [], [wanted or TENSOR]).output()
        type = type_of(value)
        if type is None:
            raise NotSupportedError(f"a value of type '{describe(value)}' cannot be held by a graph")
        wanted_members = _types.members(wanted) if wanted else []
        if isinstance(value, Box):
            if value.var is None and is_untyped(value):
                value.declared = next((member for member in wanted_members if member.kind() == type.kind()), None)
            if keeps or value.var is not None or value.cls is not None:
                return self.materialize(value).value
            return self._construct(value, lower_item)
        if not isinstance(value, tuple):
            return self.graph.insertConstant(value)
        same_length = (m for m in wanted_members if _types.is_tuple(m) and len(m.containedTypes()) == len(value))
        as_tuple, as_list = next(same_length, None), next(filter(_types.is_list, wanted_members), None)
        if as_list is not None and as_tuple is None:
            return self._construct(Box(list(value), self.region, as_list), lower_item)
        items = [lower_item(*pair) for pair in zip(value, (as_tuple or type).containedTypes(), strict=True)]
        return self.graph.insert_node("prim::TupleConstruct", items, [type_of(value) or type]).output()

    def _construct(self, box: Box, lower_item: Any) -> _ir.Value:
        type = type_of(box)
        if type is None:
            raise NotSupportedError(
                "this container holds modules or functions, so it cannot depend on values that are computed at run time"
            )
        if box.cls is not None:
            instance = self.node("prim::CreateObject", [], type)
            for name, item in box.items.items():
                self.set_field(instance, box.cls, name, item)
            return instance.value
        item_type = type.containedTypes()[-1]
        if box.is_dict:
            pairs = [(lower_item(key), lower_item(item, item_type)) for key, item in box.items.items()]
            return self.graph.insert_node("prim::DictConstruct", [v for pair in pairs for v in pair], [type]).output()
        if lower_item == self.snapshot and all(isinstance(item, (int, float)) for item in box.items):
            return self.graph.insertConstant(to_python(box), type)
        items = [lower_item(item, item_type) for item in box.items]
        return self.graph.insert_node("prim::ListConstruct", items, [type]).output()

    def set_field(self, instance: Var, cls: type, name: str, value: Any) -> None:
        """An attribute has one type in all the instances of a class: the union of what it is ever given."""
        fields = _classes.field_types.setdefault(cls, {})
        old = fields.get(name)
        lowered = self.lower(value, old)
        fields[name] = _types.union([*filter(None, [old]), _types.without_facts(lowered.type())])
        if old is not None and fields[name] != old:
            raise FieldWasWidened
        self.graph.insert_node("prim::SetAttr", [instance.value, lowered], [], name=name)

    def materialize(self, box: Box) -> Var:
        """Hands a container over to the graph. It is made in its own block, before any branch or loop that is open."""
        if box.var is None:
            home, inner = box.region.current(), None
            region: Region | None = self.region
            while region is not None and region is not home:
                region, inner = region.parent, region
            before = inner.block.owningNode() if inner and region else None
            with self.inside(home, before):
                value = self._construct(box, self.lower)
            var = Var(value, value.type(), home)
            var.is_untyped = is_untyped(box)
            box.var = var
            self.revised.append(box)
        return box.var

    # Nodes

    def node(self, kind: str, inputs: Sequence[Any], type: _ir.Type | None, **attributes: Any) -> Any:
        """A node as it is given, with one output or none."""
        values = [self.lower(value) for value in inputs]
        node = self.graph.insert_node(kind, values, [] if type is None else [type], **attributes)
        return None if type is None else self.wrap(node.output())

    def call(self, kind: str, /, *args: Any, **kwargs: Any) -> Any:
        """An operator or a builtin that keeps none of its arguments. The IR picks the overload."""
        operands = [self.snapshot(value) for value in args]
        named = {name: self.snapshot(value) for name, value in kwargs.items()}
        try:
            return self.wrap(self.graph.insert(kind, operands, named))
        except TypeError as error:
            raise FrontendError(str(error)) from None

    def fold_or_call(self, function: Callable[..., Any], kind: str, *args: Any) -> Any:
        return self.fold(function, *args) if is_constant(args) else self.call(kind, *args)

    def throw(self, message: Any, class_name: str) -> NoReturn:
        self.node("prim::RaiseException", [message, class_name], None)
        raise Unreachable

    def cast(self, var: Var, type: _ir.Type) -> Any:
        if type == var.type:
            return var
        result = None if type == NONE else self.node("prim::unchecked_cast", [var], type)
        if isinstance(result, Var):
            result.root = var.root
        return result

    def required(self, value: Any) -> Any:
        """The value, for a use that None would not do for. If it is None after all, that use raises."""
        value = self.resolve(value)
        if not isinstance(value, Var) or NONE not in (members := _types.members(value.type)):
            return value
        if value.is_argument:
            raise FrontendError(
                f"this value has the type '{describe(value)}' and may be None here; test it with `is not None` first"
            )
        return self.cast(value, _types.union(member for member in members if member != NONE))

    def assume(self, subject: Any, fact: Any) -> None:
        """Notes that in this region a condition has an outcome, or a value has a narrower type."""
        if not isinstance(subject, Var):
            return
        if isinstance(fact, bool):
            self.region.known[subject.root] = fact
            for consequence in subject.implies.get(fact, ()):
                self.assume(*consequence)
        elif self.region.is_within(subject.root.region):
            self.region.known[subject.root] = self.cast(subject.root, fact)

    def finish(self, result: Any, wanted: _ir.Type | None = None) -> _ir.Graph:
        self.graph.registerOutput(self.lower(result, wanted))
        _ir.eliminate_dead_code(self.graph)
        _ir.pool_constants(self.graph)
        return self.graph
