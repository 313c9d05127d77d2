"""Lists, tuples, dicts and strings: their items, their methods and iteration over them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from rushlight import _ir
from rushlight.jit import _tensors, _types
from rushlight.jit._arithmetic import any_of, binary, compare, convert, format_string, is_sequence, truth
from rushlight.jit._builder import Builder
from rushlight.jit._control import choose, is_union, split
from rushlight.jit._types import BOOL, NONE, STR
from rushlight.jit._values import (
    Box,
    Choice,
    Series,
    Var,
    describe,
    has_type,
    instance_class,
    is_constant,
    is_tensor,
    is_untyped,
    type_of,
)
from rushlight.jit.frontend import FrontendError, NotSupportedError

_LIST_WRITERS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}
_DICT_WRITERS = {"clear", "pop", "setdefault", "update"}


def is_dict(value: Any) -> bool:
    return value.is_dict if isinstance(value, Box) else isinstance(value, Var) and _types.is_dict(value.type)


def _in_graph(builder: Builder, value: Any) -> Var:
    """A run-time container for reading. The containers in it are not copies, since the reader may change them."""
    if isinstance(value, Var):
        return value
    if isinstance(value, Box):
        return builder.materialize(Box(value.items, builder.region, value.declared))
    return builder.wrap(builder.lower(builder.new_list(value) if isinstance(value, (tuple, range)) else value))


def length(builder: Builder, value: Any) -> Any:
    value = builder.required(value)
    if is_union(value):
        return split(builder, value, partial(length, builder))
    if isinstance(value, Choice):
        return choose(builder, value, partial(length, builder))
    if isinstance(value, Series):
        return value.length
    if isinstance(value, Var):
        return builder.call("aten::len", value)
    if not hasattr(value, "__len__") and not isinstance(value, Box):
        raise FrontendError(f"object of type '{describe(value)}' has no len()")
    return len(value.items if isinstance(value, Box) else value)


def _constant_series(items: Sequence[Any], builder: Builder) -> Series:
    return Series(len(items), partial(get_item, builder, tuple(items)), len(items))


def make_range(builder: Builder, *bounds: Any) -> Any:
    bounds = tuple(convert(builder, int, bound) if is_tensor(bound) else builder.required(bound) for bound in bounds)
    if is_constant(bounds) or not 1 <= len(bounds) <= 3:
        return builder.fold(range, *bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    count = builder.call("aten::__range_length", start, stop, step)
    return Series(count, partial(_range_item, builder, start, step))


def _range_item(builder: Builder, start: Any, step: Any, index: Any) -> Any:
    if (start, step) == (0, 1):
        return index
    return builder.fold_or_call(lambda i, a, s: a + i * s, "aten::__derive_index", index, start, step)


def iterate(builder: Builder, value: Any) -> Series:
    value = builder.required(value)
    if isinstance(value, Series):
        return value
    if isinstance(value, range):
        return Series(len(value), partial(_range_item, builder, value.start, value.step))
    if isinstance(value, Var):
        if is_tensor(value) or is_dict(value):
            value = builder.call("aten::unbind" if is_tensor(value) else "aten::keys", value)
        elif not is_sequence(value) and value.type != STR:
            raise FrontendError(f"'{describe(value)}' object is not iterable")
        return Series(length(builder, value), partial(get_item, builder, value))
    items = value.items if isinstance(value, Box) else value
    if (
        instance_class(value) or not hasattr(items, "__iter__") or hasattr(items, "__next__")
    ):  # Reading an iterator would use it up.
        raise FrontendError(f"'{describe(value)}' object is not iterable")
    if not isinstance(value, (Box, tuple)):
        items = [builder.lift(item) for item in items]
    return _constant_series(list(items), builder)


def known_items(builder: Builder, value: Any, purpose: str) -> list[Any]:
    series = iterate(builder, value)
    if isinstance(series.length, Var):
        raise NotSupportedError(
            f"the length of this '{describe(value)}' is only known at run time, so it cannot be {purpose}"
        )
    return [series.item(index) for index in range(series.length)]


def require_length(builder: Builder, value: Any, count: int) -> list[Any]:
    """The items, of which there must be `count`."""
    value = builder.required(value)
    if is_tensor(value):
        value = builder.call("aten::unbind", value)
    if isinstance(value, Var) and is_sequence(value):
        node = builder.graph.insert_node("prim::ListUnpack", [value.value], value.type.containedTypes() * count)
        return [builder.wrap(output) for output in node.outputs()]
    items = known_items(builder, value, "unpacked")
    if len(items) != count:
        problem = "too many" if len(items) > count else "not enough"
        raise FrontendError(f"{problem} values to unpack (expected {count}, got {len(items)})")
    return items


def get_item(builder: Builder, container: Any, key: Any) -> Any:
    container = builder.required(container)
    if is_union(container):
        return split(builder, container, lambda narrow: get_item(builder, narrow, key))
    if is_tensor(container):
        return _tensors.subscript(builder, container, key)
    if isinstance(container, Choice):
        return choose(builder, container, lambda option: get_item(builder, option, key))
    key = builder.required(key)
    if is_tensor(key) and not is_dict(container):
        key = convert(builder, int, key)
    if not isinstance(container, Var) and is_constant(key):
        return _get_known_item(builder, container, key)
    if isinstance(key, slice):
        return builder.call("aten::slice", _in_graph(builder, container), key.start, key.stop, key.step or 1)
    if not isinstance(container, (Var, range)) and type_of(container) is None:
        return _choose_item(builder, container, key)
    return builder.call("aten::__getitem__", _in_graph(builder, container), key)


def _get_known_item(builder: Builder, container: Any, key: Any) -> Any:
    if not isinstance(container, (Box, tuple)):
        return builder.fold(operator.getitem, container, key)
    try:
        item = (container.items if isinstance(container, Box) else container)[key]
    except LookupError as error:
        if isinstance(container, tuple):
            raise FrontendError(f"tuple index {key} is out of range for {len(container)} items") from None
        builder.throw(str(error), type(error).__name__)
    except TypeError as error:
        raise FrontendError(str(error)) from None
    return builder.new_list(item) if isinstance(item, list) else builder.resolve(item)


def _choose_item(builder: Builder, container: Any, key: Any) -> Choice:
    """A module or a function, by a key that is computed at run time."""
    items = container.items if isinstance(container, Box) else container
    options = list(items.values() if isinstance(items, dict) else items)
    if not all(map(is_constant, options)):
        raise NotSupportedError(f"this '{describe(container)}' can only be indexed with a constant")
    numbers = {name: number for number, name in enumerate(items)} if isinstance(items, dict) else range(len(options))
    return Choice(get_item(builder, builder.lift(numbers), key), options)


def contains(builder: Builder, container: Any, item: Any) -> Any:
    container, item = builder.required(container), builder.resolve(item)
    if is_constant((container, item)):
        return builder.fold(operator.contains, container, item)
    if is_tensor(container):
        return truth(builder, builder.call("aten::any", compare(builder, "eq", container, item)))
    if isinstance(container, (Var, str)) or (isinstance(container, range) and len(container) > 8):
        return builder.node("aten::__contains__", [_in_graph(builder, container), item], BOOL)

    def equals(candidate: Any) -> Any:
        return truth(builder, compare(builder, "eq", item, candidate))

    return any_of(builder, [partial(equals, candidate) for candidate in known_items(builder, container, "searched")])


# Changes


def _writable(builder: Builder, container: Any, is_known: bool = True) -> Any:
    """A Box if the change can be made now, and otherwise the graph's container."""
    container = builder.required(container)
    if isinstance(container, Var):
        return container
    if not isinstance(container, Box):
        raise FrontendError(f"a '{describe(container)}' cannot be changed")
    if container.is_snapshot:
        raise NotSupportedError(
            "this container belongs to Python, and a graph has only a copy, which it may not change"
        )
    return container if is_known and container.region.current() is builder.region else builder.materialize(container)


def _admit(builder: Builder, container: Var, *parts: Any) -> None:
    """Makes sure that the container's type allows an item, or a key and an item. A literal's type grows to do so."""
    old = container.type.containedTypes()
    given: list[Any] = [part if isinstance(part, _ir.Type) else type_of(part) for part in parts]
    if None in given:
        raise NotSupportedError(f"a value of type '{describe(parts[-1])}' cannot be held by a graph")
    new = [before if is_untyped(part) else type for before, part, type in zip(old, parts, given, strict=True)]
    if not container.is_untyped:
        if container.value.node().kind() not in ("prim::ListConstruct", "prim::DictConstruct"):
            if not all(map(_types.fits, new, old)):
                raise FrontendError(f"a '{describe(container)}' cannot hold a '{describe(parts[-1])}'")
            return
        new = [_types.union(filter(None, pair)) for pair in zip(old, new, strict=True)]
    container.is_untyped = False
    if new != old:
        if any(use.offset > 0 or not use.user.kind().startswith("aten::") for use in container.value.uses()):
            raise FrontendError(
                f"a '{describe(container)}' cannot hold a '{describe(parts[-1])}'; annotate it where it is made"
            )
        container.type = _ir.Type(container.type.kind(), list(filter(None, new)))
        container.value.setType(container.type)
        builder.revised.append(container)


def set_item(builder: Builder, container: Any, key: Any, item: Any) -> None:
    if is_tensor(container := builder.required(container)):
        return _tensors.assign_subscript(builder, container, key, item)
    key = builder.required(key)
    target = _writable(builder, container, is_constant(key))
    if isinstance(target, Box):
        item = known_items(builder, item, "assigned to a slice") if isinstance(key, slice) else item
        return _change_now(builder, operator.setitem, target.items, key, item)
    if isinstance(key, slice):
        raise NotSupportedError("a slice of a list that is computed at run time cannot be assigned")
    _admit(builder, target, *[key] * is_dict(target), item)
    key = convert(builder, int, key) if is_tensor(key) and not is_dict(target) else key
    builder.node("aten::_set_item", [target, key, item], target.type)
    return None


def delete_item(builder: Builder, container: Any, key: Any) -> None:
    target = _writable(builder, container, is_constant(key))
    if isinstance(target, Box):
        _change_now(builder, operator.delitem, target.items, key)
    else:
        builder.call("aten::Delete", target, key)


def _change_now(builder: Builder, change: Any, *args: Any) -> Any:
    try:
        return change(*args)
    except (LookupError, ValueError) as error:
        builder.throw(str(error), type(error).__name__)
    except TypeError as error:
        raise FrontendError(str(error)) from None


def call_method(builder: Builder, name: str, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if has_type(receiver, STR):
        return _call_string_method(builder, name, receiver, args, kwargs)
    if is_dict(receiver):
        return _call_dict_method(builder, name, receiver, args, kwargs)
    if name in _LIST_WRITERS:
        return _change_list(builder, name, receiver, args, kwargs)
    if name == "copy" and isinstance(receiver, Box):
        return builder.new_list(receiver.items)
    if is_constant((receiver, *args)):
        return builder.fold(lambda items, *args: getattr(items, name)(*args), receiver, *args)
    return builder.call(f"aten::{name}", _in_graph(builder, receiver), *args)


def _call_string_method(builder: Builder, name: str, text: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if is_constant((text, *args, *kwargs.values())):
        return builder.fold(getattr(text, name), *args, **kwargs)
    if name == "format" and isinstance(text, str):
        return format_string(builder, text, args, kwargs)
    if name == "join" and isinstance(args[0], tuple):
        args = [builder.new_list(args[0])]
    return builder.call(f"aten::{name}", text, *args, **kwargs)


def _change_list(builder: Builder, name: str, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name == "extend":
        source = iterate(builder, args[0])
        if not isinstance(source.length, Var):
            for item in known_items(builder, source, "read"):
                _change_list(builder, "append", receiver, [item], {})
            return None
    added = args[-1:] if name in ("append", "insert") else ()
    reads = receiver if name in ("remove", "sort") else ()
    target = _writable(builder, receiver, is_constant((reads, *args[: len(args) - len(added)], *kwargs.values())))
    if isinstance(target, Box):
        return _change_now(builder, partial(getattr(target.items, name), **kwargs), *args)
    if name == "extend":
        _admit(builder, target, *builder.required(args[0]).type.containedTypes())
    if not added:
        result = builder.call(f"aten::{name}", target, *map(builder.required, args), **kwargs)
        return result if name == "pop" else None
    _admit(builder, target, *added)
    builder.node(f"aten::{name}", [target, *args], target.type if name == "append" else None)
    return None


def _call_dict_method(builder: Builder, name: str, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name == "update":
        for source in [*args, Box(kwargs, builder.region)]:
            source = builder.required(source)
            if isinstance(source, Var):
                target = _writable(builder, receiver, is_known=False)
                _admit(builder, target, *source.type.containedTypes())
                builder.call("aten::update", target, source)
            else:
                pairs = source.items.items() if is_dict(source) else known_items(builder, source, "read")
                for key, item in list(pairs):
                    set_item(builder, receiver, key, item)
        return None
    is_empty = isinstance(receiver, Box) and not receiver.items
    has_known_key = is_constant(tuple(args[:1])) or (is_empty and name == "get")
    if name in _DICT_WRITERS:
        receiver = _writable(builder, receiver, has_known_key)
    if isinstance(receiver, Box) and has_known_key:
        result = _change_now(builder, getattr(receiver.items, name), *args)
        if name == "copy":
            return Box(result, builder.region, receiver.declared)
        return builder.new_list(result) if name in ("items", "keys", "values") else result
    receiver = _in_graph(builder, receiver)
    if name == "setdefault":
        _admit(builder, receiver, *args)
    if len(args) == 2:
        result_type = _types.union([receiver.type.containedTypes()[1], type_of(args[1]) or NONE])
        return builder.node(f"aten::{name}", [receiver, *args], result_type)
    return builder.call(f"aten::{name}", receiver, *args)


# Iterators


def zipped(builder: Builder, *iterables: Any, strict: bool = False) -> Series:
    parts = [iterate(builder, iterable) for iterable in iterables]
    known = [part.length for part in parts if not isinstance(part.length, Var)]
    count = min(known) if known else parts[0].length if parts else 0
    if strict and known:  # All are then as long as that, which lets a loop over them be unrolled.
        parts = [_constant_series(require_length(builder, each, count), builder) for each in iterables]
    for part in parts:
        if isinstance(part.length, Var) and part.length is not count:
            count = builder.call("prim::min", count, part.length)
    most_items = min((part.most_items for part in parts if part.most_items is not None), default=None)
    return Series(count, lambda index: tuple(part.item(index) for part in parts), most_items)


def enumerated(builder: Builder, iterable: Any, start: Any = 0) -> Series:
    source = iterate(builder, iterable)

    def item(index: Any) -> tuple[Any, Any]:
        return _range_item(builder, start, 1, index), source.item(index)

    return Series(source.length, item, source.most_items)


def backwards(builder: Builder, iterable: Any) -> Series:
    source = iterate(builder, iterable)
    last = binary(builder, "sub", source.length, 1)
    return Series(source.length, lambda index: source.item(binary(builder, "sub", last, index)), source.most_items)
