"""What `autocast` and `record_function` mean in compiled code. They are known by name, which spares importing them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight.jit._control import branch
from rushlight.jit._statements import Switch
from rushlight.jit.frontend import NotSupportedError

if TYPE_CHECKING:
    from rushlight.jit._compiler import Compiler


def _autocast(
    compiler: Compiler, device_type: Any, dtype: Any = None, enabled: Any = True, cache_enabled: Any = None
) -> Switch:
    if not isinstance(device_type, str):
        raise NotSupportedError("autocast's device_type must be known while compiling")
    if device_type != "cpu":
        if torch.cuda.is_available():
            raise NotSupportedError("a graph can switch only the CPU's autocast; put this block around its call")
        return Switch(None)
    dtype = torch.get_autocast_dtype("cpu") if dtype is None else dtype
    return Switch("aten::set_autocast", branch(compiler.builder, enabled, lambda: dtype, lambda: None))


def _autocast_on(device_type: str) -> Callable[..., Switch]:
    def handler(compiler: Compiler, enabled: Any = True, dtype: Any = None, cache_enabled: Any = None) -> Switch:
        return _autocast(compiler, device_type, dtype, enabled)

    return handler


_HANDLERS: dict[str, Callable[..., Switch]] = {
    "amp.autocast_mode.autocast": _autocast,
    "cpu.amp.autocast": _autocast_on("cpu"),
    "cuda.amp.autocast": _autocast_on("cuda"),
    "profiler.record_function": lambda compiler, name, args=None: Switch(None),
}


def handler_for(callee: object) -> Callable[..., Switch] | None:
    if not isinstance(callee, type):
        return None
    package, _, path = f"{callee.__module__}.{callee.__name__}".partition(".")
    return _HANDLERS.get(path) if package in ("rushlight", "torch") else None
