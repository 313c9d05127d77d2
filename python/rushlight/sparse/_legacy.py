"""Older names: the classes that make sparse tensors, and the products, which differ in their results' layout."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._legacy_types import define, tensortype
from rushlight.sparse import LEGACY_TYPES, mm
from rushlight.sparse._operators import scaled_sum


class _SparseType(tensortype):
    """Called with indices, values and perhaps a size, or with sizes alone for a tensor of zeros."""

    is_sparse = True
    layout = torch.sparse_coo

    def __call__(cls, *args: Any, device: Any = None, **named: Any) -> Tensor:
        if not args or not isinstance(args[0], Tensor):
            size = args[0] if args and isinstance(args[0], torch.Size) else args or (0,)
            args = torch.empty(len(size), 0, dtype=torch.int64), torch.empty(0), size
        return torch.sparse_coo_tensor(*args, dtype=cls.dtype, device=device, **named)


globals().update({name: define(name, "rushlight.sparse", _SparseType) for name in LEGACY_TYPES})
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
