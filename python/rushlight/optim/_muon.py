"""Muon: momentum for matrices, whose update is made nearly orthogonal by a Newton-Schulz iteration."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, require, zeros
from rushlight.optim.optimizer import ParamsT


def _orthogonalized(matrix: Tensor, options: Options) -> Tensor:
    if matrix.size(0) > matrix.size(1):
        return _orthogonalized(matrix.t(), options).t()
    a, b, c = options.ns_coefficients
    x = matrix.bfloat16()
    x = x / x.norm().clamp_min(options.eps)
    for _ in range(options.ns_steps):
        gram = x @ x.t()
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(UpdateRule):
    """Steps each matrix along its momentum, which Newton-Schulz iterations make nearly orthogonal."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        require(adjust_lr_fn in (None, "original", "match_rms_adamw"), "adjust_lr_fn", adjust_lr_fn)
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        for param in (param for group in self.param_groups for param in group["params"]):
            if param.dim() != 2 or param.is_complex():
                raise ValueError(f"Muon only supports real 2D parameters, but found one of size {param.shape}")

    def _first_state(self, param: Tensor, options: Options) -> State:
        return zeros(param, "momentum_buffer")

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        velocity = state["momentum_buffer"].lerp_(grad, 1 - options.momentum)
        update = _orthogonalized(grad.lerp(velocity, options.momentum) if options.nesterov else velocity, options)
        rows, columns = param.shape
        like_adamw = options.adjust_lr_fn == "match_rms_adamw"
        scale = 0.2 * math.sqrt(max(rows, columns)) if like_adamw else math.sqrt(max(1, rows / columns))
        param.mul_(1 - options.lr * options.weight_decay).add_(update, alpha=-options.lr * scale)
