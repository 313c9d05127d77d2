"""Distributions whose log-density is linear in their natural parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """The entropy, and the divergence within a family, follow from the gradient of its log-normalizer."""

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def _mean_carrier_measure(self) -> Any:
        raise NotImplementedError

    def _extrapolate_log_normalizer(self, target: Sequence[Tensor | float]) -> Tensor:
        """The value at `target` of the log-normalizer's tangent at these parameters."""
        with torch.enable_grad():
            natural = [x.clone() if x.requires_grad else x.detach().requires_grad_() for x in self._natural_params]
            result = self._log_normalizer(*natural)
            means = torch.autograd.grad(result.sum(), natural, create_graph=True)
        for x, mean, y in zip(natural, means, target, strict=True):
            result = result + _sum_rightmost((y - x) * mean, x.dim() - len(self._batch_shape))
        return result

    def entropy(self) -> Tensor:
        return self._extrapolate_log_normalizer([0] * len(self._natural_params)) - self._mean_carrier_measure
