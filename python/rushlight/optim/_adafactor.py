"""Adafactor: keeps the squared gradient's means over rows and over columns, instead of a value for each element."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight import Tensor
from rushlight.optim._rule import Options, State, UpdateRule, require, scalar, zeros
from rushlight.optim.optimizer import ParamsT


def _root_mean_square(tensor: Tensor) -> float:
    return float(tensor.norm()) / math.sqrt(tensor.numel() or 1)


class Adafactor(UpdateRule):
    """An Adam without momentum that keeps a matrix's second moments as a row and a column."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        require(beta2_decay <= 0, "beta2_decay value", beta2_decay)
        require((eps[0] or 0) >= 0 and eps[1] >= 0, "epsilon values", eps)
        require(d >= 1, "clipping threshold d", d)
        super().__init__(
            params,
            lr=lr,
            beta2_decay=beta2_decay,
            eps=eps,
            d=d,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
        )

    def _first_state(self, param: Tensor, options: Options) -> State:
        if param.is_complex():
            raise RuntimeError("Adafactor does not support complex parameters")
        if param.dim() < 2:
            return {"step": scalar(0), **zeros(param, "variance")}
        *batch, rows, columns = param.shape
        return {
            "step": scalar(0),
            "row_var": param.new_zeros(*batch, rows, 1),
            "col_var": param.new_zeros(*batch, 1, columns),
        }

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        floor, least_scale = options.eps
        floor = torch.finfo(param.dtype).eps if floor is None else floor
        size = max(least_scale, _root_mean_square(param)) * min(options.lr, 1 / math.sqrt(step))
        param.mul_(1 - options.lr * options.weight_decay)
        square, weight = grad * grad, step**options.beta2_decay
        if param.dim() < 2:
            variance = state["variance"].lerp_(square, weight)
        else:
            rows = state["row_var"].lerp_(square.mean(-1, keepdim=True), weight)
            columns = state["col_var"].lerp_(square.mean(-2, keepdim=True), weight)
            variance = rows * columns / rows.mean(-2, keepdim=True).clamp_min(floor)
        update = variance.clamp_min(floor * floor).rsqrt_().mul_(grad)
        param.add_(update, alpha=-size / max(1, _root_mean_square(update) / options.d))
