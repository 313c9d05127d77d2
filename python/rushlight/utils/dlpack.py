"""Shares memory with other libraries through DLPack."""

from __future__ import annotations

import enum

from rushlight._C import _to_dlpack as to_dlpack
from rushlight._interchange import from_dlpack

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]


class DLDeviceType(enum.IntEnum):
    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
