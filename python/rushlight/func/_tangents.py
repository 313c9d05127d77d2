"""What makes the autograd graph serve forward mode too. Tangents run through the graph of a backward pass."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor
from rushlight.func._batching import map_tensors, operator_named


class _Modes(threading.local):
    markers: tuple[Tensor, ...] = ()  # Whatever has one of these leaves behind it has a tangent.
    is_transposing = False  # This backward pass only builds the graph that tangents will run through.


modes = _Modes()


@contextlib.contextmanager
def following(markers: tuple[Tensor, ...]) -> Iterator[None]:
    outer, modes.markers = modes.markers, markers
    _C._set_has_tangents(bool(markers))
    try:
        yield
    finally:
        modes.markers = outer
        _C._set_has_tangents(bool(outer))


@contextlib.contextmanager
def transposing() -> Iterator[None]:
    outer, modes.is_transposing = modes.is_transposing, True
    try:
        yield
    finally:
        modes.is_transposing = outer


def has_tangent(value: object) -> bool:
    if not isinstance(value, Tensor) or not value.requires_grad:
        return False
    markers = set(map(id, modes.markers))
    return any(id(leaf) in markers for leaf in _C._leaves_behind((value,)))


def gated(tensor: Tensor) -> Tensor:
    """An alias that passes on its tangent, but takes no gradient back."""
    if not has_tangent(tensor):
        return tensor.detach() if tensor.requires_grad else tensor
    alias = tensor.view_as(tensor)
    alias.register_hook(lambda grad: None if grad is None or modes.is_transposing else torch.zeros_like(grad))
    return alias


def run_unrecorded(name: str, overload: str, values: list[Any]) -> Any:
    """The dispatcher's way for an operator that `no_grad` would leave out of the graph."""
    op = operator_named(name, overload)
    args = dict(zip(op.names, values, strict=True))
    if not any(has_tangent(x) for value in values for x in (value if isinstance(value, list) else [value])):
        with following(()):
            return op(args)
    with torch.enable_grad():
        return op(args | {key: map_tensors(gated, args[key]) for key in op.tensor_names if key not in op.written})
