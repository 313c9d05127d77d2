"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import LocationScale
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.utils import _standard_normal, broadcast_all


class StudentT(LocationScale):
    """A normal number divided by a deviation that was estimated with `df` degrees of freedom."""

    arg_constraints: ClassVar[Any] = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    _batched: ClassVar = {"df": 0, "loc": 0, "scale": 0}

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        df = self.df.masked_fill(self.df <= 2, 3)
        finite = self.scale.square() * df / (df - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.df.dtype, self.df.device)
        return self.loc + self.scale * noise * torch.rsqrt(Chi2(self.df, False).rsample(sample_shape) / self.df)

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * (self.df + 1) * torch.log1p(self._standardize(value).square() / self.df) - self._log_area()

    def entropy(self) -> Tensor:
        half = 0.5 * self.df
        return self._log_area() + (half + 0.5) * ((half + 0.5).digamma() - half.digamma())

    def _log_area(self) -> Tensor:
        half = 0.5 * self.df
        return self.scale.log() + 0.5 * (math.pi * self.df).log() + half.lgamma() - (half + 0.5).lgamma()
