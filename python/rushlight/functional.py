"""Functions whose Python signatures differ from those of the operators behind them."""

from __future__ import annotations

from rushlight._C import Size
from rushlight._C import _VariableFunctions as _operators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "meshgrid",
    "split",
]


class _NegativeSizeError(ValueError, RuntimeError):
    """PyTorch has raised each of these types over the years, and programs catch either."""


def _only_or_all(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Views each tensor with one dimension or more. One tensor gives a tensor, and several give a tuple."""
    return _operators.atleast_1d(_only_or_all(tensors))


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Like `atleast_1d`, for two dimensions: a vector becomes a row."""
    return _operators.atleast_2d(_only_or_all(tensors))


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Like `atleast_1d`, for three dimensions: shape (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    return _operators.atleast_3d(_only_or_all(tensors))


def block_diag(*tensors: Tensor) -> Tensor:
    """Lays the matrices corner to corner along the diagonal of a matrix of zeros. A vector is a row."""
    return _operators.block_diag(tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes would broadcast to."""
    result: list[int] = []
    for shape in shapes:
        sizes = (shape,) if isinstance(shape, int) else shape
        if not isinstance(sizes, (tuple, list)):
            raise RuntimeError(
                f"Input shapes should be of type ints, a tuple of ints, or a list of ints, got {shape!r}"
            )
        result[:0] = [1] * (len(sizes) - len(result))
        for dim, size in enumerate(sizes, -len(sizes)):
            if size < 0:
                raise _NegativeSizeError(
                    "Attempting to broadcast a dimension with negative length! "
                    f"Trying to create tensor with negative dimension {size}: {list(sizes)}"
                )
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                raise RuntimeError(
                    f"Attempting to broadcast a dimension of length {size} at {dim}! "
                    f"Shape mismatch: objects cannot be broadcast to a single shape: {shapes}"
                )
    return Size(result)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Expands the tensors to their common shape, without copying."""
    return _operators.broadcast_tensors(tensors)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """One row for each way to pick an element from every vector, in the order of `itertools.product`."""
    return _operators.cartesian_prod(tensors)


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """Expands each vector along the other vectors' dimensions.

    With `indexing="ij"`, the default, vector k runs along dimension k. With "xy" the first two change places.
    """
    vectors: Any = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors
    return _operators.meshgrid(vectors, indexing="ij" if indexing is None else indexing)


def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts `dim` into views: of one size, which the last may fall short of, or of each size in a list."""
    return tensor.split(split_size_or_sections, dim)
