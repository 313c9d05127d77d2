"""L-BFGS and a line search, after Nocedal and Wright's Numerical Optimization (algorithms 7.4, 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import State, _as_real, require
from rushlight.optim.optimizer import Optimizer, ParamsT

_DECREASE, _CURVATURE = 1e-4, 0.9  # The constants of the Wolfe conditions.


class _Point(NamedTuple):
    """The objective at a distance `t` along the search direction."""

    t: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where the cubic with both points' values and slopes is least, within [low, high]."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def _strong_wolfe(probe: Callable[[float], _Point], start: _Point, t: float, resolution: float, tries: int) -> _Point:
    def overshoots(point: _Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.t * start.slope

    def is_flat(point: _Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until a minimum lies between the last two points.
    last, point = start, probe(t)
    while tries > 0 and not overshoots(point) and (last is start or point.loss < last.loss):
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        further = _cubic_minimum(last, point, point.t + 0.01 * (point.t - last.t), 10 * point.t)
        last, point, tries = point, probe(further), tries - 1

    best, other = (point, last) if point.loss < last.loss else (last, point)
    hugged_edge = False
    for _ in range(tries):
        low, high = sorted((best.t, other.t))
        if high - low < resolution:
            break
        t, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        # One try beside an edge is allowed; a second would shrink the interval too slowly.
        inner = min(max(t, low + margin), high - margin)
        hugged_edge = t != inner and low < t < high and not hugged_edge
        point = probe(t if hugged_edge else inner)
        if overshoots(point) or point.loss >= best.loss:
            other = point
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best


def _direction(gradient: Tensor, state: State, history_size: int) -> Tensor:
    """Remembers the last step, and applies the estimated inverse Hessian by the two-loop recursion."""
    changes, steps, weights = (state.setdefault(name, []) for name in ("old_dirs", "old_stps", "ro"))
    if "prev_flat_grad" in state:
        change, step = gradient - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := change.dot(step)) > 1e-10:
            for history, item in (changes, change), (steps, step), (weights, 1 / curvature):
                history.append(item)
                del history[:-history_size]
            state["H_diag"] = curvature / change.dot(change)
    direction, shares = -gradient, []
    for change, step, weight in reversed(list(zip(changes, steps, weights, strict=True))):
        shares.append(step.dot(direction) * weight)
        direction -= change * shares[-1]
    direction *= state.setdefault("H_diag", 1)
    for change, step, weight, share in zip(changes, steps, weights, reversed(shares), strict=True):
        direction += step * (share - change.dot(direction) * weight)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth objectives. One `step` runs up to `max_iter` iterations of its closure."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require(lr >= 0, "learning rate", lr)
        limits = {"max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        method = {"history_size": history_size, "line_search_fn": line_search_fn}
        super().__init__(params, {"lr": lr, **limits, **tolerances, **method})
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")

    def _gradient(self) -> Tensor:
        params = self.param_groups[0]["params"]
        return torch.cat([_as_real(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in params])

    def _values(self) -> list[Tensor]:
        return [_as_real(param.detach()) for param in self.param_groups[0]["params"]]

    def _move(self, origin: list[Tensor], direction: Tensor, t: float) -> None:
        parts = direction.split([value.numel() for value in origin])
        for value, start, part in zip(self._values(), origin, parts, strict=True):
            value.copy_(start.add(part.view(start.shape), alpha=t))

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        group = self.param_groups[0]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError("only 'strong_wolfe' is supported")
        state = self.state[group["params"][0]]
        state.setdefault("n_iter", 0)
        budget = state.setdefault("func_evals", 0) + group["max_eval"]
        tolerance = group["tolerance_change"]

        def evaluate() -> Any:
            state["func_evals"] += 1
            with torch.enable_grad():
                return closure()

        def number(loss: Any) -> float:
            return float(loss.detach() if isinstance(loss, Tensor) else loss)

        def probe(t: float) -> _Point:
            self._move(origin, direction, t)
            loss, gradient = number(evaluate()), self._gradient()
            return _Point(t, loss, float(gradient.dot(direction)), gradient)

        with torch.no_grad():
            first_loss = evaluate()
            loss, gradient = number(first_loss), self._gradient()
            for remaining in reversed(range(group["max_iter"])):
                if gradient.abs().max() <= group["tolerance_grad"]:
                    break
                direction = _direction(gradient, state, group["history_size"])
                t = float(group["lr"]) * (1 if state["n_iter"] else min(1, 1 / float(gradient.abs().sum())))
                state.update(n_iter=state["n_iter"] + 1, d=direction, t=t, prev_flat_grad=gradient, prev_loss=loss)
                here = _Point(0, loss, float(gradient.dot(direction)), gradient)
                if here.slope > -tolerance:
                    break
                origin, reach = [value.clone() for value in self._values()], float(direction.abs().max())
                if group["line_search_fn"]:
                    here = _strong_wolfe(probe, here, t, 1e-9 / reach, budget - state["func_evals"])
                    t = state["t"] = here.t
                    self._move(origin, direction, t)
                elif remaining:
                    here = probe(t)
                else:
                    self._move(origin, direction, t)
                if state["func_evals"] >= budget or reach * t <= tolerance or abs(here.loss - loss) < tolerance:
                    break
                loss, gradient = here.loss, here.gradient
        return first_loss
