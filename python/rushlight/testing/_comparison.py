"""Compares tensors, numbers and nests of them, and says where they differ."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import rushlight as torch
from rushlight import Tensor

Message = str | Callable[[str], str] | None

# (rtol, atol). Every other dtype is compared exactly.
_TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex32: (1e-3, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.complex128: (1e-7, 1e-7),
}
_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


class MismatchError(Exception):
    """Why two values differ. `path` grows as this leaves the containers that they were in."""

    path = ""


def _require_same(attribute: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise MismatchError(f"The values for attribute '{attribute}' do not match: {actual} != {expected}.")


def _number_type(value: object) -> type | None:
    return next((kind for kind in _NUMBER_DTYPES if isinstance(value, kind)), None)


def _dense_values(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def _as_array(tensor: Tensor) -> np.ndarray:
    """The values exactly, in a dtype that NumPy has. NumPy judges them, so that no operator vouches for itself."""
    if tensor.is_complex() or tensor.is_floating_point():
        tensor = tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
    return tensor.resolve_conj().resolve_neg().numpy()


@dataclass(frozen=True)
class Comparison:
    """What counts as equal. A subclass may accept more kinds of value by overriding `compare`."""

    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    allow_subclasses: bool = True
    check_device: bool = True
    check_dtype: bool = True
    check_layout: bool = True
    check_stride: bool = False

    def require(self, actual: Any, expected: Any, msg: Message) -> None:
        """Raises AssertionError unless the two are equal."""
        __tracebackhide__ = True
        if (self.rtol is None) != (self.atol is None):
            missing = "rtol" if self.rtol is None else "atol"
            raise ValueError(f"Both 'rtol' and 'atol' must be either specified or omitted, but got no {missing}.")
        try:
            self.compare(actual, expected)
        except MismatchError as mismatch:
            text = str(mismatch) + (f"\n\nThe failure occurred for item {mismatch.path}" if mismatch.path else "")
            raise AssertionError(msg(text) if callable(msg) else text if msg is None else msg) from None

    def compare(self, actual: Any, expected: Any) -> None:
        actual, expected = (x.item() if isinstance(x, np.generic) else x for x in (actual, expected))
        pair = (actual, expected)
        if all(isinstance(x, Sequence) and not isinstance(x, (str, bytes)) for x in pair):
            if len(actual) != len(expected):
                raise MismatchError(f"The length of the sequences mismatch: {len(actual)} != {len(expected)}")
            self._compare_items(actual, expected, range(len(actual)))
        elif all(isinstance(x, Mapping) for x in pair):
            if actual.keys() != expected.keys():
                raise MismatchError(
                    "The keys of the mappings do not match:\n"
                    f"Missing keys in the actual mapping: {[key for key in expected if key not in actual]}\n"
                    f"Additional keys in the actual mapping: {[key for key in actual if key not in expected]}"
                )
            self._compare_items(actual, expected, list(actual))
        elif actual is None or expected is None:
            if actual is not expected:
                raise MismatchError(f"None mismatch: {actual} is not {expected}")
        elif all(map(_number_type, pair)):
            self.compare_numbers(actual, expected)
        elif self._are_related_arrays(actual, expected):
            self.compare_tensors(*(torch.tensor(x) if isinstance(x, np.ndarray) else x for x in pair))
        else:
            self.compare_others(actual, expected)

    def compare_others(self, actual: Any, expected: Any) -> None:
        raise TypeError(f"No comparison pair was able to handle inputs of type {type(actual)} and {type(expected)}.")

    def compare_numbers(self, actual: complex, expected: complex) -> None:
        if self.check_dtype and _number_type(actual) is not _number_type(expected):
            raise MismatchError(f"The (d)types do not match: {type(actual)} != {type(expected)}.")
        if actual == expected:
            return
        if isinstance(actual, bool) and isinstance(expected, bool):
            raise MismatchError(f"Booleans mismatch: {actual} is not {expected}")
        rtol, atol = self.tolerances(*(_NUMBER_DTYPES[_number_type(x) or float] for x in (actual, expected)))
        if self.equal_nan and cmath.isnan(actual) and cmath.isnan(expected):
            return
        distance = abs(actual - expected)
        if not (math.isfinite(distance) and distance <= atol + rtol * abs(expected)):
            raise MismatchError(
                f"Scalars are not {'close' if rtol or atol else 'equal'}!\n\n"
                f"Expected {expected} but got {actual}.\n"
                f"Absolute difference: {distance}{_allowance(atol, rtol, atol)}\n"
                f"Relative difference: {distance / abs(expected) if expected else math.inf}"
                f"{_allowance(rtol, rtol, atol)}"
            )

    def compare_tensors(self, actual: Tensor, expected: Tensor) -> None:
        _require_same("shape", actual.shape, expected.shape)
        _require_same("is_quantized", actual.is_quantized, expected.is_quantized)
        if self.check_layout:
            _require_same("layout", actual.layout, expected.layout)
        if self.check_stride and actual.layout == expected.layout == torch.strided:
            _require_same("stride()", actual.stride(), expected.stride())
        if self.check_device:
            _require_same("device", actual.device, expected.device)
        if self.check_dtype:
            _require_same("dtype", actual.dtype, expected.dtype)
        if actual.is_meta or expected.is_meta:
            return
        actual, expected = _dense_values(actual), _dense_values(expected)
        with np.errstate(all="ignore"):
            self._compare_arrays(_as_array(actual), _as_array(expected), *self.tolerances(actual.dtype, expected.dtype))

    def _compare_arrays(self, actual: np.ndarray, expected: np.ndarray, rtol: float, atol: float) -> None:
        # Equality comes first: it is all that infinities, and integers past float64's precision, can pass by.
        matches = np.asarray(actual == expected)
        if matches.all():
            return
        distance = _distance(actual, expected)
        magnitude = np.abs(expected.astype(np.result_type(expected, np.float64)))
        if rtol or atol:
            matches = matches | (np.isfinite(distance) & (distance <= atol + rtol * magnitude))
        if self.equal_nan:
            matches = matches | (np.isnan(actual) & np.isnan(expected))
        if matches.all():
            return
        if actual.ndim == 0:
            Comparison(rtol, atol, check_dtype=False).compare_numbers(actual.item(), expected.item())
        count = matches.size - np.count_nonzero(matches)
        lines = [
            f"Tensor-likes are not {'close' if rtol or atol else 'equal'}!\n",
            f"Mismatched elements: {count} / {matches.size} ({count / matches.size:.1%})",
        ]
        for kind, errors, limit in (("absolute", distance, atol), ("relative", distance / magnitude, rtol)):
            worst = np.unravel_index(np.where(matches, 0, errors).argmax(), matches.shape)
            place = tuple(map(int, worst))
            lines.append(f"Greatest {kind} difference: {errors[worst]} at index {place}{_allowance(limit, rtol, atol)}")
        raise MismatchError("\n".join(lines))

    def _compare_items(self, actual: Any, expected: Any, keys: Sequence[Any]) -> None:
        for key in keys:
            try:
                self.compare(actual[key], expected[key])
            except MismatchError as mismatch:
                mismatch.path = f"[{key!r}]{mismatch.path}"
                raise

    def _are_related_arrays(self, actual: object, expected: object) -> bool:
        if not any(isinstance(actual, kind) and isinstance(expected, kind) for kind in (Tensor, np.ndarray)):
            return False
        return self.allow_subclasses or type(actual) is type(expected)

    def tolerances(self, *dtypes: torch.dtype) -> tuple[float, float]:
        if self.rtol is not None and self.atol is not None:
            return self.rtol, self.atol
        rtols, atols = zip(*(_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), strict=True)
        return max(rtols), max(atols)


def _distance(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if np.result_type(actual, expected).kind in "fc":
        return np.asarray(np.abs(actual - expected))
    return np.asarray(np.maximum(actual, expected).astype(np.uint64) - np.minimum(actual, expected).astype(np.uint64))


def _allowance(limit: float, rtol: float, atol: float) -> str:
    return f" (up to {limit} allowed)" if rtol or atol else ""


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: Message = None,
) -> None:
    """Raises AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)` for every element.

    The two may be tensors, arrays, numbers, or sequences and mappings of those. Give both tolerances or neither: the
    defaults follow the dtype, and are zero for integers. Sparse and quantized tensors are compared by the values that
    they stand for. `msg` replaces the message, or is a function that rewrites it.
    """
    __tracebackhide__ = True
    rules = Comparison(rtol, atol, equal_nan, allow_subclasses, check_device, check_dtype, check_layout, check_stride)
    rules.require(actual, expected, msg)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older, looser form of `assert_close`: it takes anything that makes a tensor, and ignores the dtypes."""
    __tracebackhide__ = True
    actual = torch.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else torch.tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        defaults = {torch.float16: (1e-3, 1e-3), torch.float32: (1e-4, 1e-5), torch.float64: (1e-5, 1e-8)}
        rtol, atol = max(defaults.get(x.dtype, (0.0, 0.0)) for x in (actual, expected))
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None)
