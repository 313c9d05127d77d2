"""One table of the ways to write an operator with others: every composite, and what programs register."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rushlight._ops import Kernel, OpOverload, OpOverloadPacket, ops

__all__ = ["decomposition_table", "get_decompositions", "register_decomposition", "remove_decompositions"]


def _overloads(operators: Any) -> Iterator[OpOverload]:
    if isinstance(operators, OpOverload):
        yield operators
    elif isinstance(operators, OpOverloadPacket):
        yield from operators._overloads.values()
    else:
        for operator in operators:
            yield from _overloads(operator)


decomposition_table: dict[OpOverload, Kernel] = {
    op: form for op in _overloads(getattr(ops.aten, name) for name in ops.aten) if (form := op._composite_form())
}


def register_decomposition(
    aten_op: Any, registry: dict[OpOverload, Kernel] | None = None
) -> Callable[[Kernel], Kernel]:
    """A decorator that enters a function for an overload, a packet or a list of those."""
    table = decomposition_table if registry is None else registry

    def register(function: Kernel) -> Kernel:
        for op in _overloads(aten_op):
            if op in table:
                raise RuntimeError(f"duplicate registrations for {op}")
            table[op] = function
        return function

    return register


def get_decompositions(aten_ops: Iterable[Any]) -> dict[OpOverload, Kernel]:
    return {op: decomposition_table[op] for op in _overloads(aten_ops) if op in decomposition_table}


def remove_decompositions(decompositions: dict[OpOverload, Kernel], aten_ops: Iterable[Any]) -> None:
    for op in _overloads(aten_ops):
        decompositions.pop(op, None)
