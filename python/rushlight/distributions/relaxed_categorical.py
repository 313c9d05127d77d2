"""A differentiable stand-in for the one-hot categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.one_hot_categorical import _OverCategories
from rushlight.distributions.relaxed_bernoulli import _Relaxed
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs


class ExpRelaxedCategorical(_OverCategories):
    """The logarithm of a RelaxedOneHotCategorical."""

    support: Any = constraints.real_vector
    has_rsample = True
    _batched: ClassVar = {"_categorical": 0}

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._choose(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = clamp_probs(self.logits.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((self.logits - torch.log(-uniform.log())) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count = self._event_shape[0]
        scores = (self.logits - self._checked(value) * self.temperature).log_softmax(-1)
        return scores.sum(-1) + math.lgamma(count) + (count - 1) * self.temperature.log()


class RelaxedOneHotCategorical(_Relaxed):
    """Shares that add up to one, which near a one-hot sample as the `temperature` falls."""

    arg_constraints: ClassVar[Any] = {"probs": constraints.simplex, "logits": constraints.real_vector}
    support: Any = constraints.simplex
    _batched: ClassVar = {}

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
