"""The Wishart distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import CovarianceForms
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import _diagonal, _standard_normal


class Wishart(CovarianceForms, ExponentialFamily):
    """The sum of the outer products of `df` Gaussian vectors with the given covariance."""

    support: Any = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0
    _batched: ClassVar = {"df": 0, "covariance_matrix": 2, "precision_matrix": 2, "scale_tril": 2}

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        like = next((x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None), None)
        self.df = df if isinstance(df, Tensor) else torch.tensor(float(df)) if like is None else like.new_tensor(df)
        self._choose(
            self.df.shape,
            2,
            validate_args,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        if (self.df <= self._event_shape[0] - 1).any():
            raise ValueError(f"Value of df={df} expected to be greater than ndim - 1 = {self._event_shape[0] - 1}.")

    def _broadcast_others(self, batch_shape: Sequence[int]) -> None:
        self.df = self.df.expand(batch_shape)

    @property
    def arg_constraints(self) -> Any:
        return {**self._MATRIX_CONSTRAINTS, "df": constraints.greater_than(self._event_shape[0] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._event_shape[0] - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        variances = _diagonal(self.covariance_matrix)
        return self.df[..., None, None] * (
            self.covariance_matrix.square() + variances[..., None] * variances[..., None, :]
        )

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """Samples that round to singular matrices are drawn again, up to `max_try_correction` times."""
        sample = self._bartlett_sample(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            is_singular = ~self.support.check(sample)
            if not is_singular.any():
                break
            sample = torch.where(is_singular[..., None, None], self._bartlett_sample(sample_shape), sample)
        return sample

    def _bartlett_sample(self, sample_shape: Sequence[int]) -> Tensor:
        size = self._event_shape[0]
        lengths = Chi2(self._falling_df(), False).rsample(sample_shape).sqrt().clamp(min=torch.finfo(self.df.dtype).eps)
        noise = lengths.diag_embed()
        rows, columns = torch.tril_indices(size, size, -1, device=noise.device)
        noise[..., rows, columns] = _standard_normal((*lengths.shape[:-1], len(rows)), noise.dtype, noise.device)
        root = self._unbroadcasted_scale_tril @ noise
        return root @ root.mT

    def log_prob(self, value: Tensor) -> Tensor:
        trace = _diagonal(torch.cholesky_solve(self._checked(value), self._unbroadcasted_scale_tril)).sum(-1)
        return ((self.df - self._event_shape[0] - 1) * torch.linalg.slogdet(value)[1] - trace) / 2 - self._log_area()

    def entropy(self) -> Tensor:
        size = self._event_shape[0]
        log_determinant = (
            (self._falling_df() / 2).digamma().sum(-1) + size * math.log(2) + 2 * self._half_log_determinant()
        )
        return self._log_area() + (size * self.df - (self.df - size - 1) * log_determinant) / 2

    def _falling_df(self) -> Tensor:
        return self.df.unsqueeze(-1) - torch.arange(self._event_shape[0], device=self.df.device)

    def _log_area(self) -> Tensor:
        size = self._event_shape[0]
        return self.df * (size * math.log(2) / 2 + self._half_log_determinant()) + torch.mvlgamma(self.df / 2, size)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (-self.precision_matrix / 2, (self.df - self._event_shape[0] - 1) / 2)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        size = self._event_shape[0]
        half_df = natural_params[1] + (size + 1) / 2
        return torch.mvlgamma(half_df, size) - half_df * torch.linalg.slogdet(-natural_params[0])[1]
