"""A `unittest.TestCase` that understands tensors, and what goes with it."""

from __future__ import annotations

import functools
import random
import sys
import unittest
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rushlight as torch
from rushlight import Tensor
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.testing._comparison import Comparison, Message, MismatchError

__all__ = [
    "IS_LINUX",
    "IS_MACOS",
    "IS_WINDOWS",
    "TestCase",
    "gradcheck",
    "gradgradcheck",
    "numpy_to_torch_dtype_dict",
    "run_tests",
    "suppress_warnings",
    "torch_to_numpy_dtype_dict",
]

IS_LINUX = sys.platform == "linux"
IS_MACOS = sys.platform == "darwin"
IS_WINDOWS = sys.platform == "win32"
SEED = 1234

_NUMPY_TYPES = [np.bool_, np.uint8, np.uint16, np.uint32, np.uint64, np.int8, np.int16, np.int32, np.int64]
_NUMPY_TYPES += [np.float16, np.float32, np.float64, np.complex64, np.complex128]
numpy_to_torch_dtype_dict = {kind: getattr(torch, np.dtype(kind).name) for kind in _NUMPY_TYPES}
torch_to_numpy_dtype_dict = {dtype: kind for kind, dtype in numpy_to_torch_dtype_dict.items()}


def run_tests(argv: list[str] | None = None) -> None:
    unittest.main(argv=argv)


def suppress_warnings(test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def quietly(*args: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return test(*args, **kwargs)

    return quietly


class _LenientComparison(Comparison):
    """Also compares a tensor with an array, a list or a number, numbers of any types, and other objects by `==`."""

    def compare_numbers(self, actual: complex, expected: complex) -> None:
        Comparison(self.rtol, self.atol, self.equal_nan, check_dtype=False).compare_numbers(actual, expected)

    def compare_others(self, actual: Any, expected: Any) -> None:
        arrays = [x for x in (actual, expected) if isinstance(x, (Tensor, np.ndarray))]
        if not arrays:
            if actual != expected:
                raise MismatchError(f"Object comparison failed: {actual!r} != {expected!r}")
            return
        tensor = torch.as_tensor(arrays[0])
        if any(isinstance(x, (int, float, complex)) for x in (actual, expected)):
            if tensor.numel() != 1:
                raise ValueError(f"Only a single element can be compared with a number, but got {tensor.numel()}")
            rules = Comparison(*self.tolerances(tensor.dtype), self.equal_nan, check_dtype=False)
            rules.compare_numbers(*(tensor.item() if x is arrays[0] else x for x in (actual, expected)))
            return
        self.compare_tensors(
            *(torch.as_tensor(x, dtype=tensor.dtype if isinstance(x, Sequence) else None) for x in (actual, expected))
        )


class TestCase(unittest.TestCase):
    """Seeds every generator before each test, and compares tensors with a tolerance."""

    def setUp(self) -> None:
        super().setUp()
        torch.manual_seed(SEED)
        random.seed(SEED)
        np.random.seed(SEED)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        msg: Message = None,
        *,
        atol: float | None = None,
        rtol: float | None = None,
        equal_nan: bool = True,
        exact_dtype: bool = True,
        exact_device: bool = False,
        exact_layout: bool = False,
        exact_stride: bool = False,
    ) -> None:
        __tracebackhide__ = True
        rules = _LenientComparison(rtol, atol, equal_nan, True, exact_device, exact_dtype, exact_layout, exact_stride)
        rules.require(x, y, (lambda text: f"{text}\n{msg}") if isinstance(msg, str) else msg)

    def assertNotEqual(self, x: Any, y: Any, msg: str | None = None, **options: Any) -> None:  # type: ignore[override]
        with self.assertRaises(AssertionError, msg=msg):
            self.assertEqual(x, y, **options)

    def compare_with_numpy(
        self,
        torch_fn: Callable[[Tensor], Any],
        np_fn: Callable[[np.ndarray], Any],
        tensor_like: Any,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        """Checks that the two functions agree on one input. NumPy gets bfloat16 as float32."""
        tensor = torch.as_tensor(tensor_like, dtype=dtype, device=device)
        is_widened = tensor.dtype == torch.bfloat16
        expected = np_fn((tensor.float() if is_widened else tensor).numpy(force=True))
        actual = torch_fn(tensor)
        self.assertEqual(actual.float() if is_widened else actual, expected, **options)
