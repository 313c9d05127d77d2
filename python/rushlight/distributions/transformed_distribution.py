"""Functions of a random variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transforms import ComposeTransform, Transform, _with_event_dim
from rushlight.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """Samples of `base_distribution`, passed through each of the `transforms` in turn."""

    arg_constraints: ClassVar[Any] = {}
    _batched: ClassVar = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = transforms if isinstance(transforms, list) else [transforms]
        if not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of Transforms, but was {transforms}")
        whole = ComposeTransform(self.transforms)
        base_shape, base_dims = base_distribution._extended_shape(), len(base_distribution.event_shape)
        extra_dims = whole.domain.event_dim - base_dims
        if len(base_shape) < whole.domain.event_dim:
            raise ValueError(
                f"base_distribution needs a shape of size at least {whole.domain.event_dim}, but got {base_shape}."
            )
        shape = whole.forward_shape(base_shape)
        needed = whole.inverse_shape(shape)
        if tuple(needed) != tuple(base_shape):
            base_distribution = base_distribution.expand(needed[: len(needed) - base_dims])
        self.base_dist: Any = Independent(base_distribution, extra_dims) if extra_dims > 0 else base_distribution
        cut = len(shape) - whole.codomain.event_dim + min(extra_dims, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        new = super().expand(batch_shape, _instance)
        needed = ComposeTransform(self.transforms).inverse_shape(new._extended_shape())
        new.base_dist = self.base_dist.expand(needed[: len(needed) - len(self.base_dist.event_shape)])
        return new

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        support = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return _with_event_dim(support, len(self._event_shape))

    @property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with torch.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim = self._checked(value), len(self._event_shape)
        log_volume: Any = 0
        for part in reversed(self.transforms):
            x = part.inv(y)
            log_volume = log_volume + _sum_rightmost(
                part.log_abs_det_jacobian(x, y), event_dim - part.codomain.event_dim
            )
            y, event_dim = x, event_dim + part.domain.event_dim - part.codomain.event_dim
        return _sum_rightmost(self.base_dist.log_prob(y), event_dim - len(self.base_dist.event_shape)) - log_volume

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._oriented(value)))

    def _oriented(self, probability: Tensor) -> Tensor:
        """The complement wherever the transforms reverse the order of values."""
        sign = ComposeTransform(self.transforms).sign
        return probability if isinstance(sign, int) and sign == 1 else sign * (probability - 0.5) + 0.5
