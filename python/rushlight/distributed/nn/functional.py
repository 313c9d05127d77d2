"""Collectives that return their results and pass gradients back. Every rank must run backward through them.

The loss is taken to be the sum of the ranks' losses, so the gradient of a collective is the collective that mirrors it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist
from rushlight.autograd.function import Function
from rushlight.distributed._types import ReduceOp

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
]


class _Linear(Function):
    """A linear map, given with its transpose."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], transpose: Callable[..., Any], *tensors: Tensor) -> Any:
        ctx.transpose = transpose
        return function(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        results = ctx.transpose(*grads)
        return None, None, *(results if isinstance(results, tuple) else [results])


def _checked(op: ReduceOp) -> ReduceOp:
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise NotImplementedError(f"Only sums and averages over ranks have gradients, and not {op}")
    return op


def _on_copy(collective: Callable[..., Any], *args: Any) -> Callable[[Tensor], Tensor]:
    def run(tensor: Tensor) -> Tensor:
        collective(copy := tensor.clone(memory_format=torch.contiguous_format), *args)
        return copy

    return run


def _mean_if(op: ReduceOp, grad: Tensor, group: Any) -> Tensor:
    return grad / dist.get_world_size(group) if _checked(op) is ReduceOp.AVG else grad


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None) -> Any:
    return _Linear.apply(
        _on_copy(dist.all_reduce, op, group), lambda grad: all_reduce(grad, _checked(op), group), tensor
    )


def broadcast(tensor: Tensor, src: int, group: Any = None) -> Any:
    def transpose(grad: Tensor) -> Any:
        total = reduce(grad, src, group=group)
        return total if dist.get_rank() == src else torch.zeros_like(total)

    return _Linear.apply(_on_copy(dist.broadcast, src, group), transpose, tensor)


def reduce(tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None) -> Any:
    """Only the result on rank `dst` means anything."""
    return _Linear.apply(
        _on_copy(dist.reduce, dst, op, group), lambda grad: broadcast(_mean_if(op, grad, group), dst, group), tensor
    )


def _one_for_each_rank(tensor: Tensor, group: Any) -> tuple[Tensor, ...]:
    return tuple(tensor.new_zeros(tensor.shape) for _ in range(dist.get_world_size(group)))


def all_gather(tensor: Tensor, group: Any = None) -> Any:
    def function(tensor: Tensor) -> tuple[Tensor, ...]:
        dist.all_gather(parts := _one_for_each_rank(tensor, group), tensor, group)
        return parts

    return _Linear.apply(
        function, lambda *grads: reduce_scatter(torch.empty_like(grads[0]), grads, group=group), tensor
    )


def reduce_scatter(output: Tensor, input_list: Sequence[Tensor], op: ReduceOp = ReduceOp.SUM, group: Any = None) -> Any:
    def function(*tensors: Tensor) -> Tensor:
        dist.reduce_scatter(output, tensors, op, group)
        return output

    return _Linear.apply(function, lambda grad: all_gather(_mean_if(op, grad, group), group), *input_list)


def gather(tensor: Tensor, dst: int = 0, group: Any = None) -> Any:
    """Ranks other than `dst` get zeros."""

    def function(tensor: Tensor) -> tuple[Tensor, ...]:
        parts = _one_for_each_rank(tensor, group)
        dist.gather(tensor, parts if dist.get_rank() == dst else None, dst, group)
        return parts

    return _Linear.apply(function, lambda *grads: scatter(grads, dst, group), tensor)


def scatter(tensors: Sequence[Tensor], src: int = 0, group: Any = None) -> Any:
    """Every rank gives a tensor for each rank, and those of rank `src` count."""

    def function(*tensors: Tensor) -> Tensor:
        dist.scatter(part := torch.empty_like(tensors[0]), tensors if dist.get_rank() == src else None, src, group)
        return part

    return _Linear.apply(function, lambda grad: gather(grad, src, group), *tensors)


def all_to_all(output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor], group: Any = None) -> Any:
    shapes = [tensor.shape for tensor in input_tensor_list]

    def function(*tensors: Tensor) -> tuple[Tensor, ...]:
        dist.all_to_all(output_tensor_list, tensors, group)
        return tuple(output_tensor_list)

    def transpose(*grads: Tensor) -> Any:
        return all_to_all([grads[0].new_empty(shape) for shape in shapes], grads, group)

    return _Linear.apply(function, transpose, *input_tensor_list)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
) -> Any:
    shape = input.shape

    def function(tensor: Tensor) -> Tensor:
        dist.all_to_all_single(output, tensor, output_split_sizes, input_split_sizes, group)
        return output

    def transpose(grad: Tensor) -> Any:
        return all_to_all_single(grad.new_empty(shape), grad, input_split_sizes, output_split_sizes, group)

    return _Linear.apply(function, transpose, input)
