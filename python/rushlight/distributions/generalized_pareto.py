"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all


class GeneralizedPareto(Distribution):
    """The excess over a high threshold `loc`. Its tail is heavy if `concentration` is positive."""

    arg_constraints: ClassVar[Any] = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _batched: ClassVar = {"loc": 0, "scale": 0, "concentration": 0}

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(
            self.loc, torch.where(self.concentration < 0, self.loc - self.scale / self.concentration, math.inf)
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale / (1 - self.concentration.masked_fill(self.concentration >= 1, math.nan))

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        shape = self.concentration.masked_fill(self.concentration >= 0.5, math.nan)
        return (self.scale / (1 - shape)).square() / (1 - 2 * shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        return -self._bend(torch.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_cdf(self, value: Tensor) -> Tensor:
        return self.cdf(value).log()

    def log_prob(self, value: Tensor) -> Tensor:
        return (1 + self.concentration) * self.log_survival_function(value) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bend(torch.expm1, -torch.log1p(-value))

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1

    def _bend(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """function(concentration * x) / concentration, whose limit at zero is x."""
        is_zero = self.concentration == 0
        return torch.where(is_zero, x, function(self.concentration * x) / self.concentration.masked_fill(is_zero, 1))
