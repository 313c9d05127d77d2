"""Helpers that distributions share, and that their subclasses may use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import rushlight as torch
from rushlight import Tensor

euler_constant = 0.5772156649015329


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Broadcasts tensors and numbers together. Numbers take the dtype and device of the first tensor."""
    if not all(isinstance(value, (Tensor, Real)) for value in values):
        raise ValueError("Input arguments must all be instances of Number or torch.Tensor.")
    like = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (torch.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    tensors = [x if isinstance(x, Tensor) else torch.tensor(x, dtype=dtype, device=device) for x in values]
    return tuple(torch.broadcast_tensors(*tensors))


def _standard_normal(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def _finite_logits(logits: Tensor) -> Tensor:
    """Logits whose product with a probability of zero is zero."""
    return logits.clamp(min=torch.finfo(logits.dtype).min)


def _enumerate(values: Tensor, batch_shape: Sequence[int], expand: bool) -> Tensor:
    """Puts the batch's dimensions between the list of `values` and the dimensions of each."""
    values = values.view(len(values), *[1] * len(batch_shape), *values.shape[1:])
    return values.expand(-1, *batch_shape, *values.shape[1 + len(batch_shape) :]) if expand else values


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Binary logits are log-odds. Others are log-probabilities along the last dimension, up to a constant."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property:
    """An attribute that is computed on first use, with gradients on, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with torch.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def _lower_triangle(size: int, diag: int, device: torch.device) -> tuple[Tensor, ...]:
    if not -size <= diag < size:
        raise ValueError(f"diag ({diag}) provided is outside [{-size}, {size - 1}].")
    return torch.tril_indices(size, size, diag, device=device).unbind()


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below a diagonal, row by row."""
    rows, columns = _lower_triangle(mat.size(-1), diag, mat.device)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above."""
    count = vec.size(-1)
    skipped = diag * (diag + 1) // 2 if diag > 0 else 0  # The corners that a raised diagonal cuts off.
    side = (math.isqrt(8 * (count + 2 * skipped - max(diag, 0)) + 1) - 1) // 2
    rows, columns = _lower_triangle(side - diag, diag, vec.device)
    if len(rows) != count:
        raise ValueError(
            f"The size of last dimension is {count}, which does not fill the lower part of a square matrix."
        )
    matrix = vec.new_zeros(*vec.shape[:-1], side - diag, side - diag)
    matrix[..., rows, columns] = vec
    return matrix
