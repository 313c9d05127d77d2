"""Matrix products for a mixture of experts."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import rushlight as torch
from rushlight import Tensor


def grouped_mm(
    mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    """One product for each group. A 3-D operand has a matrix for each; a 2-D one is cut where `offs` ends each group.

    The cut runs across the rows of `mat_a`, the columns of `mat_b` or, if both are 2-D, the dimension that they share.
    Rows and columns after the last group are zero.
    """
    if mat_a.dim() not in (2, 3) or mat_b.dim() not in (2, 3):
        raise RuntimeError(f"grouped_mm: the operands have to be 2 or 3d, but got {mat_a.shape} and {mat_b.shape}")
    if (offs is None) != (mat_a.dim() == mat_b.dim() == 3):
        raise RuntimeError("grouped_mm: Have to provide offsets if there is a 2d matrix, and none if both are 3d")
    if bias is not None or out_dtype not in (None, mat_a.dtype):
        raise RuntimeError("grouped_mm: a bias, or an out_dtype other than the operands', is not supported")
    if offs is None:
        return torch.bmm(mat_a, mat_b)
    if mat_a.dim() == 3:
        return grouped_mm(mat_b.t(), mat_a.mT, offs=offs).t().contiguous()

    dim = 0 if mat_b.dim() == 3 else 1
    ends = [0] * len(offs) if offs.is_meta else offs.tolist()
    sizes = [end - start for start, end in pairwise([0, *ends, mat_a.size(dim)])]
    if min(sizes) < 0 or (dim == 0 and len(ends) != len(mat_b)):
        raise RuntimeError(f"grouped_mm: the offsets {ends} do not fit operands of {mat_a.shape} and {mat_b.shape}")
    *groups, rest = mat_a.split(sizes, dim)
    if dim == 1:
        return torch.stack(list(map(torch.mm, groups, mat_b.split(sizes))))
    return torch.cat([*map(torch.mm, groups, mat_b.unbind()), rest.new_zeros(len(rest), mat_b.size(2))])
