"""Sparse tensors. The functions here give a sparse argument a sparse gradient, with entries only where it has them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._lazy import lazy_exports
from rushlight.sparse import _entries, _operators
from rushlight.sparse._entries import Entries
from rushlight.sparse._tensor import SparseTensor, is_recorded, tracked_entries, tracked_pack

__all__ = ["addmm", "log_softmax", "mm", "softmax", "sum"]

LEGACY_TYPES = [f"{name}Tensor" for name in "BFloat16 Byte Char Double Float Half Int Long Short".split()]
lazy_exports(globals(), {"_legacy": LEGACY_TYPES})


def _entries_of(tensor: Tensor, function: str) -> Entries:
    if not isinstance(tensor, SparseTensor):
        raise NotImplementedError(f"torch.sparse.{function}() takes a sparse tensor, but got a dense one")
    return tracked_entries(tensor)


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The matrix product, which is sparse if both factors are."""
    if not any(isinstance(matrix, SparseTensor) and is_recorded(matrix) for matrix in (mat1, mat2)):
        return mat1.mm(mat2)
    _operators.check_product(mat1, mat2)
    if not isinstance(mat1, SparseTensor):
        return mm(mat2.t(), mat1.t()).t()
    if isinstance(mat2, SparseTensor):
        return tracked_pack(_entries.times_sparse(tracked_entries(mat1), tracked_entries(mat2)), mat1.layout)
    return _entries.times_dense(tracked_entries(mat1), mat2).to(mat2.dtype)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    return _operators.scaled_sum(mat, mm(mat1, mat2), beta, alpha)


def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """The sum over `dim`, or over everything. It is dense once no sparse dimension is left."""
    entries = _entries_of(input, "sum")
    if dim is None:
        return entries.values.sum(dtype=dtype)
    result = _operators.summed(entries, dim, False, dtype)
    return result if isinstance(result, Tensor) else tracked_pack(result, torch.sparse_coo)


def _normalized(input: Tensor, dim: int, dtype: torch.dtype | None, function: str) -> Tensor:
    entries = _entries.coalesce(_entries_of(input.to(dtype), function))
    dim, values = _operators.wrap_dim(dim, input.dim()), entries.values
    if dim >= entries.sparse_dim:
        values = getattr(torch, function)(values, dim - entries.sparse_dim + 1)
        return tracked_pack(entries.with_values(values), input.layout)
    without_dim = entries.indices.index_fill(0, entries.indices.new_full((1,), dim), 0)
    lines, line_of = entries._replace(indices=without_dim).keys().unique(return_inverse=True)
    zeros = values.new_zeros((len(lines), *values.shape[1:]))
    shifted = values - zeros.index_reduce(0, line_of, values.detach(), "amax", include_self=False)[line_of]
    totals = zeros.index_add(0, line_of, shifted.exp())[line_of]
    values = shifted.exp() / totals if function == "softmax" else shifted - totals.log()
    return tracked_pack(entries.with_values(values), input.layout)


def softmax(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """The softmax of the entries along `dim`. The places without one count as minus infinity."""
    return _normalized(input, dim, dtype, "softmax")


def log_softmax(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """The logarithm of each entry of `softmax`."""
    return _normalized(input, dim, dtype, "log_softmax")
