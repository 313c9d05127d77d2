"""The older spellings of `amp`'s names for CUDA."""

from __future__ import annotations

import functools
from typing import Any

from rushlight import amp, dtype

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(amp.autocast):
    def __init__(self, enabled: bool = True, dtype: dtype | None = None, cache_enabled: bool = True) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


custom_bwd = functools.partial(amp.custom_bwd, device_type="cuda")
custom_fwd = functools.partial(amp.custom_fwd, device_type="cuda")
