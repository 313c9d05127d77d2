"""The primitives of ops/fft.yaml, which NumPy's pocketfft computes."""

from __future__ import annotations

import warnings

import numpy as np

import rushlight as torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from rushlight import Tensor

# NumPy's name for each `normalization`, which depends on the direction.
_FORWARD_NORMS = ("backward", "ortho", "forward")
_INVERSE_NORMS = ("forward", "ortho", "backward")
_COMPLEX_DTYPES = {torch.float32: torch.complex64, torch.float64: torch.complex128}
_REAL_DTYPES = {whole: part for part, whole in _COMPLEX_DTYPES.items()}


def _transform(
    function: Callable[..., Any],
    x: Tensor,
    dims: Sequence[int],
    norm: str,
    dtype: torch.dtype,
    points: int,
    length: int,
) -> Tensor:
    """Along the last of `dims`, the transform is over `points`, and its result has `length` elements."""
    sizes = list(x.shape)
    counts = [*(sizes[d] for d in dims[:-1]), points]
    sizes[dims[-1]] = length
    if x.is_meta or x.numel() == 0:
        return x.new_empty(sizes, dtype=dtype)
    if x.is_cuda:
        warnings.warn("FFTs have no CUDA kernel, so they run on the CPU", stacklevel=1)
    with np.errstate(all="ignore"):
        array = function(x.numpy(force=True), counts, dims, norm)
    # The copy gives the result a storage of our own, which can be resized. NumPy 1 also needs the cast.
    return x.new_empty(sizes, dtype=dtype).copy_(torch.from_numpy(array))


def complex_to_complex(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    if not dims:
        return x.clone()
    function, norms = (np.fft.fftn, _FORWARD_NORMS) if forward else (np.fft.ifftn, _INVERSE_NORMS)
    points = x.size(dims[-1])
    return _transform(function, x, dims, norms[normalization], x.dtype, points, points)


def real_to_complex(x: Tensor, dims: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    points = x.size(dims[-1])
    function, length = (np.fft.rfftn, points // 2 + 1) if onesided else (np.fft.fftn, points)
    return _transform(function, x, dims, _FORWARD_NORMS[normalization], _COMPLEX_DTYPES[x.dtype], points, length)


def complex_to_real(x: Tensor, dims: Sequence[int], normalization: int, points: int) -> Tensor:
    return _transform(np.fft.irfftn, x, dims, _INVERSE_NORMS[normalization], _REAL_DTYPES[x.dtype], points, points)
