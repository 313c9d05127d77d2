"""Groups of dtypes. For historical reasons, "all" leaves out bool and the half-precision types."""

from __future__ import annotations

import rushlight as torch

DTypes = tuple[torch.dtype, ...]


def floating_types_and(*dtypes: torch.dtype) -> DTypes:
    return (torch.float32, torch.float64, *dtypes)


def integral_types_and(*dtypes: torch.dtype) -> DTypes:
    return (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *dtypes)


def complex_types_and(*dtypes: torch.dtype) -> DTypes:
    return (torch.complex64, torch.complex128, *dtypes)


def floating_and_complex_types_and(*dtypes: torch.dtype) -> DTypes:
    return floating_types_and(*complex_types_and(*dtypes))


def all_types_and(*dtypes: torch.dtype) -> DTypes:
    return floating_types_and(*integral_types_and(*dtypes))


def all_types_and_complex_and(*dtypes: torch.dtype) -> DTypes:
    return all_types_and(*complex_types_and(*dtypes))


floating_types = floating_types_and
integral_types = integral_types_and
complex_types = complex_types_and
floating_and_complex_types = floating_and_complex_types_and
all_types = all_types_and
all_types_and_complex = all_types_and_complex_and
