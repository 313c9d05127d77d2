"""RAdam: Adam that uses plain momentum until its estimate of the gradient's variance can be trusted."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar, zeros
from rushlight.optim.adam import update_moments
from rushlight.optim.optimizer import ParamsT


class RAdam(UpdateRule):
    """Adam that adapts only once its estimate of the variance is reliable."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            decoupled_weight_decay=decoupled_weight_decay,
            differentiable=differentiable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), **zeros(param, "exp_avg", "exp_avg_sq")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        beta1, beta2 = options.betas
        mean, square = update_moments(state, self._decayed(param, grad, options), beta1, beta2)
        size = options.lr / (1 - beta1**step)
        # The length of the plain moving average that the exponential one is worth: in the limit, and by now.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / (1 - beta2**step)
        if length <= 5:
            param.add_(mean, alpha=-size)
        else:
            trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            param.addcdiv_(mean, square.sqrt() + options.eps, value=-size * math.sqrt(trust * (1 - beta2**step)))
