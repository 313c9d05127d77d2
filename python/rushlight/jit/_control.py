"""Branches and loops that the graph decides, and how the values that come out of them are merged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rushlight import _ir
from rushlight.jit import _types
from rushlight.jit._builder import Builder
from rushlight.jit._types import ANY, BOOL, INT
from rushlight.jit._values import (
    UNREAD,
    Box,
    Choice,
    Region,
    Undefined,
    Unreachable,
    Var,
    Variables,
    describe,
    is_constant,
    is_same,
    is_untyped,
    type_of,
)
from rushlight.jit.frontend import FrontendError

_MOST_ATTEMPTS = 12  # At compiling one loop. Types settle in two or three.
_ONE_SIDED = Undefined("is not defined on every path that leads here: it is only assigned in a branch or a loop")


def branch(builder: Builder, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """The value of `if_true() if condition else if_false()`, for a bool."""
    condition = builder.resolve(condition)
    if not isinstance(condition, Var):
        return if_true() if condition else if_false()
    node = builder.graph.insert_node("prim::If", [condition.value], [])
    regions = builder.new_region(node), builder.new_region(node)
    results = {}
    for region, outcome, arm in zip(regions, (True, False), (if_true, if_false), strict=True):
        with builder.inside(region):
            builder.assume(condition, outcome)
            try:
                results[region] = arm()
            except Unreachable:
                continue
    if not results:
        raise Unreachable
    if len(results) == 2:
        return _Merger(builder, node, condition, regions).merge(*results.values())
    # The branch that does not raise carries on after the node, so all that it knows stays known.
    ((region, result),) = results.items()
    for inner in list(region.block.nodes()):
        inner.moveBefore(builder.graph.insertPoint())
    region.is_dissolved = True
    builder.region.known = region.known
    return result


def choose(builder: Builder, choice: Choice, use: Callable[[Any], Any], start: int = 0) -> Any:
    """Compiles `use` for each option."""
    if start == len(choice.options) - 1:
        return use(choice.options[start])
    return branch(
        builder,
        builder.call("aten::eq", choice.index, start),
        partial(use, choice.options[start]),
        partial(choose, builder, choice, use, start + 1),
    )


def test_type(builder: Builder, var: Var, wanted: Sequence[_ir.Type]) -> Any:
    """The condition that a value has one of these types, in which `Any[]` and `()` stand for all lists and tuples."""
    if var.type == ANY:
        matching: list[_ir.Type] = [type for type in wanted if type != _ir.TupleType([])] or [ANY]
        others: list[_ir.Type] = [ANY]
    else:
        members: list[_ir.Type] = [
            part
            for member in _types.members(var.type)
            for part in ((BOOL, INT, _types.FLOAT) if member == _types.NUMBER else (member,))
        ]
        matching = [member for member in members if any(is_instance(member, type) for type in wanted)]
        others = [member for member in members if member not in matching]
        if not matching or not others:
            return bool(matching)
    if list(wanted) == [_types.NONE]:
        condition = builder.call("aten::__is__", var, None)
    else:
        condition = builder.node("prim::isinstance", [var], BOOL)
        condition.value.node().tys_("types", wanted)
    condition.implies = {True: [(var, _types.union(matching))], False: [(var, _types.union(others))]}
    return condition


def is_instance(type: _ir.Type, wanted: _ir.Type) -> bool:
    parts, wanted_parts = type.containedTypes(), wanted.containedTypes()
    if wanted == ANY or type.kind() != wanted.kind():
        return wanted == ANY
    if _types.is_tuple(wanted) and (not wanted_parts or wanted._name()):
        return wanted._name() in ("", type._name())
    return len(parts) == len(wanted_parts) and all(map(is_instance, parts, wanted_parts))


def is_union(value: Any) -> bool:
    return isinstance(value, Var) and len(_types.members(value.type)) > 1


def split(builder: Builder, var: Var, use: Callable[[Any], Any]) -> Any:
    """Compiles `use` for each type that a union may have."""
    members = _types.members(var.type)
    # The narrowest, since a test for a plain tuple would not tell a named one from it.
    first = min(members, key=lambda member: sum(is_instance(other, member) for other in members))
    condition = test_type(builder, var, [BOOL, INT, _types.FLOAT] if first == _types.NUMBER else [first])
    return branch(builder, condition, lambda: use(builder.resolve(var)), lambda: use(builder.resolve(var)))


def _joined_type(first: Any, second: Any) -> _ir.Type | None:
    """None if a graph cannot hold both."""
    values = [value for value in (first, second) if value is not UNREAD]
    types = [value.type if isinstance(value, _Slot) else type_of(value) for value in values]
    if None in types:
        return None
    known = list(filter(None, types))
    if known[0].kind() == known[-1].kind() and any(map(is_untyped, values)):
        return known[-1] if is_untyped(values[0]) else known[0]
    joined = _types.union(known)
    members = _types.members(joined)
    sequences = [member for member in members if _types.is_list(member) or _types.is_tuple(member)]
    items = {item for member in sequences for item in member.containedTypes()}
    if len(sequences) > 1 and len(items) == 1 and not any(member._name() for member in sequences):
        # A tuple whose length varies, such as a shape, is a list.
        return _types.union([_ir.ListType(items.pop()), *(member for member in members if member not in sequences)])
    return joined


def _are_like_tuples(first: Any, second: Any) -> bool:
    return isinstance(first, tuple) and type(first) is type(second) and len(first) == len(second)


def _conflict(first: Any, second: Any) -> Undefined:
    return Undefined(f"is a '{describe(first)}' on one path and a '{describe(second)}' on another")


class _Merger:
    """Gives an If node the outputs that the values of its two branches need."""

    def __init__(self, builder: Builder, node: _ir.Node, condition: Var, regions: tuple[Region, Region]) -> None:
        self.builder, self.node, self.condition, self.regions = builder, node, condition, regions
        self.merged: dict[tuple[Any, Any], Any] = {}  # Variables that hold one value go on doing so.

    def merge(self, first: Any, second: Any) -> Any:
        if is_same(first, second):
            return first
        if isinstance(first, Variables):
            names = {**first, **second}
            sides = [(side, side.get("$others", _ONE_SIDED)) for side in (first, second)]
            merged = Variables({name: self.merge(*(side.get(name, rest) for side, rest in sides)) for name in names})
            if merged.get("$others") is not UNREAD:
                merged.pop("$others", None)
            return merged
        if first is UNREAD or second is UNREAD:
            return self._pass_through(first, second)
        if isinstance(first, Undefined) or isinstance(second, Undefined):
            return first if isinstance(first, Undefined) else second
        if first is True and second is False:
            return self.condition
        if _are_like_tuples(first, second):
            return _types.make_tuple(type(first), [self.merge(*pair) for pair in zip(first, second, strict=True)])
        if not isinstance(first, Var) or not isinstance(second, Var):
            return self._output(first, second)
        if (first, second) not in self.merged:
            self.merged[first, second] = self._output(first, second)
        return self.merged[first, second]

    def _pass_through(self, first: Any, second: Any) -> Any:
        value, region = (second, self.regions[1]) if first is UNREAD else (first, self.regions[0])
        if isinstance(value, tuple):
            pairs = [(UNREAD, item) if first is UNREAD else (item, UNREAD) for item in value]
            return _types.make_tuple(type(value), [self.merge(*pair) for pair in pairs])
        home = getattr(value, "region", None)
        is_narrowed = isinstance(value, Var) and value.root in region.known
        if isinstance(home, Region) and self.builder.region.is_within(home) and not is_narrowed:
            return value
        is_closed = isinstance(value, Undefined) or (is_constant(value) and not isinstance(value, Box))
        return value if is_closed else self._output(first, second)

    def _output(self, *values: Any) -> Any:
        values = tuple(
            region.known.get(value.root, value) if isinstance(value, Var) else value
            for region, value in zip(self.regions, values, strict=True)
        )
        if is_same(*values) and is_constant(values):
            return values[0]
        type = _joined_type(*values)
        if type is None:
            return self._choice(*values)
        for region, value in zip(self.regions, values, strict=True):
            with self.builder.inside(region):
                region.block.registerOutput(self.builder.lower(value, type))
        result = self.builder.wrap(self.node.addOutput().setType(type))
        if type == BOOL:
            # As in `a and b`: where one branch gives a constant, the opposite outcome tells that the other one ran.
            for taken, value, other in (True, *values), (False, *values[::-1]):
                if isinstance(other, bool):
                    result.implies[not other] = [(self.condition, taken), (value, not other)]
        return result

    def _choice(self, *values: Any) -> Any:
        options: list[Any] = []
        indices = []
        if not all(isinstance(value, Choice) or value is UNREAD or is_constant(value) for value in values):
            return _conflict(*values)
        for region, value in zip(self.regions, values, strict=True):
            if isinstance(value, Choice):
                with self.builder.inside(region):
                    indices.append(self.builder.call("aten::add", value.index, len(options)))
                options += value.options
            else:
                indices.append(value if value is UNREAD else len(options))
                options += [] if value is UNREAD else [value]
        return Choice(self._output(*indices), options)


@dataclass(frozen=True)
class _Slot:
    """A place in a loop's variables that changes from one trip to the next."""

    type: _ir.Type


def _widen(pattern: Any, value: Any) -> Any:
    """A pattern that also describes `value`: the same object, if it does already."""
    if value is UNREAD or is_same(pattern, value) or (isinstance(pattern, Undefined) and pattern is not UNREAD):
        return pattern
    if isinstance(value, Undefined):
        return value
    if pattern is UNREAD and isinstance(value, tuple):
        pattern = _types.make_tuple(type(value), [UNREAD] * len(value))
    if _are_like_tuples(pattern, value):
        items = [_widen(*pair) for pair in zip(pattern, value, strict=True)]
        is_unchanged = all(new is old for new, old in zip(items, pattern, strict=True))
        return pattern if is_unchanged else _types.make_tuple(type(pattern), items)
    joined = _joined_type(_as_slot(pattern), value)
    if joined is None:
        return _conflict(pattern, value)
    return pattern if isinstance(pattern, _Slot) and pattern.type == joined else _Slot(joined)


def _as_slot(pattern: Any) -> Any:
    """A tuple that holds slots, as one slot."""
    if not isinstance(pattern, tuple):
        return pattern
    types = [item.type if isinstance(item, _Slot) else type_of(item) for item in map(_as_slot, pattern)]
    return pattern if None in types else _Slot(_types.tuple_type(type(pattern), list(filter(None, types))))


def _carried(pattern: Any, value: Any) -> Iterator[tuple[Any, _ir.Type]]:
    if isinstance(pattern, _Slot):
        yield value, pattern.type
    elif isinstance(pattern, tuple):
        for position, item in enumerate(pattern):
            yield from _carried(item, value if value is UNREAD else value[position])


def _fill(pattern: Any, new_value: Callable[[], _ir.Value], builder: Builder) -> Any:
    if isinstance(pattern, tuple):
        return _types.make_tuple(type(pattern), [_fill(item, new_value, builder) for item in pattern])
    return builder.wrap(new_value().setType(pattern.type)) if isinstance(pattern, _Slot) else pattern


def loop(
    builder: Builder,
    most_trips: Any,
    condition: Any,
    before: Variables,
    body: Callable[[Var, Variables], tuple[Any, Variables]],
) -> Variables:
    """The variables after a loop. `body` takes the trip's number and the variables, and gives the next condition too.

    Each variable is first taken to stay as it is, and the body is compiled again until its guesses hold.
    """
    names = list(before)
    initial = patterns = tuple(before.values())
    for _ in range(_MOST_ATTEMPTS):
        inputs = [builder.lower(most_trips), builder.lower(condition)]
        inputs += [builder.lower(*pair) for pair in _carried(patterns, initial)]
        node = builder.graph.insert_node("prim::Loop", inputs, [])
        region, revised_before = builder.new_region(node), len(builder.revised)
        try:
            with builder.inside(region):
                trip = builder.wrap(region.block.addInputToBlock().setType(INT))
                filled = _fill(patterns, region.block.addInputToBlock, builder)
                try:
                    goes_on, after = body(trip, Variables(zip(names, filled, strict=True)))
                except Unreachable:
                    goes_on, after = False, Variables()
                final = tuple(after.get(name, UNREAD) for name in names)
                final = tuple(
                    value if value is old else builder.resolve(value)
                    for value, old in zip(final, patterns, strict=True)
                )
                widened = _widen(patterns, final)
                if widened is patterns:
                    for pair in [(goes_on, BOOL), *_carried(patterns, final)]:
                        region.block.registerOutput(builder.lower(*pair))
        except FrontendError:
            node.destroy()
            raise
        is_stale = any(builder.region.is_within(item.region) for item in builder.revised[revised_before:])
        if widened is patterns and not is_stale:
            results = zip(names, _fill(patterns, node.addOutput, builder), strict=True)
            return Variables({name: _ONE_SIDED for name in after if name != "$others"} | dict(results))
        node.destroy()
        changed = [name for name, new, old in zip(names, widened, patterns, strict=True) if new is not old]
        patterns = widened
    raise FrontendError(f"the type of {', '.join(changed)} changes with every trip of this loop; use a list")
