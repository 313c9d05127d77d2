"""The multivariate normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import CovarianceForms, squared_distance
from rushlight.distributions.utils import _standard_normal


class MultivariateNormal(CovarianceForms):
    """A Gaussian vector. `scale_tril`, the lower Cholesky factor of the covariance, is the cheapest form to give."""

    arg_constraints: ClassVar[Any] = {"loc": constraints.real_vector, **CovarianceForms._MATRIX_CONSTRAINTS}
    support: Any = constraints.real_vector
    has_rsample = True
    _batched: ClassVar = {"loc": 1, "covariance_matrix": 2, "precision_matrix": 2, "scale_tril": 2}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if loc.dim() == 0:
            raise ValueError("loc must be at least one-dimensional.")
        self.loc = loc
        self._choose(
            loc.shape[:-1],
            1,
            validate_args,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )

    def _broadcast_others(self, batch_shape: Sequence[int]) -> None:
        self.loc = self.loc.expand(*batch_shape, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.loc.dtype, self.loc.device)
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return -0.5 * (self._event_shape[0] * math.log(math.tau) + distance) - self._half_log_determinant()

    def entropy(self) -> Tensor:
        return (0.5 * self._event_shape[0] * math.log(math.tau * math.e) + self._half_log_determinant()).expand(
            self._batch_shape
        )

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        return squared_distance(self._unbroadcasted_scale_tril, offsets)
