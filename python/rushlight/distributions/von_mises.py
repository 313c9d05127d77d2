"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all


class VonMises(Distribution):
    """An angle near `loc`. Samples lie between -pi and pi."""

    arg_constraints: ClassVar[Any] = {"loc": constraints.real, "concentration": constraints.positive}
    support: Any = constraints.real
    _batched: ClassVar = {"loc": 0, "concentration": 0}

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - torch.special.i1e(self.concentration) / torch.special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Best and Fisher (1979), in float64 since float32 can reject for ever at a small concentration.
        kappa = self.concentration.detach().double()
        tau = 1 + (1 + 4 * kappa.square()).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        r = torch.where(kappa < 1e-5, 1 / kappa + kappa, (1 + rho.square()) / (2 * rho))
        angles = kappa.new_full(self._extended_shape(sample_shape), math.nan)
        done = ~(kappa > 0).expand(angles.shape) | kappa.isinf()
        while not done.all():
            turn, level, side = kappa.new_empty(3, *angles.shape).uniform_()
            z = torch.cos(math.pi * turn)
            cosine = (1 + r * z) / (r + z)
            c = kappa * (r - cosine)
            accepted = (c * (2 - c) > level) | ((c / level).log() + 1 >= c)
            angles = torch.where(accepted, (side - 0.5).sign() * cosine.acos(), angles)
            done |= accepted
        angles = angles.masked_fill(kappa.isinf(), 0)
        return ((angles + math.pi + self.loc.detach()) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        area = math.tau * torch.special.i0e(self.concentration)
        return self.concentration * (torch.cos(self._checked(value) - self.loc) - 1) - area.log()
