"""Bases for the distributions that take their parameters in the same way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _diagonal, broadcast_all, lazy_property, logits_to_probs, probs_to_logits


class ProbsOrLogits(Distribution):
    """Takes either probabilities or logits, and computes the other when it is needed."""

    _is_binary = True

    def _choose(self, probs: Any, logits: Any, *others: Any) -> list[Tensor]:
        """Keeps whichever was given. Returns the `others`, which are broadcast with it."""
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        self._param, *rest = broadcast_all(logits if probs is None else probs, *others)
        if not self._is_binary:
            if self._param.dim() == 0:
                raise ValueError("`probs` or `logits` must be at least one-dimensional.")
            self._param = logits - logits.logsumexp(-1, True) if probs is None else probs / probs.sum(-1, True)
        setattr(self, "logits" if probs is None else "probs", self._param)
        return rest

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @property
    def param_shape(self) -> torch.Size:
        return self._param.shape


class LocationScale(Distribution):
    """A standard distribution on the real line, stretched by `scale` and moved to `loc`."""

    arg_constraints: ClassVar[Any] = {"loc": constraints.real, "scale": constraints.positive}
    support: Any = constraints.real
    has_rsample = True
    _batched: ClassVar = {"loc": 0, "scale": 0}

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardize(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale


class CovarianceForms(Distribution):
    """Takes a covariance matrix, its inverse or its Cholesky factor, and computes the others when they are needed."""

    _MATRIX_CONSTRAINTS: ClassVar = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    _unbroadcasted_scale_tril: Tensor

    def _choose(
        self, other_batch: Sequence[int], event_dims: int, validate_args: bool | None, **forms: Tensor | None
    ) -> None:
        """Keeps the one of the `forms` that was given, and finishes the construction."""
        given = {name: matrix for name, matrix in forms.items() if matrix is not None}
        if len(given) != 1:
            raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
        [(name, matrix)] = given.items()
        if matrix.dim() < 2:
            raise ValueError(f"{name} must be at least two-dimensional, with optional leading batch dimensions")
        batch_shape = torch.broadcast_shapes(matrix.shape[:-2], other_batch)
        setattr(self, name, matrix.expand(*batch_shape, -1, -1))
        self._broadcast_others(batch_shape)
        Distribution.__init__(self, batch_shape, matrix.shape[-event_dims:], validate_args)
        if name == "precision_matrix":
            # Reversing the order of the coordinates turns a lower factor of the precision into an upper one.
            upper = torch.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1)
            identity = torch.eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)
            matrix = torch.linalg.solve_triangular(upper.mT, identity, upper=False)
        self._unbroadcasted_scale_tril = torch.linalg.cholesky(matrix) if name == "covariance_matrix" else matrix

    def _broadcast_others(self, batch_shape: Sequence[int]) -> None:
        raise NotImplementedError

    def _half_log_determinant(self) -> Tensor:
        return _diagonal(self._unbroadcasted_scale_tril).log().sum(-1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._unbroadcasted_scale_tril.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return (self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return torch.cholesky_inverse(self._unbroadcasted_scale_tril).expand(*self._batch_shape, -1, -1)


def squared_distance(tril: Tensor, vectors: Tensor) -> Tensor:
    """|tril^-1 vector|^2. The vectors that share a matrix are solved together, so that it is never copied."""
    batch = torch.broadcast_shapes(tril.shape[:-2], vectors.shape[:-1])
    own = (1,) * (len(batch) + 2 - tril.dim()) + tuple(tril.shape[:-2])
    shared = [d for d, size in enumerate(own) if size == 1]
    ends = list(range(-len(shared), 0))
    columns = vectors.expand(*batch, -1).movedim(shared, ends)
    kept = columns.shape[: columns.dim() - len(shared)]
    sides = columns.reshape(*kept, math.prod(batch[d] for d in shared))
    solved = torch.linalg.solve_triangular(tril.reshape(*kept, kept[-1]), sides, upper=False)
    return solved.square().sum(-2).reshape((*kept[:-1], *(batch[d] for d in shared))).movedim(ends, shared)
