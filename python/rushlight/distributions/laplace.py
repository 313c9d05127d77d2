"""The Laplace distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions._parameters import LocationScale


class Laplace(LocationScale):
    """An exponential distance of mean `scale`, to either side of `loc`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        signed = self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(torch.finfo(self.loc.dtype).eps - 1, 1)
        return self._from_signed(signed)

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardize(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardize(value)
        return 0.5 - 0.5 * z.sign() * (-z.abs()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._from_signed(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def _from_signed(self, uniform: Tensor) -> Tensor:
        return self.loc - self.scale * uniform.sign() * (-uniform.abs()).log1p()
