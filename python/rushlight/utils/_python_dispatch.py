"""`__torch_dispatch__`: lets a tensor subclass, or a mode, take over operators below autograd."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.overrides import _by_precedence, _each_argument


class _Local(threading.local):
    def __init__(self) -> None:
        self.modes: list[TorchDispatchMode] = []


_local = _Local()


def _push_mode(mode: TorchDispatchMode) -> None:
    _local.modes.append(mode)
    _C._set_has_dispatch_modes(True)


def _pop_mode() -> TorchDispatchMode:
    mode = _local.modes.pop()
    _C._set_has_dispatch_modes(bool(_local.modes))
    return mode


def _get_current_dispatch_mode() -> TorchDispatchMode | None:
    return _local.modes[-1] if _local.modes else None


def _get_current_dispatch_mode_stack() -> list[TorchDispatchMode]:
    return list(_local.modes)


def _len_torch_dispatch_stack() -> int:
    return len(_local.modes)


def is_in_torch_dispatch_mode(include_infra_modes: bool = True) -> bool:
    return bool(_local.modes)


@contextlib.contextmanager
def _pop_mode_temporarily() -> Iterator[TorchDispatchMode]:
    mode = _pop_mode()
    try:
        yield mode
    finally:
        _push_mode(mode)


@contextlib.contextmanager
def _disable_current_modes() -> Iterator[list[TorchDispatchMode]]:
    modes = [_pop_mode() for _ in range(len(_local.modes))]
    try:
        yield modes
    finally:
        for mode in reversed(modes):
            _push_mode(mode)


class TorchDispatchMode:
    """Within it, every operator on this thread, in backward too, goes to `__torch_dispatch__`.

    The handler's own calls go to the outer modes, unless it enters this one again.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_dispatch__")

    def __enter__(self) -> Any:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _pop_mode()


class BaseTorchDispatchMode(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def _dispatch(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Offers a call to the innermost mode and then to the subclasses; with neither, runs the kernel."""
    tensors = (value for value in _each_argument(args, kwargs) if isinstance(value, Tensor))
    subclassed = _by_precedence(filter(_C._has_torch_dispatch, tensors))
    if (not subclassed and not _local.modes) or _C._suppressed_layers() & _C._PYTHON_LAYER:
        return op._run_kernel(args, kwargs)
    types = tuple(map(type, subclassed))
    if _local.modes:
        mode = _pop_mode()
        try:
            rule = op._dispatch_rules.get(type(mode))
            result = rule(mode, op, types, args, kwargs) if rule else mode.__torch_dispatch__(op, types, args, kwargs)
        finally:
            _push_mode(mode)
        if result is not NotImplemented:
            return result
    for tensor in subclassed:
        rule = op._dispatch_rules.get(type(tensor))
        result = (
            rule(type(tensor), op, types, args, kwargs) if rule else tensor.__torch_dispatch__(op, types, args, kwargs)
        )
        if result is not NotImplemented:
            return result
    raise TypeError(
        f"Multiple dispatch failed for 'torch.ops.{op}'; all __torch_dispatch__ handlers returned NotImplemented: "
        f"no implementation found on types {list(types)}"
    )


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether `t` is a tensor subclass that can be taken apart into its inner tensors and put together again."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def return_and_correct_aliasing(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
    """What a wrapper subclass should return for `func`: the arguments that it wrote to, or else `out`."""
    schema = func._schema
    if not schema.returns or not all(result.is_write for result in schema.returns):
        return out
    given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
    written = tuple(given[argument.name] for argument in schema.arguments if argument.is_write)
    return written[0] if len(schema.returns) == 1 else written
