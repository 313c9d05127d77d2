"""Adam for sparse gradients: only the elements that a gradient has entries for move, and only their moments decay."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar, zeros
from rushlight.optim.adam import update_moments
from rushlight.optim.optimizer import ParamsT


class SparseAdam(UpdateRule):
    """Adam for sparse gradients, which moves only the entries that they have."""

    _takes_sparse_gradients = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)

    def _step_parameter(self, param: Tensor, grad: Tensor, options: Options) -> None:
        if not grad.is_sparse:
            raise RuntimeError("SparseAdam does not support dense gradients, please consider Adam instead")
        super()._step_parameter(param, grad, options)

    def _first_state(self, param: Tensor, options: Options) -> State:
        return {"step": scalar(0), **zeros(param, "exp_avg", "exp_avg_sq")}

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        beta1, beta2 = options.betas
        mean, square = update_moments(state, grad, beta1, beta2)
        size = options.lr * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        param.addcdiv_(mean, square.sqrt().add_(options.eps), value=-size)
