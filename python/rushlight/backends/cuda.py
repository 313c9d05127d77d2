from __future__ import annotations

from types import SimpleNamespace

matmul = SimpleNamespace(
    allow_bf16_reduced_precision_reduction=True,
    allow_fp16_reduced_precision_reduction=True,
    allow_tf32=False,
    fp32_precision="none",
)


def is_built() -> bool:
    return False
