"""Padding, resizing and cutting images into patches."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight._C import _nn
from rushlight.nn import functional
from rushlight.nn.modules.utils import _pair, _repeat, _warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight.nn.common_types import _size_2_t

_NEAREST = {"nearest": "upsample_nearest{}d", "nearest-exact": "_upsample_nearest_exact{}d"}
# Each mode, with a number of dimensions that it resizes.
_KINDS = (
    *((mode, rank) for rank in (2, 1, 3) for mode in (*_NEAREST, "area")),
    *{"bilinear": 2, "bicubic": 2, "lanczos": 2, "linear": 1, "trilinear": 3}.items(),
)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Adds (before, after) elements to each dimension, last one first. `mode` may be reflect, replicate or circular."""
    return _nn.pad(input, pad, mode, value)


def _per_dimension(name: str, value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * rank
    if len(values) != rank:
        raise ValueError(
            f"Input and {name} must have the same number of spatial dimensions, but got {rank} and {value}"
        )
    return values


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after the batch and the channels, to `size` or by `scale_factor`."""
    rank = input.dim() - 2
    if align_corners is not None and (mode in _NEAREST or mode == "area"):
        raise ValueError("align_corners option can only be set with the modes linear, bilinear, bicubic and trilinear")
    if size is not None and scale_factor is not None:
        raise ValueError("only one of size or scale_factor should be defined")
    if size is None and scale_factor is None:
        raise ValueError("either size or scale_factor should be defined")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size.")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("Lanczos mode requires antialias=True, and does not support align_corners=True")
    if antialias and not (mode in ("bilinear", "bicubic", "lanczos") and rank == 2):
        raise ValueError("Anti-alias option is restricted to bilinear, bicubic and lanczos modes and 4-D tensors")
    # A search, not a look-up, so that a script gets a branch for each kind that it may meet.
    for kind in _KINDS:
        if mode == kind[0] and rank == kind[1]:
            return _resize(*kind, input, size, scale_factor, bool(align_corners), recompute_scale_factor, antialias)
    raise NotImplementedError(f"Got {input.dim()}D input, which mode '{mode}' does not support")


def _resize(
    mode: str, rank: int, input: Tensor, size: Any, scale_factor: Any, aligns: bool, recomputes: Any, antialias: bool
) -> Tensor:
    scales = None
    if size is not None:
        size = _per_dimension("size", size, rank)
    else:
        scales = _per_dimension("scale_factor", scale_factor, rank)
        if recomputes or mode == "area":
            size, scales = [math.floor(n * scale) for n, scale in zip(input.shape[2:], scales, strict=True)], None

    if mode == "area":
        return getattr(functional, f"adaptive_avg_pool{rank}d")(input, size)
    if mode in _NEAREST:
        return getattr(_nn, _NEAREST[mode].format(rank))(input, size, scales)
    if rank == 2 and (antialias or mode == "lanczos"):
        return getattr(_nn, f"_upsample_{mode}2d_aa")(input, size, aligns, scales)
    return getattr(_nn, f"upsample_{mode}{rank}d")(input, size, aligns, scales)


def upsample(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """The older spelling of `interpolate`."""
    _warn("`nn.functional.upsample` is deprecated. Use `nn.functional.interpolate` instead.")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """The older spelling of `interpolate(mode="nearest")`."""
    return upsample(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """The older spelling of `interpolate(mode="bilinear", align_corners=True)`."""
    return upsample(input, size, scale_factor, "bilinear", True)


def unfold(
    input: Tensor, kernel_size: _size_2_t, dilation: _size_2_t = 1, padding: _size_2_t = 0, stride: _size_2_t = 1
) -> Tensor:
    """Each sliding patch of (N, C, H, W) images as a column of an (N, C * patch size, patches) result."""
    return _nn.im2col(input, _pair(kernel_size), _pair(dilation), _pair(padding), _pair(stride))


def fold(
    input: Tensor,
    output_size: _size_2_t,
    kernel_size: _size_2_t,
    dilation: _size_2_t = 1,
    padding: _size_2_t = 0,
    stride: _size_2_t = 1,
) -> Tensor:
    """Adds the columns that `unfold` makes back into images."""
    return _nn.col2im(input, *(_repeat(value, 2) for value in (output_size, kernel_size, dilation, padding, stride)))
