"""Reading images at arbitrary coordinates."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.utils import _warn

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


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
    return torch.affine_grid_generator(theta, size, aligned)


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Interpolates `input` at the (x, y) or (x, y, z) points of `grid`, which run from -1 to 1 across the image."""
    if mode not in _MODES:
        raise ValueError(f"grid_sample(): expected mode to be 'bilinear', 'nearest' or 'bicubic', but got: '{mode}'")
    if padding_mode not in _PADDINGS:
        raise ValueError(
            f"grid_sample(): expected padding_mode 'zeros', 'border' or 'reflection', got '{padding_mode}'"
        )
    return torch.grid_sampler(input, grid, _MODES.index(mode), _PADDINGS.index(padding_mode), _corners(align_corners))
