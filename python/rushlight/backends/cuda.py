"""Switches of matrix products and attention on a GPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from rushlight import _settings
from rushlight.cuda._backend import IS_BUILT, set_switch


class _Matmul:
    _SWITCHES = {
        "allow_fp16_reduced_precision_reduction": "matmul_allows_float16_reduction",
        "allow_bf16_reduced_precision_reduction": "matmul_allows_bfloat16_reduction",
    }
    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True

    @property
    def allow_tf32(self) -> bool:
        return _settings.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _settings.set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "none"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        self.allow_tf32 = precision == "tf32"

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._SWITCHES:
            set_switch(self._SWITCHES[name], value)
        super().__setattr__(name, value)


matmul = _Matmul()
_attention = dict.fromkeys(("flash", "mem_efficient", "cudnn", "math"), True)


def is_built() -> bool:
    """Whether this build has the CUDA back end, with or without a GPU to use it on."""
    return IS_BUILT


def _enable_attention(kind: str, enabled: bool) -> None:
    """cuDNN's attention stands for all three fused kinds."""
    _attention[kind] = bool(enabled)
    set_switch("attention_uses_cudnn", _attention["flash"] or _attention["mem_efficient"] or _attention["cudnn"])


enable_flash_sdp, enable_mem_efficient_sdp, enable_cudnn_sdp, enable_math_sdp = (
    functools.partial(_enable_attention, kind) for kind in _attention
)
flash_sdp_enabled, mem_efficient_sdp_enabled, cudnn_sdp_enabled, math_sdp_enabled = (
    functools.partial(_attention.__getitem__, kind) for kind in _attention
)


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Sets the four switches of attention for the length of a `with` block."""
    earlier = dict(_attention)
    for kind, enabled in zip(earlier, (enable_flash, enable_mem_efficient, enable_cudnn, enable_math), strict=True):
        _enable_attention(kind, enabled)
    try:
        yield
    finally:
        for kind, enabled in earlier.items():
            _enable_attention(kind, enabled)
