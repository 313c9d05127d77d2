"""Averaged SGD: a decaying step size, and in the state, as "ax", the mean of the iterates after step `t0`."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar, zeros
from rushlight.optim.optimizer import ParamsT


class ASGD(UpdateRule):
    """Gradient descent that also keeps an average of the parameters, from step `t0` on."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lambd=lambd,
            alpha=alpha,
            t0=t0,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), "eta": scalar(options.lr), "mu": scalar(1), **zeros(param, "ax")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        grad = self._decayed(param, grad, options)
        size = state["eta"].item()
        param.mul_(1 - options.lambd * size).add_(grad, alpha=-size)
        state["ax"].lerp_(param, state["mu"].item())
        state["eta"].fill_(options.lr / (1 + options.lambd * options.lr * step) ** options.alpha)
        state["mu"].fill_(1 / max(1, step - options.t0))
