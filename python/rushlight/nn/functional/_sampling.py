"""Reading images at arbitrary coordinates."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.utils import _warn


def _corners(align_corners: bool | None) -> bool:
    if align_corners is None:
        _warn("grid_sample and affine_grid default to align_corners=False; pass it to silence this", stacklevel=3)
    return bool(align_corners)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies a batch of affine maps to make images of shape `size`."""
    rank, aligned = len(size) - 2, _corners(align_corners)
    if not theta.is_floating_point():
        raise ValueError(f"Expected theta to have floating point type, but got {theta.dtype}")
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid only supports 4D and 5D sizes, but got {size}")
    if theta.shape != (size[0], rank, rank + 1) or min(size) <= 0:
        raise ValueError(f"Expected affine matrices of shape {size[0]}x{rank}x{rank + 1} for {size}, got {theta.shape}")
    grid = theta[..., rank].reshape(-1, *[1] * rank, rank)
    for axis, count in enumerate(reversed(size[2:])):
        edge = 1 if aligned and count > 1 else (count - 1) / count
        steps = torch.linspace(-edge, edge, count, dtype=theta.dtype, device=theta.device)
        grid = grid + steps.view(-1, *[1] * (axis + 1)) * theta[..., axis].reshape(-1, *[1] * rank, rank)
    return grid


def _bring_inside(x: Tensor, size: int, padding_mode: str, aligned: bool) -> Tensor:
    if padding_mode == "zeros":
        return x
    low, span = (0.0, size - 1) if aligned else (-0.5, size)
    if padding_mode == "reflection" and span > 0:
        x = low + span - ((x - low) % (2 * span) - span).abs()
    # Unlike clamp, this gives a point on the border no gradient.
    return torch.where((x > 0) & (x < size - 1), x, x.detach().nan_to_num(0).clamp(0, size - 1))


def _cubic(distance: Tensor, near: bool) -> Tensor:
    """Keys' kernel with a = -0.75."""
    if near:
        return (1.25 * distance - 2.25) * distance * distance + 1
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3


def _taps(coordinate: Tensor, size: int, mode: str, padding_mode: str, aligned: bool) -> list[tuple[Tensor, Tensor]]:
    """The pixels that contribute along one axis, each with its weight."""
    x = (coordinate + 1) / 2 * (size - 1) if aligned else ((coordinate + 1) * size - 1) / 2
    if mode != "bicubic":
        x = _bring_inside(x, size, padding_mode, aligned)
    left = x.detach().floor()
    if mode == "nearest":
        taps = [(x.detach().round(), x.floor() * 0 + 1)]
    elif mode == "bilinear":
        taps = [(left, left + 1 - x), (left + 1, x - left)]
    else:
        distances = {-1: x - left + 1, 0: x - left, 1: left + 1 - x, 2: left + 2 - x}
        taps = [
            (_bring_inside(left + i, size, padding_mode, aligned), _cubic(d, i in (0, 1))) for i, d in distances.items()
        ]
    result = []
    for pixel, weight in taps:
        outside = ~((pixel >= 0) & (pixel < size))
        result.append((pixel.masked_fill(outside, size).long(), weight.masked_fill(outside, 0)))
    return result


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Interpolates `input` at the (x, y) or (x, y, z) points of `grid`, which run from -1 to 1 across the image."""
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"grid_sample(): expected mode to be 'bilinear', 'nearest' or 'bicubic', but got: '{mode}'")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            f"grid_sample(): expected padding_mode 'zeros', 'border' or 'reflection', got '{padding_mode}'"
        )
    rank, aligned = input.dim() - 2, _corners(align_corners)
    if rank not in (2, 3) or grid.dim() != input.dim() or (grid.size(0), grid.size(-1)) != (input.size(0), rank):
        raise RuntimeError(f"grid_sampler(): a grid of shape {grid.shape} does not fit an input of {input.shape}")
    if grid.dtype != input.dtype:
        raise RuntimeError(f"grid_sampler(): expected one dtype, but input has {input.dtype} and grid {grid.dtype}")

    sizes, wide = input.shape[2:], torch.promote_types(input.dtype, torch.float32)
    # Points outside read an extra row of zeros, at index `size`.
    pixels = torch.constant_pad_nd(input.to(wide), (0, 1) * rank).flatten(2)
    points = grid.to(wide).flatten(1, -2).unsqueeze(1)
    axes = [_taps(points[..., rank - 1 - i], sizes[i], mode, padding_mode, aligned) for i in range(rank)]
    result = pixels.new_zeros(())
    for (position, weight), *others in itertools.product(*axes):
        for size, (pixel, factor) in zip(sizes[1:], others, strict=True):
            position, weight = position * (size + 1) + pixel, weight * factor
        result = result + pixels.gather(2, position.expand(-1, input.size(1), -1)) * weight
    return result.unflatten(2, grid.shape[1:-1]).to(input.dtype)
