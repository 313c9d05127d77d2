"""Sets of valid values. `check` says which events of a batch lie in the set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as torch

_Bound = Any  # A number or a tensor.


class Constraint:
    is_discrete = False
    event_dim = 0  # How many of the last dimensions make up one event.

    def check(self, value: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name}={value}" for name, value in vars(self).items() if name.endswith("_bound"))
        return f"{type(self).__name__.lstrip('_')}({bounds})"


class _GreaterThan(Constraint):
    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_GreaterThan):
    def check(self, value: torch.Tensor) -> torch.Tensor:
        return value >= self.lower_bound


class _IntegerGreaterThan(_GreaterThanEq):
    is_discrete = True

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return super().check(value) & (value % 1 == 0)


class _LessThan(Constraint):
    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return value < self.upper_bound


class _Interval(Constraint):
    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Interval):
    def check(self, value: torch.Tensor) -> torch.Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Interval):
    is_discrete = True

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return super().check(value) & (value % 1 == 0)


class _IndependentConstraint(Constraint):
    """Takes the last `reinterpreted_batch_ndims` dimensions of a batch as part of one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: torch.Tensor) -> torch.Tensor:
        if value.dim() < self.event_dim:
            raise ValueError(f"Expected value.dim() >= {self.event_dim} but got {value.dim()}")
        result = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            result = result.all(-1)
        return result

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class _Predicate(Constraint):
    def __init__(
        self, name: str, test: Callable[[torch.Tensor], torch.Tensor], event_dim: int, is_discrete: bool
    ) -> None:
        self._name = name
        self._test = test
        self.event_dim = event_dim
        self.is_discrete = is_discrete

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return f"{self._name}()"


def _is_number(value: torch.Tensor) -> torch.Tensor:
    return ~value.isnan()


def _is_boolean(value: torch.Tensor) -> torch.Tensor:
    return (value == 0) | (value == 1)


def _is_one_hot(value: torch.Tensor) -> torch.Tensor:
    return _is_boolean(value).all(-1) & (value.sum(-1) == 1)


def _is_simplex(value: torch.Tensor) -> torch.Tensor:
    return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
half_open_interval = _HalfOpenInterval
independent = _IndependentConstraint
integer_interval = _IntegerInterval
interval = _Interval
less_than = _LessThan

boolean = _Predicate("Boolean", _is_boolean, event_dim=0, is_discrete=True)
nonnegative = _GreaterThanEq(0.0)
nonnegative_integer = _IntegerGreaterThan(0)
one_hot = _Predicate("OneHot", _is_one_hot, event_dim=1, is_discrete=True)
positive = _GreaterThan(0.0)
positive_integer = _IntegerGreaterThan(1)
real = _Predicate("Real", _is_number, event_dim=0, is_discrete=False)
real_vector = _IndependentConstraint(real, 1)
simplex = _Predicate("Simplex", _is_simplex, event_dim=1, is_discrete=False)
unit_interval = _Interval(0.0, 1.0)
