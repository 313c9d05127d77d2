"""The half-Cauchy distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight import Tensor
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.half_normal import _Folded
from rushlight.distributions.transforms import AbsTransform


class HalfCauchy(_Folded):
    """The magnitude of Cauchy(0, scale)."""

    _batched: ClassVar = {}

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self._batch_shape, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean
