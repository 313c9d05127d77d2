"""The `_foreach_*` functions, which apply one operator to each tensor of a list."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Operator = Callable[..., Tensor]

_UNARY = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 neg reciprocal
    round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
# With these, a lone tensor may stand for a number, but must not broadcast as it would in the operator itself.
_ARITHMETIC = ("add", "sub", "mul", "div")
# The keywords that name operands, in their order. Any other goes to each call as it is.
_OPERAND_KEYWORDS = "self other src mat2 exponent tensors1 tensor1 tensor2 weight weights value scalar scalars".split()


def _column(operand: Any, count: int) -> Sequence[Any]:
    """What each call gets for one argument."""
    if not isinstance(operand, (list, tuple)):
        return [operand] * count
    if len(operand) == count:
        return operand
    if operand and not isinstance(operand[0], Tensor):
        raise RuntimeError(f"Tensor list must have same number of elements as scalar list: {count}, not {len(operand)}")
    raise RuntimeError(f"Tensor lists must have the same number of tensors, got {count} and {len(operand)}")


def _define(name: str, operator: Operator, prepare: Callable[..., None] | None = None) -> None:
    def function(*args: Any, **kwargs: Any) -> Any:
        operands = [*args, *(kwargs.pop(key) for key in _OPERAND_KEYWORDS if key in kwargs)] if kwargs else [*args]
        tensors = next(
            (operand for operand in operands[:2] if isinstance(operand, (list, tuple))),
            None,
        )
        if tensors is None:
            raise TypeError(f"_foreach_{name}() needs a list or a tuple of tensors")
        if not tensors:
            raise RuntimeError("Tensor list must have at least one tensor.")
        if prepare is not None:
            prepare(operands)
        # Every length is checked before anything is written.
        columns = [_column(operand, len(tensors)) for operand in operands]
        results = tuple(
            [operator(*row, **kwargs) for row in zip(*columns, strict=True)] if kwargs else map(operator, *columns)
        )
        return tensors if name.endswith("_") else results

    function.__name__ = function.__qualname__ = f"_foreach_{name}"
    globals()[function.__name__] = function


def _check_lone_tensor(operands: list[Any]) -> None:
    if isinstance(operands[-1], Tensor) and operands[-1].dim() != 0:
        raise RuntimeError(f"scalar tensor expected to be 0 dim but it has shape {list(operands[-1].shape)}")


def _unpack_values(operands: list[Any]) -> None:
    if len(operands) == 4 and isinstance(operands[3], Tensor):
        operands[3] = operands[3].tolist()


def _with_positional_value(operator: Operator) -> Operator:
    return lambda self, tensor1, tensor2, value=1: operator(self, tensor1, tensor2, value=value)


def _norm(self: Tensor, ord: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    return torch.linalg.vector_norm(self, ord, dtype=dtype)


def _powsum(self: Tensor, ord: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    return (self if dtype is None else self.to(dtype)).abs().pow(ord).sum()


def _define_all() -> None:
    for suffix in ("", "_"):
        home = Tensor if suffix else torch
        for name in (*_UNARY.split(), "clamp_min", "clamp_max", "lerp", "pow"):
            _define(name + suffix, getattr(home, name + suffix))
        for name in _ARITHMETIC:
            _define(name + suffix, getattr(home, name + suffix), _check_lone_tensor)
        for name in ("addcmul", "addcdiv"):
            _define(
                name + suffix,
                _with_positional_value(getattr(home, name + suffix)),
                _unpack_values,
            )
        # Unlike maximum() and minimum(), these take numbers too.
        _define("maximum" + suffix, getattr(home, "clamp_min" + suffix))
        _define("minimum" + suffix, getattr(home, "clamp_max" + suffix))
    for name in ("clone", "copy_", "max", "mm", "zero_"):
        _define(name, getattr(Tensor, name))
    _define("norm", _norm)
    _define("powsum", _powsum)


_define_all()
