"""Counts the floating-point operations of matrix products, convolutions and attention, by module."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight._ops import ops
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils._pytree import tree_map_only
from rushlight.utils.module_tracker import ModuleTracker

__all__ = ["FlopCounterMode", "register_flop_formula"]

aten = ops.aten
Formula = Callable[..., int]
flop_registry: dict[Any, Formula] = {}


def _of_shapes(formula: Formula) -> Formula:
    def of_tensors(*args: Any, out_val: Any = None, **kwargs: Any) -> int:
        args, kwargs, out_shape = tree_map_only(torch.Tensor, lambda x: x.shape, (args, kwargs, out_val))
        return formula(*args, out_shape=out_shape, **kwargs)

    return of_tensors


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[Formula], Formula]:
    """A decorator. The formula gets shapes in the place of tensors and `out_shape`, or with `get_raw` the tensors."""

    def register(formula: Formula) -> Formula:
        for target in targets if isinstance(targets, (list, tuple)) else [targets]:
            flop_registry[target] = formula if get_raw else _of_shapes(formula)
        return formula

    return register


@register_flop_formula([aten.mm, aten.bmm])
def _product(a: Any, b: Any, *rest: Any, **options: Any) -> int:
    return int(2 * math.prod(a) * b[-1])


@register_flop_formula([aten.addmm, aten.baddbmm])
def _product_and_sum(addend: Any, a: Any, b: Any, *rest: Any, **options: Any) -> int:
    return _product(a, b)


def _convolution_count(input: Any, weight: Any, output: Any, transposed: bool) -> int:
    """The whole weight is used once for each place of the smaller image."""
    return int(2 * input[0] * math.prod((input if transposed else output)[2:]) * math.prod(weight))


@register_flop_formula(aten.convolution)
def _convolution(input: Any, weight: Any, *rest: Any, out_shape: Any, **options: Any) -> int:
    return _convolution_count(input, weight, out_shape, transposed=rest[4])


@register_flop_formula(aten.convolution_backward)
def _convolution_backward(grad: Any, input: Any, weight: Any, *rest: Any, **options: Any) -> int:
    wants_input, wants_weight, _ = rest[-1]
    return int(wants_input + wants_weight) * _convolution_count(input, weight, grad, transposed=rest[4])


def _attention_count(query: Any, key: Any, value: Any, key_products: int, value_products: int) -> int:
    return int(2 * math.prod(query[:-1]) * key[-2] * (key_products * key[-1] + value_products * value[-1]))


@register_flop_formula(aten._scaled_dot_product_flash_attention_for_cpu)
def _attention(query: Any, key: Any, value: Any, *rest: Any, **options: Any) -> int:
    return _attention_count(query, key, value, 1, 1)


@register_flop_formula(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def _attention_backward(grad: Any, query: Any, key: Any, value: Any, *rest: Any, **options: Any) -> int:
    return _attention_count(query, key, value, 3, 2)  # The scores are computed again.


class _CountingMode(TorchDispatchMode):
    def __init__(self, counter: FlopCounterMode) -> None:
        self._counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        formula = self._counter.flop_registry.get(func.overloadpacket)
        if formula is None:
            with self:
                result = func.decompose(*args, **kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result
        result = func(*args, **kwargs)
        count = formula(*args, out_val=result, **kwargs)
        for module in self._counter.mod_tracker.parents:
            self._counter.flop_counts[module][func.overloadpacket] += count
        return result


class FlopCounterMode:
    """A context manager that counts forward and backward, and prints a table at its end if `display` is true."""

    def __init__(
        self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: dict[Any, Formula] | None = None
    ) -> None:
        self.depth, self.display = depth, display
        self.flop_counts: defaultdict[str, defaultdict[Any, int]] = defaultdict(lambda: defaultdict(int))
        custom = (custom_mapping or {}).items()
        self.flop_registry = flop_registry | {
            op: f if getattr(f, "_get_raw", False) else _of_shapes(f) for op, f in custom
        }
        self.mod_tracker = ModuleTracker()
        self._mode = _CountingMode(self)

    def get_total_flops(self) -> int:
        return sum(self.flop_counts["Global"].values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """For each module's path, and for "Global", the count of each operator."""
        return {module: dict(counts) for module, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        total = self.get_total_flops()
        power = min(max(len(str(total)) - 2, 0) // 3, 4)
        rows = [("Module", "FLOP", "% Total")]
        for module in sorted(self.flop_counts, key=lambda name: (name != "Global", name)):
            level = 0 if module == "Global" else module.count(".") + 1
            if level <= ((self.depth if depth is None else depth) or level):
                counts = self.flop_counts[module]
                for label, count in [(module, sum(counts.values())), *((f" - {op}", n) for op, n in counts.items())]:
                    amount = f"{count / 1000**power:.3f}{['', 'K', 'M', 'B', 'T'][power]}"
                    rows.append((" " * level + label, amount, f"{count / max(total, 1):.2%}"))
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2]))
        return "\n".join(f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows)

    def __enter__(self) -> FlopCounterMode:
        self.flop_counts.clear()
        self.mod_tracker.__enter__()
        self._mode.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._mode.__exit__()
        self.mod_tracker.__exit__()
        if self.display:
            print(self.get_table())
