"""Adadelta: scales the gradient by the ratio of recent steps to recent gradients."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, require, scalar, zeros
from rushlight.optim.optimizer import ParamsT


class Adadelta(UpdateRule):
    """Scales each gradient by the ratio of recent updates to recent gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 <= rho <= 1, "rho value", rho)
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), **zeros(param, "square_avg", "acc_delta")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        grad = self._decayed(param, grad, options)
        rho, eps = options.rho, options.eps
        square = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        delta = (state["acc_delta"] + eps).sqrt() / (square + eps).sqrt() * grad
        state["acc_delta"].mul_(rho).addcmul_(delta, delta, value=1 - rho)
        param.add_(delta, alpha=-options.lr)
