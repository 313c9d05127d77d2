"""Gaussian vectors with a few factors in common."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _diagonal, _standard_normal, lazy_property


class LowRankMultivariateNormal(Distribution):
    """Its covariance is cov_factor @ cov_factor.T + diag(cov_diag), and costs follow the rank of the factor."""

    arg_constraints: ClassVar[Any] = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support: Any = constraints.real_vector
    has_rsample = True
    _batched: ClassVar = {"loc": 1, "cov_factor": 2, "cov_diag": 1}

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = f"loc {loc.shape}, cov_factor {cov_factor.shape}, cov_diag {cov_diag.shape}"
        if loc.dim() == 0 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(f"Expected shapes that end in (n), (n, rank) and (n), but got {shapes}")
        try:
            batch = torch.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"Incompatible batch shapes: {shapes}") from error
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factor, self._diag = cov_factor, cov_diag
        # By Woodbury's identity the precision is diag(1 / cov_diag) - _correction.T @ _correction.
        scaled = cov_factor.mT / cov_diag.unsqueeze(-2)
        self._capacitance_tril = torch.linalg.cholesky(scaled @ cov_factor + torch.eye(cov_factor.size(-1)).to(scaled))
        self._correction = torch.linalg.solve_triangular(self._capacitance_tril, scaled, upper=False)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (self._factor.square().sum(-1) + self._diag).expand(self._extended_shape())

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return (self._factor @ self._factor.mT + self._diag.diag_embed()).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        precision = self._diag.reciprocal().diag_embed() - self._correction.mT @ self._correction
        return precision.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        # Dividing out the diagonal leaves no eigenvalue below one.
        root = self._diag.sqrt().unsqueeze(-1)
        factor = self._factor / root
        tril = root * torch.linalg.cholesky(factor @ factor.mT + torch.eye(self._event_shape[0]).to(factor))
        return tril.expand(*self._batch_shape, -1, -1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        common = _standard_normal((*shape[:-1], 1, self._factor.size(-1)), self.loc.dtype, self.loc.device)
        own = _standard_normal(shape, self.loc.dtype, self.loc.device)
        return self.loc + (common @ self._factor.mT).squeeze(-2) + own * self._diag.sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return -0.5 * (self._event_shape[0] * math.log(math.tau) + distance) - self._half_log_determinant()

    def entropy(self) -> Tensor:
        return (0.5 * self._event_shape[0] * math.log(math.tau * math.e) + self._half_log_determinant()).expand(
            self._batch_shape
        )

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        return (offsets.square() / self._diag).sum(-1) - (offsets.unsqueeze(-2) @ self._correction.mT).square().sum(
            (-2, -1)
        )

    def _half_log_determinant(self) -> Tensor:
        return _diagonal(self._capacitance_tril).log().sum(-1) + 0.5 * self._diag.log().sum(-1)
