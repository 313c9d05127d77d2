"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import ProbsOrLogits
from rushlight.distributions.exp_family import ExponentialFamily


class ContinuousBernoulli(ProbsOrLogits, ExponentialFamily):
    """A number from zero to one, whose density is proportional to exp(logits * value).

    The closed forms cancel where `probs` is near a half, so series take over between the `lims`.
    """

    arg_constraints: ClassVar[Any] = {"probs": constraints.unit_interval, "logits": constraints.real}
    support: Any = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0
    _batched: ClassVar = {"probs": 0, "logits": 0, "_param": 0}

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._choose(probs, logits)
        self._lims = lims
        super().__init__(self.param_shape, validate_args=validate_args)

    def _of_logits(self, logits: Tensor, far: Callable[[Tensor], Tensor], near: Callable[[Tensor], Tensor]) -> Tensor:
        is_near = (logits.sigmoid() > self._lims[0]) & (logits.sigmoid() <= self._lims[1])
        return torch.where(is_near, near(logits), far(logits.masked_fill(is_near, 1)))

    @property
    def mean(self) -> Tensor:
        return self._of_logits(
            self.logits, lambda t: 0.5 + 0.5 / torch.tanh(t / 2) - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720
        )

    @property
    def variance(self) -> Tensor:
        return self._of_logits(
            self.logits, lambda t: t**-2 - 0.25 / torch.sinh(t / 2) ** 2, lambda t: 1 / 12 - t**2 / 240
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return self.logits * self._checked(value) - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        x = self._checked(value).clamp(0, 1)
        return self._of_logits(
            self.logits,
            lambda t: torch.exp(t.relu() * (x - 1)) * torch.expm1(-t.abs() * x) / torch.expm1(-t.abs()),
            lambda t: x + t * x * (x - 1) / 2,
        )

    def icdf(self, value: Tensor) -> Tensor:
        def far(t: Tensor) -> Tensor:
            rises = t > 0  # A rising density is the mirror image of a falling one, whose exponentials cannot overflow.
            falling = torch.log1p(torch.where(rises, 1 - value, value) * torch.expm1(-t.abs())) / -t.abs()
            return torch.where(rises, 1 - falling, falling).clamp(0, 1)

        return self._of_logits(self.logits, far, lambda t: value - t * value * (value - 1) / 2)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return self._of_logits(
            natural_params[0],
            lambda t: t.relu() + torch.log(-torch.expm1(-t.abs()) / t.abs()),
            lambda t: t / 2 + t**2 / 24 - t**4 / 2880,
        )
