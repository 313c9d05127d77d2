"""What compare.py times: plain PyTorch. Each row builds its inputs and returns the call to time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

CASES: dict[str, Callable[[], Callable[[], Any]]] = {}


def case(name: str, function: Callable[..., Any], *shapes: tuple[int, ...], requires_grad: bool = False) -> None:
    CASES[name] = lambda: partial(function, *(torch.randn(shape, requires_grad=requires_grad) for shape in shapes))


def training_step() -> Callable[[], None]:
    model = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True)
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.randn(8, 64, 128)

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


TINY, MATRIX, IMAGES = (3, 5), (1500, 1000), (4, 48, 40, 40)
case("call: add", lambda a, b: a + b, TINY, TINY)
case("call: add a row", lambda a, b: a + b, TINY, (5,))
case("call: multiply by a number", lambda a: a * 0.5, TINY)
case("call: reshape", lambda a: a.reshape(-1), TINY)
case("call: slice", lambda a: a[:, 1:], TINY)
case("call: mean", lambda a: a.mean(0), TINY)
case("call: product", lambda a, b: a @ b, TINY, (5, 3))
case("call: stack", lambda a, b: torch.stack((a, b)), TINY, TINY)
case("call: backward", lambda a: torch.autograd.grad((a.sin() * a).sum(), a), TINY, requires_grad=True)
case("kernel: multiply", torch.mul, MATRIX, MATRIX)
case("kernel: silu", F.silu, MATRIX)
case("kernel: variance of columns", lambda a: a.var(0), MATRIX)
case("kernel: log_softmax", lambda a: a.log_softmax(1), MATRIX)
case("kernel: product", lambda a, b: a @ b.t(), MATRIX, MATRIX)
case("kernel: product with a vector", torch.mv, (8000, 2000), (2000,))
case("kernel: attention", F.scaled_dot_product_attention, *[(2, 8, 256, 64)] * 3)
case("kernel: convolution", partial(F.conv2d, padding=1), IMAGES, (96, 48, 3, 3))
CASES["model: train a transformer layer"] = training_step
