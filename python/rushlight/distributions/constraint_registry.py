"""Transforms from unconstrained numbers to the values that satisfy a constraint."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)


class ConstraintRegistry:
    """Called with a constraint, it makes a transform whose results satisfy it."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Takes a constraint or its class. Without `factory`, returns a decorator."""
        if factory is None:
            return lambda function: self.register(constraint, function)
        kind = type(constraint) if isinstance(constraint, constraints.Constraint) else constraint
        if not isinstance(kind, type) or not issubclass(kind, constraints.Constraint):
            raise TypeError(f"Expected constraint to be either a Constraint subclass or instance, but got {constraint}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _above(constraint: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint.lower_bound, 1)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _make_registry(particular: dict[Any, Callable[[Any], Transform]]) -> ConstraintRegistry:
    registry = ConstraintRegistry()
    shared: dict[Any, Callable[[Any], Transform]] = {
        constraints.real: lambda _: identity_transform,
        constraints.greater_than: _above,
        constraints.greater_than_eq: _above,
        constraints.less_than: lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.upper_bound, -1)]),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda _: CorrCholeskyTransform(),
        constraints.independent: lambda c: IndependentTransform(
            registry(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: CatTransform([registry(part) for part in c.cseq], c.dim, c.lengths),
        constraints.stack: lambda c: StackTransform([registry(part) for part in c.cseq], c.dim),
    }
    for constraint, factory in (shared | particular).items():
        registry.register(constraint, factory)
    return registry


# Bijections have Jacobians, which samplers need. The others may take more numbers than they give, and suit optimizers.
biject_to = _make_registry({constraints.simplex: lambda _: StickBreakingTransform()})
transform_to = _make_registry(
    {
        constraints.simplex: lambda _: SoftmaxTransform(),
        constraints.lower_cholesky: lambda _: LowerCholeskyTransform(),
        constraints.positive_definite: lambda _: PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda _: PositiveDefiniteTransform(),
    }
)
