from __future__ import annotations

from rushlight import _C


def get_cpu_capability() -> str:
    """The instruction set in use: "AVX2", "AVX512" or "DEFAULT"."""
    name: str = _C._instruction_set().upper()
    return name if name.startswith("AVX") else "DEFAULT"
