"""Less common operators, dtypes and layouts, in the shapes that programs give them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cases import Argument, backward, case, ids, leaf

MATRIX, IMAGES, SMALL_MATRICES = (1001, 999), (8, 64, 32, 32), (20000, 3, 3)


def typed(dtype: torch.dtype, shape: tuple[int, ...] = MATRIX) -> Argument:
    return lambda: (torch.rand(shape) * (4 if dtype.is_floating_point else 100)).to(dtype)


def between(low: float, high: float, shape: tuple[int, ...] = MATRIX) -> Callable[[], Tensor]:
    return lambda: torch.empty(shape).uniform_(low, high)


def channels_last(requires_grad: bool = False) -> Tensor:
    return torch.randn(IMAGES).contiguous(memory_format=torch.channels_last).requires_grad_(requires_grad)


def complex_matrix() -> Tensor:
    return torch.randn(MATRIX, dtype=torch.complex64)


def invertible() -> Tensor:
    return torch.rand(SMALL_MATRICES) + 4 * torch.eye(3)


def recurrent(kind: Callable[..., nn.Module], batch: int) -> tuple[Any, ...]:
    return torch.no_grad()(lambda layer, x: layer(x)[0]), lambda: kind(64, 128), (50, batch, 64)


def bags(mode: str) -> Callable[..., Tensor]:
    return lambda weight, indices: F.embedding_bag(indices, weight, mode=mode)


def batch_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, weight, training=True)


def group_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.group_norm(x, 16, weight)


HALF = {"tolerance": 0.02}
LAST_LEAF = partial(channels_last, requires_grad=True)
GRID = between(-1.05, 1.05, (8, 64, 64, 2))
grid_sample = partial(F.grid_sample, align_corners=False)
bilinear = partial(F.interpolate, scale_factor=2, mode="bilinear")
nearest = partial(F.interpolate, scale_factor=2)

CASES = {
    "add, uint8": case(torch.add, typed(torch.uint8), typed(torch.uint8)),
    "compare, uint8": case(lambda a: (a > 50).view(torch.uint8), typed(torch.uint8)),
    "multiply, int16": case(torch.mul, typed(torch.int16), typed(torch.int16)),
    "uint8 to float32, scaled": case(lambda a: a / 255, typed(torch.uint8)),
    "maximum, int64": case(torch.max, typed(torch.int64)),
    "add, float16": case(torch.add, typed(torch.float16), typed(torch.float16), **HALF),
    "add, bfloat16": case(torch.add, typed(torch.bfloat16), typed(torch.bfloat16), **HALF),
    "sums of rows, bfloat16": case(lambda a: a.sum(1), typed(torch.bfloat16), **HALF),
    "softmax, bfloat16": case(lambda a: a.softmax(1), typed(torch.bfloat16), **HALF),
    "layer_norm, bfloat16": case(lambda a: F.layer_norm(a, MATRIX[1:]), typed(torch.bfloat16), **HALF),
    "add, complex64": case(torch.add, complex_matrix, complex_matrix),
    "multiply, complex64": case(torch.mul, complex_matrix, complex_matrix),
    "abs, complex64": case(torch.abs, complex_matrix),
    "tan": case(torch.tan, between(-1.5, 1.5)),
    "erfinv": case(torch.erfinv, between(-0.999, 0.999)),
    "lgamma": case(torch.lgamma, between(0.1, 20)),
    "digamma": case(torch.digamma, between(0.1, 20)),
    "pow, float64": case(lambda a: a**1.7, typed(torch.float64)),
    "atan, float64": case(torch.atan, typed(torch.float64)),
    "arange": case(lambda: torch.arange(1_000_000)),
    "flip of rows": case(lambda a: a.flip(1), MATRIX),
    "every other column": case(lambda a: a[:, ::2] * 2, MATRIX),
    "bincount": case(torch.bincount, ids(1000, 1_000_000)),
    "index_fill": case(lambda a, i: a.index_fill(1, i, 0), MATRIX, ids(999, 300)),
    "scatter_reduce, mean": case(lambda a, i: a.scatter_reduce(1, i, a, "mean"), MATRIX, ids(999, *MATRIX)),
    "embedding_bag, sum": case(bags("sum"), (20000, 64), ids(20000, 1024, 30)),
    "embedding_bag, max": case(bags("max"), (20000, 64), ids(20000, 1024, 30)),
    "backward of embedding_bag": backward(bags("mean"), leaf(20000, 64), ids(20000, 1024, 30)),
    "inverses, 3 x 3": case(torch.linalg.inv, invertible),
    "determinants, 3 x 3": case(torch.linalg.det, invertible),
    "Cholesky factors, 3 x 3": case(torch.linalg.cholesky, lambda: (a := invertible()) @ a.mT),
    "QR, 3 x 3": case(lambda a: torch.linalg.qr(a).R, invertible),
    "batch_norm, channels last": case(batch_norm, channels_last, (64,)),
    "group_norm, channels last": case(group_norm, channels_last, (64,)),
    "backward of batch_norm, channels last": backward(batch_norm, LAST_LEAF, leaf(64)),
    "backward of group_norm, channels last": backward(group_norm, LAST_LEAF, leaf(64)),
    "nearest upsampling, channels last": case(nearest, channels_last),
    "bilinear upsampling, channels last": case(bilinear, channels_last),
    "backward of bilinear upsampling": backward(bilinear, leaf(*IMAGES)),
    "pixel_shuffle": case(lambda a: F.pixel_shuffle(a, 2), IMAGES),
    "pixel_shuffle, channels last": case(lambda a: F.pixel_shuffle(a, 2), channels_last),
    "reflection padding": case(lambda a: F.pad(a, (1, 1, 1, 1), "reflect"), IMAGES),
    "backward of reflection padding": backward(lambda a: F.pad(a, (1, 1, 1, 1), "reflect"), leaf(*IMAGES)),
    "grid_sample": case(grid_sample, (8, 3, 64, 64), GRID),
    "grid_sample, 64 channels": case(grid_sample, IMAGES, GRID),
    "backward of grid_sample": backward(grid_sample, leaf(8, 3, 64, 64), lambda: GRID().requires_grad_()),
    "LSTM, batch 1": case(*recurrent(nn.LSTM, 1)),
    "LSTM, batch 32": case(*recurrent(nn.LSTM, 32)),
    "GRU, batch 32": case(*recurrent(nn.GRU, 32)),
}
