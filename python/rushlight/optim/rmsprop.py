"""RMSprop: divides the gradient by its running root mean square or, if centered, its running deviation."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, require, scalar, zeros
from rushlight.optim.optimizer import ParamsT


class RMSprop(UpdateRule):
    """Divides each gradient by the root of a running mean of its square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(alpha >= 0, "alpha value", alpha)
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        optional = ["momentum_buffer"] * (options.momentum > 0) + ["grad_avg"] * options.centered
        return {"step": scalar(0), **zeros(param, "square_avg", *optional)}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        grad = self._decayed(param, grad, options)
        square = state["square_avg"].mul_(options.alpha).addcmul_(grad, grad, value=1 - options.alpha)
        if options.centered:
            mean = state["grad_avg"].lerp_(grad, 1 - options.alpha)
            square = square.addcmul(mean, mean, value=-1)
        denominator = square.sqrt() + options.eps
        if options.momentum > 0:
            param.add_(state["momentum_buffer"].mul_(options.momentum).addcdiv_(grad, denominator), alpha=-options.lr)
        else:
            param.addcdiv_(grad, denominator, value=-options.lr)
