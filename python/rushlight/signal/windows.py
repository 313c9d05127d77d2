"""Window functions.

Each gives `M` samples of a curve whose peak is 1. A symmetric window includes both ends of the curve, and suits filter
design. With `sym=False` it is periodic: the last of `M + 1` samples is dropped, which suits spectral analysis.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


class _Grid(NamedTuple):
    offsets: Tensor  # Each sample's distance from the middle.
    span: int  # From one end of the curve to the other.
    is_symmetric: bool


def _window(curve: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Turns a function of a grid, and of its own keywords, into one that takes the arguments of all windows too."""

    def window(
        M: int,
        *,
        sym: bool = True,
        dtype: torch.dtype | None = None,
        layout: torch.layout = torch.strided,
        device: torch.device | str | None = None,
        requires_grad: bool = False,
        **own: Any,
    ) -> Tensor:
        dtype = dtype or torch.get_default_dtype()
        if M < 0:
            raise ValueError(f"a window requires non-negative window length, got M={M}")
        if layout is not torch.strided:
            raise ValueError(f"a window is implemented for strided tensors only, got: {layout}")
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"a window expects float32 or float64 dtypes, got: {dtype}")
        span = M - 1 if sym or M == 1 else M
        offsets = torch.arange(M, dtype=torch.float64, device=device) - span / 2
        return curve(_Grid(offsets, span, sym), **own).to(dtype).requires_grad_(requires_grad)

    length, *shared, _ = inspect.signature(window).parameters.values()
    _, *particular = inspect.signature(curve).parameters.values()
    vars(window)["__signature__"] = inspect.signature(window).replace(parameters=[length, *particular, *shared])
    return functools.update_wrapper(window, curve)


@_window
def bartlett(grid: _Grid) -> Tensor:
    """A triangle."""
    return 1 - 2 * grid.offsets.abs() / max(grid.span, 1)


@_window
def cosine(grid: _Grid) -> Tensor:
    """Half a period of a sine, whose zeros lie half a sample beyond the ends."""
    return torch.cos(grid.offsets * math.pi / (grid.span + 1))


@_window
def exponential(grid: _Grid, *, center: float | None = None, tau: float = 1.0) -> Tensor:
    """Falls by a factor of e every `tau` samples from `center`, which a periodic window may choose."""
    if tau <= 0:
        raise ValueError(f"Tau must be positive, got: {tau} instead.")
    if grid.is_symmetric and center is not None:
        raise ValueError("Center must be None for symmetric windows")
    return torch.exp((grid.offsets if center is None else grid.offsets + (grid.span / 2 - center)).abs() / -tau)


@_window
def gaussian(grid: _Grid, *, std: float = 1.0) -> Tensor:
    """A bell with a standard deviation of `std` samples."""
    if std <= 0:
        raise ValueError(f"Standard deviation must be positive, got: {std} instead.")
    return torch.exp(-0.5 * (grid.offsets / std) ** 2)


@_window
def kaiser(grid: _Grid, *, beta: float = 12.0) -> Tensor:
    """A larger `beta` gives lower side lobes and a wider main lobe."""
    if beta < 0:
        raise ValueError(f"beta must be non-negative, got: {beta} instead.")
    # I0(y) / I0(beta), from the scaled function, which does not overflow.
    y = beta * torch.sqrt(1 - (2 * grid.offsets / max(grid.span, 1)) ** 2)
    return torch.special.i0e(y) / torch.special.i0e(y.new_full((), beta)) * torch.exp(y - beta)


def _harmonics(grid: _Grid, *weights: float) -> Tensor:
    x = grid.offsets
    if grid.span == 0:
        return torch.ones_like(x)
    frequencies = torch.arange(len(weights), dtype=x.dtype, device=x.device) * (2 * math.pi / grid.span)
    return (torch.cos(x[:, None] * frequencies) * x.new_tensor(weights)).sum(1)


@_window
def general_cosine(grid: _Grid, *, a: Sequence[float]) -> Tensor:
    """The sum of the harmonics of a cosine that peaks in the middle, weighted by `a` from the constant term up."""
    if not isinstance(a, (list, tuple)):
        raise TypeError(f"Coefficients must be a list/tuple, got: {type(a).__name__}")
    if not a:
        raise ValueError("Coefficients cannot be empty")
    return _harmonics(grid, *a)


@_window
def general_hamming(grid: _Grid, *, alpha: float = 0.54) -> Tensor:
    """A cosine raised by `alpha`."""
    return _harmonics(grid, alpha, 1 - alpha)


@_window
def hamming(grid: _Grid) -> Tensor:
    """A cosine raised so as to cancel the first side lobe."""
    return _harmonics(grid, 0.54, 0.46)


@_window
def hann(grid: _Grid) -> Tensor:
    """A cosine raised so that its ends are zero."""
    return _harmonics(grid, 0.5, 0.5)


@_window
def blackman(grid: _Grid) -> Tensor:
    """Blackman's sum of three cosines."""
    return _harmonics(grid, 0.42, 0.5, 0.08)


@_window
def nuttall(grid: _Grid) -> Tensor:
    """Nuttall's sum of four cosines with the lowest side lobes."""
    return _harmonics(grid, 0.3635819, 0.4891775, 0.1365995, 0.0106411)
