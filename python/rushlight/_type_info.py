"""The numeric limits of each dtype."""

from __future__ import annotations

import rushlight as torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

__all__ = ["finfo", "iinfo"]

# The largest value, then the exponents of eps and of the smallest normal value, then the decimal digits kept.
_FLOAT_FORMATS = {
    "float64": ((2 - 2**-52) * 2.0**1023, -52, -1022, 15),
    "float32": ((2 - 2**-23) * 2.0**127, -23, -126, 6),
    "float16": (65504.0, -10, -14, 3),
    "bfloat16": ((2 - 2**-7) * 2.0**127, -7, -126, 2),
    "float8_e4m3fn": (448.0, -3, -6, 0),
    "float8_e4m3fnuz": (240.0, -3, -7, 0),
    "float8_e5m2": (57344.0, -2, -14, 0),
    "float8_e5m2fnuz": (57344.0, -3, -15, 0),  # PyTorch reports this eps, though the format's is 2**-2.
    "float8_e8m0fnu": (2.0**127, 0, -127, 0),
}
_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class _Limits:
    _shown: tuple[str, ...]
    bits: int
    dtype: str

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"attribute {name!r} of {type(self).__name__} is not writable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={getattr(self, name):g}" for name in self._shown)
        return f"{type(self).__name__}({numbers}, dtype={self.dtype})"


class finfo(_Limits):
    """The limits of a floating dtype, or of the parts of a complex one. With no argument, of the default dtype."""

    __module__ = "rushlight"
    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
    eps: float
    max: float
    min: float
    resolution: float
    smallest_normal: float
    tiny: float

    def __init__(self, type: torch.dtype | type | None = None) -> None:
        dtype = torch.get_default_dtype() if type is None else torch.float64 if type in (float, complex) else type
        name = _name(dtype) if isinstance(dtype, torch.dtype) else ""
        name = _PARTS.get(name, name)
        if name not in _FLOAT_FORMATS:
            raise TypeError(f"torch.finfo() requires a floating point input type, not {type!r}; see torch.iinfo")
        largest, eps_exponent, tiny_exponent, digits = _FLOAT_FORMATS[name]
        tiny = 2.0**tiny_exponent
        vars(self).update(
            bits=8 * getattr(torch, name).itemsize,
            dtype=name,
            eps=2.0**eps_exponent,
            max=largest,
            min=tiny if name == "float8_e8m0fnu" else -largest,
            resolution=1 / 10**digits,
            smallest_normal=tiny,
            tiny=tiny,
        )


class iinfo(_Limits):
    """The limits of an integer dtype."""

    __module__ = "rushlight"
    _shown = ("min", "max")
    max: int
    min: int

    def __init__(self, type: torch.dtype | type) -> None:
        dtype = torch.int64 if type is int else getattr(type, "integer", type)  # A quantized dtype names its own.
        if dtype is torch.bool:
            raise TypeError("torch.bool is not supported by torch.iinfo")
        if not isinstance(dtype, torch.dtype) or dtype.is_floating_point or dtype.is_complex:
            raise TypeError(f"torch.iinfo() requires an integer input type, not {type!r}; see torch.finfo")
        bits = 8 * dtype.itemsize
        least = -(2 ** (bits - 1)) if dtype.is_signed else 0
        vars(self).update(bits=bits, dtype=_name(dtype), min=least, max=least + 2**bits - 1)
