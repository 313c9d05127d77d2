"""The searching functions whose number of results depends on their arguments."""

from __future__ import annotations

import operator

import rushlight as torch
from rushlight._C import _VariableFunctions as _operators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor

__all__ = ["nonzero", "unique", "unique_consecutive", "unravel_index"]


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The coordinates of the nonzero elements: a row for each, or with `as_tuple` a vector for each dimension."""
    if not as_tuple:
        return _operators.nonzero(input) if out is None else _operators.nonzero(input, out=out)
    if out is not None:
        raise RuntimeError("nonzero does not support the out kwarg when as_tuple is True")
    return _operators.where(input)


def _requested(results: tuple[Tensor, Tensor, Tensor], return_inverse: bool, return_counts: bool) -> Any:
    values, inverse, counts = results
    if return_inverse:
        return (values, inverse, counts) if return_counts else (values, inverse)
    return (values, counts) if return_counts else values


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order. No NaN equals another.

    `return_inverse` adds each one's position in the result, and `return_counts` how often each result occurs.
    """
    if dim is None:
        results = _operators._unique2(input, sorted, return_inverse, return_counts)
    else:
        results = _operators.unique_dim(input, dim, sorted, return_inverse, return_counts)
    return _requested(results, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but keeps the order and only merges neighbours."""
    results = _operators.unique_consecutive(input, return_inverse, return_counts, dim)
    return _requested(results, return_inverse, return_counts)


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """The coordinates, one tensor for each dimension, of the elements that have these numbers in row-major order."""
    if indices.is_floating_point() or indices.is_complex() or indices.dtype is torch.bool:
        raise TypeError(f"expected 'indices' to be integer dtype, but got {indices.dtype}")
    sizes = [operator.index(size) for size in ([shape] if isinstance(shape, int) else shape)]
    if any(size < 0 for size in sizes):
        raise ValueError(f"'shape' cannot have negative values, but got {tuple(sizes)}")
    rest, coordinates = indices.long(), []
    for size in reversed(sizes):
        coordinates.append(rest % size)
        rest = rest // size
    return tuple(reversed(coordinates))
