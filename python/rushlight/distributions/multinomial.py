"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.one_hot_categorical import _OverCategories


class Multinomial(_OverCategories):
    """How often each category comes up in `total_count` draws."""

    _batched: ClassVar = {"_categorical": 0}

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("inhomogeneous total_count is not supported")
        self.total_count = total_count
        self._choose(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = choices.new_zeros(self._extended_shape(sample_shape)).scatter_add_(
            -1, choices, torch.ones_like(choices)
        )
        return counts.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        logits = torch.where((self._checked(value) == 0) & self.logits.isneginf(), 0, self.logits)
        return torch.lgamma(value.sum(-1) + 1) + (value * logits - torch.lgamma(value + 1)).sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(False)
        log_orderings = (marginals.log_prob(counts).exp() * torch.lgamma(counts + 1)).sum((0, -1))
        return self.total_count * self._categorical.entropy() - math.lgamma(self.total_count + 1) + log_orderings
