"""Assertions that libraries write so that a compiler can see them."""

from __future__ import annotations

from collections.abc import Callable

import rushlight as torch

_Message = Callable[[], object] | None


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _assert_async(tensor: torch.Tensor, assert_msg: str = "Expected Tensor with single nonzero value") -> None:
    _check(bool(tensor), lambda: assert_msg)


def _check_with(error_type: type[Exception], cond: bool, message: _Message = None) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"cond must be a bool, but got {type(cond)}")
    if not cond:
        raise error_type("Expected cond to be True, but got False." if message is None else str(message()))


def _check(cond: bool, message: _Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_is_size(i: int, message: _Message = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def _check_tensor_all_with(error_type: type[Exception], cond: torch.Tensor, message: _Message = None) -> None:
    _check_with(error_type, cond.is_meta or bool(cond.all()), message)


def _check_tensor_all(cond: torch.Tensor, message: _Message = None) -> None:
    _check_tensor_all_with(RuntimeError, cond, message)
