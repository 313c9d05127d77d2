"""Mixtures of distributions of one kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution


class MixtureSameFamily(Distribution):
    """A draw from one of the components along the last batch dimension, which `mixture_distribution` chooses."""

    arg_constraints: ClassVar[Any] = {}
    _batched: ClassVar = {"_mixture_distribution": 0, "_component_distribution": 1}

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("A mixture takes a Categorical and a Distribution of components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(reversed(weights), reversed(components), strict=False)
        if weights[-1:] != components[-1:] or any(1 != a != b != 1 for a, b in pairs):
            raise ValueError(
                f"Mixture weights of shape {weights} do not fit components with the batch_shape {components}"
            )
        self._mixture_distribution = mixture_distribution
        self._component_distribution = component_distribution
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> Any:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._average(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self._component_distribution
        return self._average(components.variance + (components.mean - self.mean.unsqueeze(self._dim)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Each member of the batch chooses for itself, even if the weights are shared.
        choices = self._mixture_distribution.expand(self._batch_shape).sample(sample_shape)
        candidates = self._component_distribution.sample(sample_shape)
        choices = choices.reshape((*choices.shape, *[1] * -self._dim)).expand(*choices.shape, 1, *self._event_shape)
        return candidates.gather(self._dim, choices).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        log_probs = self._component_distribution.log_prob(self._checked(value).unsqueeze(self._dim))
        return (log_probs + self._mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._component_distribution.cdf(value.unsqueeze(self._dim)) * self._mixture_distribution.probs).sum(-1)

    @property
    def _dim(self) -> int:
        return -1 - len(self._event_shape)

    def _average(self, values: Tensor) -> Tensor:
        weights = self._mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self._event_shape)) * values).sum(self._dim)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self._mixture_distribution},\n  {self._component_distribution})"
