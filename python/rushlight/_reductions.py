"""The reductions whose Python signature differs from their operator's."""

from __future__ import annotations

from collections import namedtuple

from rushlight import _C, linalg

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor
    from rushlight import dtype as DType

# No operator can return a list inside a tuple, so this result's class is not among the extension's.
HistogramddResult = namedtuple("histogramdd", ["hist", "bin_edges"], module="rushlight.return_types")  # type: ignore[name-match]


def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The p-norm of the elements along `dim`, taken as one vector. Only "nuc" treats them as a matrix."""
    if p == "nuc":
        dims = range(input.dim()) if dim is None else (dim,) if isinstance(dim, int) else dim
        return linalg.matrix_norm(input, p, tuple(dims), keepdim, dtype=dtype, out=out)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm(): the order must be a number, 'fro' or 'nuc', but got {p!r}")
    order = 2 if p is None or isinstance(p, str) else p
    return linalg.vector_norm(input, order, dim, keepdim, dtype=dtype, out=out)


def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> HistogramddResult:
    """Counts points, whose coordinates run along the last dimension, in a grid of bins.

    `bins` gives each coordinate's edges, or its number of equal bins between a pair of bounds from `range`.
    """
    operators = _C._VariableFunctions
    per_coordinate: Sequence[Any] = [bins] * input.size(-1) if isinstance(bins, int) else bins
    if all(isinstance(edges, _C.Tensor) for edges in per_coordinate):
        edges = tuple(map(operators.clone, per_coordinate))
    else:
        edges = tuple(operators._histogramdd_bin_edges(input, per_coordinate, range=range))
    counts = operators._histogramdd_from_bin_tensors(input, edges, weight=weight, density=density)
    return HistogramddResult(counts, edges)
