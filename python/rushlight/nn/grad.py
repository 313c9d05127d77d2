"""A convolution's gradients, computed without a graph. The rank follows from the tensors."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.common_types import _size_any_t
from rushlight.nn.modules.utils import _repeat


def _gradient(which: int, grad: Tensor, input: Tensor, weight: Tensor, groups: int, *geometry: _size_any_t) -> Tensor:
    stride, padding, dilation, no_padding = (_repeat(value, input.dim() - 2) for value in (*geometry, 0))
    options = stride, padding, dilation, False, no_padding, groups, [i == which for i in range(3)]
    return torch.ops.aten.convolution_backward(grad, input, weight, None, *options)[which]


def conv2d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: _size_any_t = 1,
    padding: _size_any_t = 0,
    dilation: _size_any_t = 1,
    groups: int = 1,
) -> Tensor:
    input = grad_output.new_zeros(()).expand(input_size)
    return _gradient(0, grad_output, input, weight, groups, stride, padding, dilation)


def conv2d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: _size_any_t = 1,
    padding: _size_any_t = 0,
    dilation: _size_any_t = 1,
    groups: int = 1,
) -> Tensor:
    weight = grad_output.new_zeros(()).expand(weight_size)
    return _gradient(1, grad_output, input, weight, groups, stride, padding, dilation)


conv1d_input = conv3d_input = conv2d_input
conv1d_weight = conv3d_weight = conv2d_weight
