"""Changing the memory format of convolutions' weights alone."""

from __future__ import annotations

from typing import Any

from rushlight.nn.modules.conv import _ConvNd
from rushlight.nn.modules.module import Module


def _convert(module: Module, rank: int, memory_format: Any) -> Module:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and len(layer.kernel_size) == rank:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    return _convert(module, 2, memory_format)


def convert_conv3d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    return _convert(module, 3, memory_format)
