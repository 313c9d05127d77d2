"""Operators on tensors so small that the time is all overhead."""

import torch
from torch import nn

from cases import case, leaf

TINY = (3, 5)
CASES = {
    "a + b": case(lambda a, b: a + b, TINY, TINY),
    "a + row": case(lambda a, row: a + row, TINY, (5,)),
    "a * 0.5": case(lambda a: a * 0.5, TINY),
    "a.reshape(-1)": case(lambda a: a.reshape(-1), TINY),
    "a[:, 1:]": case(lambda a: a[:, 1:], TINY),
    "a.mean(0)": case(lambda a: a.mean(0), TINY),
    "a @ b": case(lambda a, b: a @ b, TINY, (5, 3)),
    "torch.stack": case(lambda a, b: torch.stack((a, b)), TINY, TINY),
    "torch.ones": case(lambda: torch.ones(3, 5)),
    "nn.LayerNorm": case(lambda module, a: module(a), lambda: nn.LayerNorm(5), TINY),
    "three operators and backward": case(lambda a: torch.autograd.grad((a.sin() * a).sum(), a)[0], leaf(*TINY)),
}
