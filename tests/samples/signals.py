"""Fourier transforms, numerical calculus and statistics."""

import numpy as np
import scipy.fft

from .reductions import in_order
from .table import DEVICE, DTYPE, call, constant, op, positive, x

for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    kinds = "id" if name in ("rfft", "ihfft") else "idc"
    op(f"fft_{name}", kinds, getattr(scipy.fft, name), call(x(2, 6)), call(x(4, 2), 5, 0, "ortho"))
    op(
        f"fft_{name}2",
        kinds,
        getattr(scipy.fft, f"{name}2"),
        call(x(2, 3, 4)),
        call(x(3, 4), (4, 3), (1, 0), "forward"),
    )
    op(f"fft_{name}n", kinds, getattr(scipy.fft, f"{name}n"), call(x(2, 3, 4)), call(x(2, 3, 4), (3, 5), (2, 0)))
for name in ("fftfreq", "rfftfreq"):
    frequencies = getattr(np.fft, name)
    op(
        f"fft_{name}",
        "d",
        lambda n, d, of=frequencies, **_: of(n, d),
        *(call(n, 0.5, dtype=DTYPE, device=DEVICE) for n in (4, 5)),
    )
for name in ("fftshift", "ifftshift"):
    op(f"fft_{name}", "bifc", getattr(np.fft, name), call(x(3, 4)), call(x(2, 5), (1,)))


def stft(a, size, hop, length, window, return_complex):
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(a, size // 2, "reflect"), size)[::hop]
    return (np.fft.fft if np.iscomplexobj(a) else np.fft.rfft)(frames * window).T


def istft(spectra, size, hop, length, window):
    places = np.arange(spectra.shape[1])[:, None] * hop + np.arange(size)
    frames = np.fft.irfft(spectra.T, size) * window
    weights = np.broadcast_to(window**2, frames.shape)
    total, cover = (np.bincount(places.ravel(), each.ravel()) for each in (frames, weights))
    return (total / cover)[size // 2 : -size // 2]


def cumulative_trapezoid(a, places=None, dx=1):
    return np.cumsum((a[:, 1:] + a[:, :-1]) / 2 * (dx if places is None else np.diff(places)), 1)


def gradient(a, spacing, dim, edge_order=1):
    result = np.gradient(a, *(spacing if isinstance(spacing, list) else [spacing]), axis=dim, edge_order=edge_order)
    return list(result) if len(dim) > 1 else [result]


op(
    "stft",
    "dc",
    lambda *args, center, **kwargs: stft(*args, **kwargs),
    call(x(11), 4, 2, 4, positive(4), center=True, return_complex=True),
)
op("istft", "c", istft, call(x(3, 5), 4, 2, 4, np.array([0.5, 1, 1.5, 0.75])))
op("trapezoid", "ifc", np.trapezoid, call(x(2, 5), x(5)), call(x(2, 5), dx=2))
op("cumulative_trapezoid", "ifc", cumulative_trapezoid, call(x(2, 5), x(5)), call(x(2, 5), dx=2))
op(
    "gradient",
    "idc",
    gradient,
    call(x(3, 4), spacing=2, dim=(0, 1)),
    call(x(3, 4), spacing=[np.array([0.0, 1, 3, 4])], dim=(1,), edge_order=2),
)
op(
    "cov",
    "idc",
    lambda a, correction=1, **weights: np.cov(a, ddof=correction, **weights),
    call(x(3, 5)),
    call(x(2, 3), correction=0, fweights=np.array([1, 3, 2])),
)
op("corrcoef", "idc", np.corrcoef, call(x(3, 5)))
op(
    "histogram",
    "d",
    lambda a, bins, weight=None, **options: np.histogram(a, bins, weights=weight, **options),
    call(x(3, 13), in_order(5)),
    call(x(3, 13), 4, range=(-2.0, 2.0), weight=positive(3, 13), density=True),
    has_gradient=False,
)
op("_histogramdd_bin_edges", "d", lambda a, bins: list(np.histogramdd(a, bins)[1]), call(constant(x(9, 2)), (2, 3)))
op(
    "_histogramdd_from_bin_tensors",
    "d",
    lambda a, bins: np.histogramdd(a, bins)[0],
    call(x(19, 2), [in_order(3), in_order(4)]),
    has_gradient=False,
)
