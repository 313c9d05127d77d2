"""Adamax: Adam with a decaying maximum of the gradient's magnitude as the divisor."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar, zeros
from rushlight.optim.optimizer import ParamsT


class Adamax(UpdateRule):
    """Adam with a decaying maximum of the gradient's magnitude as its divisor."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), **zeros(param, "exp_avg", "exp_inf")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        beta1, beta2 = options.betas
        grad = self._decayed(param, grad, options)
        mean, peak = state["exp_avg"].lerp_(grad, 1 - beta1), state["exp_inf"]
        peak.copy_(torch.maximum(peak * beta2, grad.abs() + options.eps))
        param.addcdiv_(mean, peak, value=-options.lr / (1 - beta1**step))
