"""Process-wide requests that Rushlight meets as it is. They are remembered, so that programs can restore them."""

from __future__ import annotations

from types import ModuleType, SimpleNamespace
from typing import Any

import rushlight as torch

_DEBUG_MODES = ("default", "warn", "error")
_state = SimpleNamespace(
    deterministic=False, warn_only=False, matmul_precision="highest", interop_threads=1, warn_always=False
)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """On the CPU, every operator is deterministic whether or not this is set."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms expects a bool, but got {type(mode).__name__}")
    _state.deterministic, _state.warn_only = mode, warn_only
    torch.cuda._backend.set_switch("is_deterministic", mode)


def are_deterministic_algorithms_enabled() -> bool:
    return bool(_state.deterministic)


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    return bool(_state.warn_only)


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    level = _DEBUG_MODES.index(debug_mode) if debug_mode in _DEBUG_MODES else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"invalid value of debug_mode, expected 0, 1, 2 or one of {_DEBUG_MODES}: {debug_mode!r}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    return 0 if not _state.deterministic else 1 if _state.warn_only else 2


def set_float32_matmul_precision(precision: str) -> None:
    """Anything but "highest" lets a GPU use TF32. The CPU computes in full float32, which satisfies every choice."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"{precision!r} is not one of 'highest', 'high', or 'medium'")
    _state.matmul_precision = precision
    torch.cuda._backend.set_switch("matmul_allows_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    return str(_state.matmul_precision)


def set_num_interop_threads(count: int, /) -> None:
    """An upper bound: operators never run beside one another unless the program starts threads."""
    if count <= 0:
        raise RuntimeError(f"set_num_interop_threads expects a positive integer, but got {count}")
    _state.interop_threads = count


def get_num_interop_threads() -> int:
    return int(_state.interop_threads)


def set_warn_always(b: bool, /) -> None:
    """Only Python's filters hold a warning back, whether or not this is set."""
    _state.warn_always = b


def is_warn_always_enabled() -> bool:
    return bool(_state.warn_always)


def set_flush_denormal(mode: bool) -> bool:
    """Returns False, which says that denormal numbers are kept."""
    return False


def set_default_tensor_type(t: Any, /) -> None:
    """The older spelling of `set_default_dtype`."""
    torch.set_default_dtype(torch.empty(0, device="cpu").type(t).dtype)


def get_device_module(device: Any = None) -> ModuleType:
    """`torch.cpu`, `torch.cuda` and so on, for a device or its name."""
    kind = torch.device(device if device is not None else "cuda" if torch.cuda.is_available() else "cpu").type
    module = getattr(torch, kind, None)
    if not isinstance(module, ModuleType):
        raise RuntimeError(f"Device '{kind}' does not have a corresponding module registered as 'torch.{kind}'.")
    return module
