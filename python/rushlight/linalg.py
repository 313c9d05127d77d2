"""Linear algebra."""

from __future__ import annotations

import rushlight as torch
from rushlight._C import _linalg

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from rushlight import Tensor

# The operator table decides which functions belong here.
globals().update(
    {name.removeprefix("linalg_"): function for name, function in vars(_linalg).items() if name.startswith("linalg_")}
)
vector_norm = _linalg.linalg_vector_norm

_INFINITY = float("inf")


def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A norm of each matrix whose rows and columns are indexed by `dim`.

    The order 1 gives the largest sum of a column's magnitudes, and infinity that of a row's; their negatives give the
    smallest. "fro" is the Euclidean norm of all the elements.
    """
    rank = input.dim()
    if rank < 2:
        raise RuntimeError(f"linalg.matrix_norm: The input tensor A must have at least 2 dimensions, but has {rank}")
    if len(dim) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must be a 2-tuple. Got {dim}")
    for d in dim:
        input.size(d)  # Raises if it is out of range.
    rows, columns = (d % rank for d in dim)
    if rows == columns:
        raise RuntimeError(f"linalg.matrix_norm: dims must be different. Got {dim}")
    if ord == "fro":
        return vector_norm(input, 2, dim, keepdim, dtype=dtype, out=out)
    if ord in ("nuc", 2, -2):
        raise NotImplementedError(f"linalg.matrix_norm: order {ord} needs singular values, which are not implemented")
    if isinstance(ord, str) or abs(ord) not in (1, _INFINITY):
        raise RuntimeError(f"linalg.matrix_norm: Order {ord} not supported.")
    sums = vector_norm(input, 1, rows if abs(ord) == 1 else columns, True, dtype=dtype)
    if ord > 0 and 0 in (sums.size(rows), sums.size(columns)):
        return torch.sum(sums, dim, keepdim, out=out)  # An empty matrix has the norm 0.
    return (torch.amax if ord > 0 else torch.amin)(sums, dim, keepdim, out=out)


def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no order, the Euclidean norm of any number."""
    dims = tuple(range(input.dim())) if dim is None else (dim,) if isinstance(dim, int) else tuple(dim)
    if len(dims) not in (1, 2):
        if dim is not None:
            raise RuntimeError(f"linalg.norm: If dim is specified, it must be of length 1 or 2. Got {list(dims)}")
        if ord is not None:
            raise RuntimeError(
                f"linalg.norm: If dim is not specified but ord is, the input must be 1D or 2D. Got {len(dims)}D."
            )
    if ord is not None and (isinstance(ord, str) or len(dims) == 2):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dims, keepdim, dtype=dtype, out=out)
