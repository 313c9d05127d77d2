"""Window functions.

Each gives `M` samples of a curve whose peak is 1. A symmetric window includes both ends of the curve, and suits filter
design. With `sym=False` it is periodic: the last of `M + 1` samples is dropped, which suits spectral analysis.
"""

from __future__ import annotations

import math

import rushlight as torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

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


def _sample(
    curve: Callable[[Tensor, int], Tensor],
    length: int,
    sym: bool,
    dtype: torch.dtype | None,
    layout: torch.layout,
    device: torch.device | str | None,
    requires_grad: bool,
) -> Tensor:
    """`curve` takes the samples' distances from the middle, and the distance from one end to the other."""
    dtype = dtype or torch.get_default_dtype()
    if length < 0:
        raise ValueError(f"a window requires non-negative window length, got M={length}")
    if layout is not torch.strided:
        raise ValueError(f"a window is implemented for strided tensors only, got: {layout}")
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"a window expects float32 or float64 dtypes, got: {dtype}")
    span = length - 1 if sym or length == 1 else length
    offsets = torch.arange(length, dtype=torch.float64, device=device) - span / 2
    return curve(offsets, span).to(dtype).requires_grad_(requires_grad)


def bartlett(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A triangle."""
    return _sample(lambda x, span: 1 - 2 * x.abs() / max(span, 1), M, sym, dtype, layout, device, requires_grad)


def cosine(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Half a period of a sine, whose zeros lie half a sample beyond the ends."""
    return _sample(lambda x, span: torch.cos(x * math.pi / (span + 1)), M, sym, dtype, layout, device, requires_grad)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Falls by a factor of e every `tau` samples from `center`, which a periodic window may choose."""
    if tau <= 0:
        raise ValueError(f"Tau must be positive, got: {tau} instead.")
    if sym and center is not None:
        raise ValueError("Center must be None for symmetric windows")

    def curve(x: Tensor, span: int) -> Tensor:
        return torch.exp((x if center is None else x + (span / 2 - center)).abs() / -tau)

    return _sample(curve, M, sym, dtype, layout, device, requires_grad)


def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A bell with a standard deviation of `std` samples."""
    if std <= 0:
        raise ValueError(f"Standard deviation must be positive, got: {std} instead.")
    return _sample(lambda x, _: torch.exp(-0.5 * (x / std) ** 2), M, sym, dtype, layout, device, requires_grad)


def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A larger `beta` gives lower side lobes and a wider main lobe."""
    if beta < 0:
        raise ValueError(f"beta must be non-negative, got: {beta} instead.")

    def curve(x: Tensor, span: int) -> Tensor:
        # I0(y) / I0(beta), from the scaled function, which does not overflow.
        y = beta * torch.sqrt(1 - (2 * x / max(span, 1)) ** 2)
        return torch.special.i0e(y) / torch.special.i0e(y.new_full((), beta)) * torch.exp(y - beta)

    return _sample(curve, M, sym, dtype, layout, device, requires_grad)


def general_cosine(
    M: int,
    *,
    a: Sequence[float],
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The sum of the harmonics of a cosine that peaks in the middle, weighted by `a` from the constant term up."""
    if not isinstance(a, (list, tuple)):
        raise TypeError(f"Coefficients must be a list/tuple, got: {type(a).__name__}")
    if not a:
        raise ValueError("Coefficients cannot be empty")

    def curve(x: Tensor, span: int) -> Tensor:
        if span == 0:
            return torch.ones_like(x)
        harmonics = torch.arange(len(a), dtype=x.dtype, device=x.device) * (2 * math.pi / span)
        return (torch.cos(x[:, None] * harmonics) * torch.tensor(a, dtype=x.dtype, device=x.device)).sum(1)

    return _sample(curve, M, sym, dtype, layout, device, requires_grad)


def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A cosine raised by `alpha`."""
    return general_cosine(
        M, a=[alpha, 1 - alpha], sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def hamming(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A cosine raised so as to cancel the first side lobe."""
    return general_hamming(M, sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad)


def hann(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A cosine raised so that its ends are zero."""
    return general_hamming(
        M, alpha=0.5, sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def blackman(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Blackman's sum of three cosines."""
    return general_cosine(
        M, a=[0.42, 0.5, 0.08], sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def nuttall(
    M: int,
    *,
    sym: bool = True,
    dtype: torch.dtype | None = None,
    layout: torch.layout = torch.strided,
    device: torch.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Nuttall's sum of four cosines with the lowest side lobes."""
    return general_cosine(
        M,
        a=[0.3635819, 0.4891775, 0.1365995, 0.0106411],
        sym=sym,
        dtype=dtype,
        layout=layout,
        device=device,
        requires_grad=requires_grad,
    )
