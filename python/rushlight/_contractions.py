"""The Python spellings of `einsum` and `tensordot`."""

from __future__ import annotations

from rushlight import Tensor
from rushlight._C import _VariableFunctions as _operators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _spell(subscripts: Sequence[Any]) -> str:
    for subscript in subscripts:
        if subscript is not Ellipsis and not 0 <= subscript < len(_LETTERS):
            raise ValueError(
                f"einsum(): subscript in subscript list is not within the valid range [0, 52): {subscript}"
            )
    return "".join("..." if subscript is Ellipsis else _LETTERS[subscript] for subscript in subscripts)


def einsum(*args: Any) -> Tensor:
    """Sums products of the operands' elements, as an equation such as `"ij,jk->ik"` says.

    The operands follow the equation, singly or as one list. Without an equation, each operand is followed by a list
    of integer subscripts, and the output's may come last: `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
    """
    if len(args) < 2 or (isinstance(args[0], str) and isinstance(args[1], (list, tuple)) and not args[1]):
        raise ValueError(
            "einsum(): must specify the equation string and at least one operand, "
            "or at least one operand and its subscripts list"
        )
    if isinstance(args[0], Tensor):
        output = "->" + _spell(args[-1]) if len(args) % 2 else ""
        return _operators.einsum(",".join(map(_spell, args[1::2])) + output, args[:-1:2])
    is_listed = len(args) == 2 and isinstance(args[1], (list, tuple))
    return _operators.einsum(args[0], args[1] if is_listed else args[1:])


def tensordot(
    a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2, out: Tensor | None = None
) -> Tensor:
    """Contracts the last `dims` dimensions of `a` with the first of `b`, or those that a pair of lists names."""
    if isinstance(dims, Tensor):
        dims = int(dims) if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if dims < 0:
            raise RuntimeError(f"tensordot expects dims >= 0, but got dims={dims}")
        if dims > min(a.dim(), b.dim()):
            raise RuntimeError(f"tensordot expects dims < ndim_a or ndim_b, but got dims={dims}")
        dims = [list(range(-dims, 0)), list(range(dims))]
    if not isinstance(dims, (list, tuple)) or len(dims) != 2:
        raise RuntimeError(f"tensordot expects dims to be int or a pair of lists of int, but got dims={dims}")
    return _operators.tensordot(a, b, dims[0], dims[1], out=out)
