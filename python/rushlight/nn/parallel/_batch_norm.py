"""Batch normalization by the statistics of all ranks' batches together, which may differ in size or be empty."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist
from rushlight.autograd.function import Function, once_differentiable
from rushlight.nn import functional as F


def _statistics(input: Tensor, group: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and biased variance of each channel, in float64."""
    channels = input.size(1)
    own = input.new_zeros(3, channels, dtype=torch.float64)
    if input.numel():
        wide = input.float() if input.itemsize < 4 else input
        own[0] = input.numel() // channels
        own[2], own[1] = torch.var_mean(wide, [0, *range(2, input.dim())], correction=0)
    everyone = own.new_empty(dist.get_world_size(group), 3, channels)
    dist.all_gather_single(everyone, own, group)
    counts, means, variances = everyone.unbind(1)
    count = counts.sum(0)
    shares = counts / count.clamp(min=1)
    mean = (shares * means).sum(0)
    return count, mean, (shares * (variances + (means - mean).square())).sum(0)


class _Normalize(Function):
    """With the statistics in hand, the kernels of evaluation mode do all the work on whole tensors."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Any,
        bias: Any,
        count: Tensor,
        mean: Tensor,
        var: Tensor,
        eps: float,
        group: Any,
    ) -> Tensor:
        ctx.save_for_backward(input, weight, count, mean, var)
        ctx.eps, ctx.group = eps, group
        return F.batch_norm(input, mean, var, weight, bias, False, 0.0, eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, count, mean, var = ctx.saved_tensors
        wants_input, wants_weight, wants_bias = ctx.needs_input_grad[:3]
        grad_input, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
            grad, input, weight, mean, var, None, None, False, ctx.eps, [wants_input, True, True]
        )
        if wants_input:
            # What flows back through the mean and the variance is itself affine in the normalized input.
            sums = torch.stack([grad_weight, grad_bias])
            dist.all_reduce(sums, group=ctx.group)
            slope, offset = sums * (weight * (var + ctx.eps).rsqrt() / count.clamp(min=1))
            grad_input -= F.batch_norm(input, mean, var, slope, offset, False, 0.0, ctx.eps)
        return grad_input, grad_weight if wants_weight else None, grad_bias if wants_bias else None, *[None] * 5


def synchronized_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    group: Any,
) -> Tensor:
    with torch.no_grad():
        count, mean, var = _statistics(input, group)
        if input.numel() <= input.size(1) and count[:1].sum() == 1:
            raise ValueError("Expected more than 1 value per channel when training, but all ranks together have 1")
        if running_mean is not None and running_var is not None:
            step = momentum * (count > 0).double()
            running_mean.data.copy_(running_mean.double().lerp(mean, step))
            running_var.data.copy_(running_var.double().lerp(var * count / (count - 1).clamp(min=1), step))
    dtype = torch.promote_types(input.dtype, torch.float32)
    count, mean, var = count.to(dtype), mean.to(dtype), var.to(dtype)
    weight = torch.ones_like(mean) if weight is None else weight.to(dtype)
    result: Tensor = _Normalize.apply(
        input, weight, None if bias is None else bias.to(dtype), count, mean, var, eps, group
    )
    return result
