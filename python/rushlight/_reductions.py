"""The reductions whose Python signature differs from their operator's."""

from __future__ import annotations

from rushlight import linalg

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from rushlight import Tensor
    from rushlight import dtype as DType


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
