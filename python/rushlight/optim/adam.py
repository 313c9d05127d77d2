"""Adam: steps along the gradient's running mean, divided by its running root mean square."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn
from rushlight.optim._rule import Options, State, UpdateRule, has_kernel, scalar, zeros
from rushlight.optim.optimizer import ParamsT


def update_moments(state: State, grad: Tensor, beta1: float, beta2: float) -> tuple[Tensor, Tensor]:
    """Moves the running means of the gradient and of its square."""
    mean = state["exp_avg"].lerp_(grad, 1 - beta1)
    return mean, state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)


class Adam(UpdateRule):
    """Divides a running mean of the gradient by the root of a running mean of its square."""

    _counts_on_device = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), **zeros(param, "exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * options.amsgrad)}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        beta1, beta2 = options.betas
        size, correction = options.lr / (1 - beta1**step), (1 - beta2**step) ** 0.5
        largest = state["max_exp_avg_sq"] if options.amsgrad else None
        if not isinstance(step, Tensor) and has_kernel(param, grad, options):
            decay = options.weight_decay
            decay, shrink = (0, 1 - options.lr * decay) if options.decoupled_weight_decay else (decay, 1)
            tensors = param, grad, state["exp_avg"], state["exp_avg_sq"], largest
            _nn._adam_step_(*tensors, beta1, beta2, options.eps, decay, shrink, size, correction)
            return
        mean, square = update_moments(state, self._decayed(param, grad, options), beta1, beta2)
        if largest is not None:
            square = largest.copy_(torch.maximum(largest.clone(), square))
        if isinstance(size, Tensor):
            mean, size = mean * size, 1
        param.addcdiv_(mean, (square.sqrt() / correction).add_(options.eps), value=-size)
