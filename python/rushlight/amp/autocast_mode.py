"""`autocast`. Which operators it affects is listed in src/rush/ops/autocast.cpp."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight import _C

_Function = Callable[..., Any]
_DEVICE_TYPES = ("cpu", "cuda")


def is_autocast_available(device_type: str) -> bool:
    return torch.device(device_type).type != "meta"


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    return device_type in _DEVICE_TYPES and _C._is_autocast_enabled(device_type == "cuda")


def set_autocast_enabled(device_type: str, enabled: bool) -> None:
    if device_type in _DEVICE_TYPES:
        _C._set_autocast_enabled(enabled, device_type == "cuda")


def get_autocast_dtype(device_type: str) -> torch.dtype:
    return _C._autocast_dtype(device_type == "cuda") if device_type in _DEVICE_TYPES else torch.float16


def set_autocast_dtype(device_type: str, dtype: torch.dtype) -> None:
    if device_type in _DEVICE_TYPES:
        _C._set_autocast_dtype(dtype, device_type == "cuda")


def is_autocast_cache_enabled() -> bool:
    """Whether a weight is converted once in the outermost `autocast` block, and again only after it is written."""
    return bool(_C._is_autocast_cache_enabled())


def set_autocast_cache_enabled(enabled: bool) -> None:
    _C._set_autocast_cache_enabled(enabled)


def clear_autocast_cache() -> None:
    _C._clear_autocast_cache()


class _Nesting(threading.local):
    depth = 0


_nesting = _Nesting()


def autocast_increment_nesting() -> int:
    _nesting.depth += 1
    return _nesting.depth


def autocast_decrement_nesting() -> int:
    _nesting.depth -= 1
    return _nesting.depth


set_autocast_cpu_enabled = functools.partial(set_autocast_enabled, "cpu")
set_autocast_cpu_dtype = functools.partial(set_autocast_dtype, "cpu")
set_autocast_gpu_dtype = functools.partial(set_autocast_dtype, "cuda")
is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


class autocast(contextlib.ContextDecorator):
    """A context or decorator in which products and convolutions run in `dtype`, and losses in float32.

    As in PyTorch, asking for an absent kind of device, or for a dtype that is not of half precision, only warns.
    """

    def __init__(
        self,
        device_type: str,
        dtype: torch.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"Expected `device_type` of type `str`, got: `{type(device_type)}`")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"User specified an unsupported autocast device_type '{device_type}'")
        self.device = device_type = device_type.partition(":")[0]
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        if enabled and device_type != "cpu" and not (device_type == "cuda" and torch.cuda.is_available()):
            warnings.warn(f"{device_type.upper()} is not available. Disabling autocast.", stacklevel=2)
            enabled = False
        if self.fast_dtype not in (torch.bfloat16, torch.float16):
            if enabled:
                warnings.warn(
                    f"{device_type.upper()} autocast does not support {dtype}. Disabling autocast.", stacklevel=2
                )
            enabled, self.fast_dtype = False, get_autocast_dtype(device_type)
        self._enabled = enabled
        self._cache_enabled = is_autocast_cache_enabled() if cache_enabled is None else cache_enabled
        self._outer: list[tuple[bool, torch.dtype, bool]] = []

    def _recreate_cm(self) -> autocast:
        """A decorated function may be running on several threads."""
        return autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled)

    def _set(self, enabled: bool, dtype: torch.dtype, cache_enabled: bool) -> None:
        set_autocast_enabled(self.device, enabled)
        set_autocast_dtype(self.device, dtype)
        set_autocast_cache_enabled(cache_enabled)

    def __enter__(self) -> autocast:
        self._outer.append(
            (is_autocast_enabled(self.device), get_autocast_dtype(self.device), is_autocast_cache_enabled())
        )
        self._set(self._enabled, self.fast_dtype, self._cache_enabled)
        autocast_increment_nesting()
        return self

    def __exit__(self, *exception: object) -> None:
        if autocast_decrement_nesting() == 0:
            clear_autocast_cache()
        self._set(*self._outer.pop())


def as_it_is_now(device_type: str = "cpu") -> autocast:
    """A context that brings back the present settings."""
    return autocast(device_type, get_autocast_dtype(device_type), is_autocast_enabled(device_type))


def _cast(value: Any, device_type: str, dtype: torch.dtype) -> Any:
    def convert(tensor: torch.Tensor) -> torch.Tensor:
        is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64 and tensor.device.type == device_type
        return tensor.to(dtype) if is_eligible else tensor

    from rushlight.utils._pytree import tree_map_only

    return tree_map_only(torch.Tensor, convert, value)


def custom_fwd(fwd: _Function | None = None, *, device_type: str, cast_inputs: torch.dtype | None = None) -> Any:
    """Decorates an autograd function's `forward`. With `cast_inputs`, it runs in that dtype rather than in autocast."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx._autocast = as_it_is_now(device_type)
        if cast_inputs is not None and is_autocast_enabled(device_type):
            ctx._autocast = autocast(device_type, enabled=False)
            args, kwargs = _cast((args, kwargs), device_type, cast_inputs)
        with ctx._autocast:
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: _Function | None = None, *, device_type: str) -> Any:
    """Decorates an autograd function's `backward`, which then runs with the settings that `forward` had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *grads)

    return backward
