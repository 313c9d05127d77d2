"""Adagrad: divides each step by the root of the sum of all squared gradients so far."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, scalar
from rushlight.optim.optimizer import ParamsT


class Adagrad(UpdateRule):
    """Divides each gradient by the root of the sum of its past squares."""

    _takes_sparse_gradients = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        for group in self.param_groups:  # PyTorch's state dict has these from the start.
            self.state.update((param, self._first_state(param, Options(**group))) for param in group["params"])

    def _first_state(self, param: Tensor, options: Options) -> State:
        start = self.defaults["initial_accumulator_value"]
        return {
            "step": scalar(0),
            "sum": torch.full_like(param, complex(start, start) if param.is_complex() else start),
        }

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        grad = self._decayed(param, grad, options)
        denominator = state["sum"].addcmul_(grad, grad).sqrt() + options.eps
        param.addcdiv_(grad, denominator, value=-options.lr / (1 + (step - 1) * options.lr_decay))
