"""The older names of the sparse products, which differ in the layout of their results."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.sparse import mm
from rushlight.sparse._operators import scaled_sum

spmm = dsmm = mm


def smm(input: Tensor, mat: Tensor) -> Tensor:
    """The product of a sparse and a dense matrix, as a sparse one."""
    return hspmm(input, mat).to_sparse(2)


def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of a sparse and a dense matrix, with one entry for each row that is not zero."""
    return mm(mat1, mat2).to_sparse(1)


hsmm = hspmm


def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * smm(mat1, mat2)`, for a sparse `input`."""
    return scaled_sum(input, smm(mat1, mat2), beta, alpha)
