from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor


def _interval(dtype: torch.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    """The half-open interval to draw from: the one asked for, cut to what `dtype` holds."""
    is_integral = not (dtype.is_floating_point or dtype.is_complex)
    if dtype == torch.bool:
        lowest, limit, default = 0.0, 2.0, (0, 2)
    elif is_integral:
        # The upper bound is passed on as an int64.
        lowest, limit = torch.iinfo(dtype).min, min(torch.iinfo(dtype).max + 1, 2**63 - 1)
        default = (-9, 10)
    else:
        lowest, limit, default = torch.finfo(dtype).min, torch.finfo(dtype).max, (-9, 9)
    low, high = default[0] if low is None else low, default[1] if high is None else high
    if math.isnan(low) or math.isnan(high):
        raise ValueError(f"`low` and `high` cannot be NaN, but got low={low} and high={high}")
    if low > high or (low == high and is_integral):
        raise ValueError(f"`low` must be less than `high`, but got {low} >= {high}")
    if high < lowest or low >= limit:
        raise ValueError(
            f"The value interval specified by `low` and `high` is [{low}, {high}), "
            f"but {dtype} only supports [{lowest}, {limit})"
        )
    low, high = max(low, lowest), min(high, limit)
    return (math.ceil(low), math.ceil(high)) if is_integral else (low, high)


def _draw(shape: Sequence[int], dtype: torch.dtype, device: str | torch.device, low: float, high: float) -> Tensor:
    if not (dtype.is_floating_point or dtype.is_complex):
        return torch.randint(int(low), int(high), shape, dtype=dtype, device=device)
    result = torch.empty(shape, dtype=torch.float32 if dtype.itemsize == 1 else dtype, device=device)
    parts = torch.view_as_real(result) if dtype.is_complex else result
    if high - low >= torch.finfo(parts.dtype).max:  # uniform_() needs the width to fit the dtype.
        parts.uniform_(low / 2, high / 2).mul_(2)
    else:
        parts.uniform_(low, high)
    return result.to(dtype)


def make_tensor(
    *shape: int | Sequence[int],
    dtype: torch.dtype,
    device: str | torch.device,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """A tensor of values drawn uniformly from [low, high), which is about -9 to 9 by default.

    The parts of a complex number are drawn separately. `noncontiguous` leaves a gap after each element, and
    `exclude_zero` replaces zeros with the dtype's smallest positive normal value.
    """
    sizes: list[Any] = list(shape[0]) if len(shape) == 1 and isinstance(shape[0], Sequence) else list(shape)
    is_integral = not (dtype.is_floating_point or dtype.is_complex)
    if noncontiguous and memory_format is not None:
        raise ValueError("The parameters `noncontiguous` and `memory_format` are mutually exclusive, but got both")
    if requires_grad and is_integral:
        raise ValueError(
            f"`requires_grad=True` is not supported for boolean and integral dtypes, but got dtype={dtype}"
        )

    has_gaps = noncontiguous and math.prod(sizes) > 1
    result = _draw([*sizes[:-1], 2 * sizes[-1]] if has_gaps else sizes, dtype, device, *_interval(dtype, low, high))
    if exclude_zero:
        result = torch.where(result == 0, result.new_full((), 1 if is_integral else torch.finfo(dtype).tiny), result)
    if has_gaps:
        result = result[..., ::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    return result.detach().requires_grad_(requires_grad)
