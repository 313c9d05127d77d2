"""NAdam: Adam with Nesterov momentum, on a schedule that rises towards beta1."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar, zeros
from rushlight.optim.adam import update_moments
from rushlight.optim.optimizer import ParamsT


class NAdam(UpdateRule):
    """Adam with Nesterov's momentum."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), "mu_product": scalar(1), **zeros(param, "exp_avg", "exp_avg_sq")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        beta1, beta2 = options.betas
        grad = self._decayed(param, grad, options)
        mean, square = update_moments(state, grad, beta1, beta2)
        mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (t * options.momentum_decay)) for t in (step, step + 1))
        product = state["mu_product"].mul_(mu).item()
        denominator = (square / (1 - beta2**step)).sqrt() + options.eps
        param.addcdiv_(grad, denominator, value=-options.lr * (1 - mu) / (1 - product))
        param.addcdiv_(mean, denominator, value=-options.lr * next_mu / (1 - product * next_mu))
