"""Single operators in float32. Those that stream have operands far larger than the caches."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional as F

from cases import Argument, backward, case, ids, leaf
from harness import Case

HUGE, MATRIX, IMAGES = (6000, 5000), (1500, 1000), (8, 48, 40, 40)


def streaming(function: Callable[..., Any], inputs: int, outputs: float) -> Case:
    """It must read `inputs` arrays once, and write `outputs` times as many bytes as one has."""
    uniform: Argument = partial(torch.rand, HUGE)
    return case(function, *[uniform] * inputs, traffic=(inputs + outputs) * 4 * math.prod(HUGE))


def convolution(size: int, stride: int = 1) -> Case:
    """Counts the operations of direct convolution, so Winograd's algorithm can exceed the peak."""
    function = partial(F.conv2d, stride=stride, padding=size // 2)
    return case(function, IMAGES, (96, 48, size, size), flops=2 * math.prod(IMAGES) * 96 * size**2 / stride**2)


CASES = {
    "multiply, from memory": streaming(torch.mul, 2, 1),
    "relu, from memory": streaming(torch.relu, 1, 1),
    "copy, from memory": streaming(torch.clone, 1, 1),
    "to float16, from memory": streaming(torch.Tensor.half, 1, 0.5),
    "sum, from memory": streaming(torch.sum, 1, 0),
    "sum of columns, from memory": streaming(lambda a: a.sum(0), 1, 0),
    "layer_norm, from memory": streaming(lambda a: F.layer_norm(a, HUGE[1:]), 1, 1),
    "matrix times vector": case(torch.mv, HUGE, HUGE[1:], traffic=4 * math.prod(HUGE)),
    "multiply, in cache": case(torch.mul, (150, 200), (150, 200)),
    "silu": case(F.silu, MATRIX),
    "variance of columns": case(lambda a: a.var(0), MATRIX),
    "log_softmax": case(lambda a: a.log_softmax(1), MATRIX),
    "transpose": case(lambda a: a.t().contiguous(), MATRIX),
    "sort": case(lambda a: a.sort().values, (300, 1000)),
    "embedding": case(F.embedding, ids(20000, 16, 256), (20000, 256)),
    "matrix product": case(lambda a, b: a @ b.t(), MATRIX, MATRIX, flops=2 * 1500 * 1500 * 1000),
    "batched product": case(torch.bmm, (64, 100, 80), (64, 80, 100), flops=2 * 64 * 100 * 100 * 80),
    "attention": case(F.scaled_dot_product_attention, *[(2, 8, 512, 64)] * 3, flops=4 * 16 * 512 * 512 * 64),
    "convolution, 3 x 3": convolution(3),
    "convolution, 3 x 3, stride 2": convolution(3, 2),
    "convolution, 1 x 1": convolution(1),
    "backward of layer_norm": backward(lambda a, w: F.layer_norm(a, (1000,), w), leaf(*MATRIX), leaf(1000)),
    "backward of cross_entropy": backward(F.cross_entropy, leaf(*MATRIX), ids(1000, 1500)),
    "backward of attention": backward(F.scaled_dot_product_attention, *[leaf(2, 8, 512, 64)] * 3),
    "backward of convolution": backward(partial(F.conv2d, padding=1), leaf(*IMAGES), leaf(96, 48, 3, 3)),
}
