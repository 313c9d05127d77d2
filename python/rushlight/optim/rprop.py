"""Rprop: each element has a step size, which grows while its gradient keeps its sign and shrinks when it flips."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, require, scalar, zeros
from rushlight.optim.optimizer import ParamsT


class Rprop(UpdateRule):
    """Steps by the gradient's sign, further while that holds and less far when it flips."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 < etas[0] < 1 < etas[1], "eta values", etas)
        super().__init__(
            params,
            lr=lr,
            etas=etas,
            step_sizes=step_sizes,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        size = complex(options.lr, options.lr) if param.is_complex() else options.lr
        return {"step": scalar(0), **zeros(param, "prev"), "step_size": torch.full_like(param, size)}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        (shrink, grow), size = options.etas, state["step_size"]
        agreement = grad * state["prev"]
        flipped = agreement < 0
        size.mul_(torch.ones_like(size).masked_fill_(flipped, shrink).masked_fill_(agreement > 0, grow))
        size.clamp_(*options.step_sizes)
        param.addcmul_(state["prev"].copy_(grad.masked_fill(flipped, 0)).sign(), size, value=-1)
