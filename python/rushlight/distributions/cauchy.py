"""The Cauchy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions._parameters import LocationScale


class Cauchy(LocationScale):
    """The ratio of two normal numbers, with median `loc` and half-width `scale`."""

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardize(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardize(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * torch.tan(math.pi * (value - 0.5))

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
