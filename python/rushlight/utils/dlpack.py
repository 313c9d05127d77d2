"""Shares memory with other libraries through DLPack."""

from __future__ import annotations

import enum

import rushlight as torch
from rushlight._interchange import from_dlpack, tensor_to_dlpack

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]


class DLDeviceType(enum.IntEnum):
    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3


def to_dlpack(tensor: torch.Tensor) -> object:
    """A capsule that shares the tensor's memory, and that one consumer may take."""
    return tensor_to_dlpack(tensor.detach())
