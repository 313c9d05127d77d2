"""Pooling. Each kind is written once, and made for one, two and three dimensions."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn
from rushlight.nn.modules.utils import _list_with_default, _repeat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from rushlight.nn.common_types import _ratio_any_t, _size_any_opt_t, _size_any_t


def _operator(pattern: str, rank: int) -> Any:
    return getattr(torch if rank == 1 else _nn, pattern.format(rank))


def _max_pool(rank: int, always_indices: bool = False) -> Callable[..., Any]:
    values_only = f"max_pool{rank}d"

    def max_pool(
        input: Tensor,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        padding: _size_any_t = 0,
        dilation: _size_any_t = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value in each window and, if asked, its flat position in its channel."""
        indices = return_indices or always_indices
        pool = _operator("max_pool{}d_with_indices", rank) if indices else getattr(torch, values_only)
        return pool(input, kernel_size, () if stride is None else stride, padding, dilation, ceil_mode)

    return max_pool


def _adaptive_max_pool(rank: int, always_indices: bool = False) -> Callable[..., Any]:
    def adaptive_max_pool(input: Tensor, output_size: _size_any_opt_t, return_indices: bool = False) -> Any:
        """Max pooling to a given size. None keeps a dimension's size."""
        result = _operator("adaptive_max_pool{}d", rank)(input, _list_with_default(output_size, input.shape))
        return result if return_indices or always_indices else result[0]

    return adaptive_max_pool


def adaptive_avg_pool2d(input: Tensor, output_size: _size_any_opt_t) -> Tensor:
    """Average pooling to a given size. None keeps a dimension's size."""
    return _nn.adaptive_avg_pool2d(input, _list_with_default(output_size, input.shape))


def adaptive_avg_pool3d(input: Tensor, output_size: _size_any_opt_t) -> Tensor:
    return _nn.adaptive_avg_pool3d(input, _list_with_default(output_size, input.shape))


def _lp_pool(rank: int) -> Callable[..., Tensor]:
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The root of the sum of the `norm_type`-th powers in each window."""
        if norm_type == 0:
            raise ValueError("norm_type must be a non-zero value, but got 0")
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            return _max_pool(rank)(input.abs() * sign, kernel_size, stride, ceil_mode=ceil_mode) * sign
        mean = _operator("avg_pool{}d", rank)(input**norm_type, kernel_size, stride or (), 0, ceil_mode)
        # The same value, but a window of zeros gets a gradient of zero, not NaN.
        mean = mean.sign() * mean.abs().relu()
        return (mean * math.prod(_repeat(kernel_size, rank))) ** (1 / norm_type)

    return lp_pool


def _max_unpool(rank: int) -> Callable[..., Tensor]:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        padding: _size_any_t = 0,
        output_size: Any = None,
    ) -> Tensor:
        """Puts each maximum back where max pooling found it, among zeros."""
        kernel, padding = _repeat(kernel_size, rank), _repeat(padding, rank)
        stride = kernel if stride is None else _repeat(stride, rank)
        natural = [(input.size(i - rank) - 1) * stride[i] + kernel[i] - 2 * padding[i] for i in range(rank)]
        if output_size is not None and len(output_size) not in (rank, rank + 2):
            raise ValueError(f"output_size should have {rank} or {rank + 2} elements, but it has {len(output_size)}")
        size = natural if output_size is None else list(output_size[-rank:])
        if any(abs(size[i] - natural[i]) >= stride[i] for i in range(rank)):
            raise ValueError(f"invalid output_size {size}: it must be within a stride, {stride}, of {natural}")
        if rank == 1:
            return _nn.max_unpool2d(input.unsqueeze(-1), indices.unsqueeze(-1), [*size, 1]).squeeze(-1)
        return (
            _nn.max_unpool2d(input, indices, size)
            if rank == 2
            else _nn.max_unpool3d(input, indices, size, stride, padding)
        )

    return max_unpool


def _fractional_max_pool(rank: int, always_indices: bool = False) -> Callable[..., Any]:
    def fractional_max_pool(
        input: Tensor,
        kernel_size: _size_any_t,
        output_size: _size_any_t | None = None,
        output_ratio: _ratio_any_t | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Max pooling whose windows advance by a fractional stride, from a random phase in each channel."""
        if input.dim() not in (rank + 1, rank + 2):
            raise RuntimeError(f"fractional_max_pool{rank}d(): Expected {rank + 1}D or {rank + 2}D, got {input.shape}")
        if output_size is None and output_ratio is None:
            raise ValueError(f"fractional_max_pool{rank}d requires specifying either an output_size or an output_ratio")
        planes, sizes = input.shape[:-rank], input.shape[-rank:]
        kernel = _repeat(kernel_size, rank)
        if output_size is None:
            output_size = tuple(math.trunc(n * r) for n, r in zip(sizes, _repeat(output_ratio, rank), strict=True))
        counts = _repeat(output_size, rank)
        if _random_samples is None:
            _random_samples = torch.rand(planes.numel(), rank, dtype=input.dtype, device=input.device)
        phases = _random_samples.reshape(-1, rank)
        phases = phases.flip(1) if rank == 2 else phases  # In two dimensions the width's phase comes first.

        # Each element's flat position, laid out as (plane, *output, *kernel).
        positions: Any = 0
        for i in range(rank):
            shape = [-1] + [1] * (2 * rank)
            shape[1 + i], shape[1 + rank + i] = counts[i], kernel[i]
            positions = positions * sizes[i] + _fractional_windows(phases[:, i], sizes[i], counts[i], kernel[i]).view(
                shape
            )
        positions = positions.reshape(*planes, *counts, math.prod(kernel))
        windows = input.flatten(-rank).gather(-1, positions.flatten(-rank - 1)).view(positions.shape)
        values, best = windows.max(-1)
        if return_indices or always_indices:
            return values, positions.gather(-1, best.unsqueeze(-1)).squeeze(-1)
        return values

    return fractional_max_pool


def _fractional_windows(phases: Tensor, size: int, count: int, kernel: int) -> Tensor:
    """The positions along one dimension, as (plane, window, element). The last window ends at the edge."""
    if count < 1 or kernel < 1 or count + kernel - 1 > size:
        raise RuntimeError(f"fractional_max_pool: {count} windows of size {kernel} do not fit an input of size {size}")
    step, phases = (size - kernel) / max(count - 1, 1), phases.unsqueeze(1)
    starts = ((torch.arange(count, device=phases.device) + phases) * step).long() - (phases * step).long()
    starts[:, -1] = size - kernel
    return starts.unsqueeze(2) + torch.arange(kernel, device=phases.device)


max_pool1d, max_pool1d_with_indices = _max_pool(1), _max_pool(1, True)
max_pool2d, max_pool2d_with_indices = _max_pool(2), _max_pool(2, True)
max_pool3d, max_pool3d_with_indices = _max_pool(3), _max_pool(3, True)
adaptive_max_pool1d, adaptive_max_pool1d_with_indices = _adaptive_max_pool(1), _adaptive_max_pool(1, True)
adaptive_max_pool2d, adaptive_max_pool2d_with_indices = _adaptive_max_pool(2), _adaptive_max_pool(2, True)
adaptive_max_pool3d, adaptive_max_pool3d_with_indices = _adaptive_max_pool(3), _adaptive_max_pool(3, True)
fractional_max_pool2d, fractional_max_pool2d_with_indices = _fractional_max_pool(2), _fractional_max_pool(2, True)
fractional_max_pool3d, fractional_max_pool3d_with_indices = _fractional_max_pool(3), _fractional_max_pool(3, True)
lp_pool1d, lp_pool2d, lp_pool3d = _lp_pool(1), _lp_pool(2), _lp_pool(3)
max_unpool1d, max_unpool2d, max_unpool3d = _max_unpool(1), _max_unpool(2), _max_unpool(3)
