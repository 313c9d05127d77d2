"""The distribution of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.beta import Beta
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _diagonal, _standard_normal, broadcast_all


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix, whose density is its determinant to the power concentration - 1."""

    arg_constraints: ClassVar[Any] = {"concentration": constraints.positive}
    support: Any = constraints.corr_cholesky
    _batched: ClassVar = {"concentration": 0}

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"Expected dim to be an integer greater than or equal to 2. Found dim={dim}.")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Each row is a uniform direction below the diagonal, whose squared length has a beta distribution.
        half_earlier = (torch.arange(self.dim).to(self.concentration) - 1).clamp(min=0) / 2
        rest = self.concentration.detach().unsqueeze(-1) + (self.dim - 2) / 2 - half_earlier
        lengths = Beta(half_earlier + 0.5, rest, False).sample(sample_shape).sqrt().unsqueeze(-1)
        directions = _standard_normal(self._extended_shape(sample_shape), rest.dtype, rest.device).tril(-1)
        below = (lengths * directions / torch.linalg.vector_norm(directions, dim=-1, keepdim=True)).tril(-1)
        return below + (1 - below.square().sum(-1)).clamp(min=torch.finfo(rest.dtype).tiny).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        rows = torch.arange(1, self.dim).to(self.concentration)
        rest = self.concentration.unsqueeze(-1) + (self.dim - 1 - rows) / 2
        log_areas = rows / 2 * math.log(math.pi) + rest.lgamma() - (rest + rows / 2).lgamma()
        return (2 * (rest - 1) * _diagonal(self._checked(value))[..., 1:].log() - log_areas).sum(-1)
