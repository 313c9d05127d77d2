"""Reductions over the elements that a mask keeps. The others have no effect, even if they are NaN."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor

__all__ = ["amax", "amin", "log_softmax", "mean", "softmax", "std", "sum", "var"]

Dims = int | Sequence[int] | None
Dtype = torch.dtype | None


def _filled(input: Tensor, mask: Tensor | None, value: Any, dtype: Dtype = None) -> Tensor:
    return (input if mask is None else input.masked_fill(mask == 0, value)).to(dtype)


def _limits(input: Tensor) -> tuple[float, float]:
    if input.is_floating_point():
        return -math.inf, math.inf
    return torch.iinfo(input.dtype).min, torch.iinfo(input.dtype).max


def _count(input: Tensor, dim: Dims, keepdim: bool, mask: Tensor | None) -> Tensor:
    return sum(torch.ones_like(input, dtype=torch.bool), dim, keepdim=keepdim, mask=mask)


def sum(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: Dtype = None, mask: Tensor | None = None
) -> Tensor:
    return _filled(input, mask, 0).sum(dim, keepdim, dtype=dtype)


def mean(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: Dtype = None, mask: Tensor | None = None
) -> Tensor:
    total = sum(input, dim, keepdim=keepdim, dtype=torch.promote_types(dtype or input.dtype, torch.float32), mask=mask)
    return (total / _count(input, dim, keepdim, mask)).to(dtype or torch.result_type(input, 1.0))


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: Dtype = None,
    mask: Tensor | None = None,
) -> Tensor:
    if correction is None:
        correction = 0 if unbiased is False else 1
    dtype = dtype or torch.result_type(input, 1.0)
    wide = input.to(torch.promote_types(dtype, torch.float32))
    deviations = _filled(wide - mean(wide, dim, keepdim=True, mask=mask), mask, 0)
    freedom = (_count(input, dim, keepdim, mask) - correction).clamp(min=0)
    return (deviations.abs().square().sum(dim, keepdim) / freedom).to(dtype)


def std(input: Tensor, dim: Dims = None, unbiased: bool | None = None, **options: Any) -> Tensor:
    """Takes the options of `var`."""
    return var(input, dim, unbiased, **options).sqrt()


def amax(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: Dtype = None, mask: Tensor | None = None
) -> Tensor:
    return _filled(input, mask, _limits(input)[0], dtype).amax(() if dim is None else dim, keepdim)


def amin(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: Dtype = None, mask: Tensor | None = None
) -> Tensor:
    return _filled(input, mask, _limits(input)[1], dtype).amin(() if dim is None else dim, keepdim)


def softmax(input: Tensor, dim: int, *, dtype: Dtype = None, mask: Tensor | None = None) -> Tensor:
    return _filled(input, mask, -math.inf, dtype).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: Dtype = None, mask: Tensor | None = None) -> Tensor:
    return _filled(input, mask, -math.inf, dtype).log_softmax(dim)
