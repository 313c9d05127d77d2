"""Plain PyTorch programs for harness.race(). Each module has a dict `CASES`, from a row's name to its Case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from harness import Case

Argument = tuple[int, ...] | Callable[[], Any]


def case(function: Callable[..., Any], *arguments: Argument, **facts: float) -> Case:
    """An argument is a shape, which stands for normal numbers, or a function that makes it."""
    return Case(
        lambda: partial(function, *(each() if callable(each) else torch.randn(each) for each in arguments)), **facts
    )


def leaf(*shape: int) -> Argument:
    return lambda: torch.randn(shape).requires_grad_()


def ids(below: int, *shape: int) -> Argument:
    return lambda: torch.randint(below, shape)


def backward(function: Callable[..., Any], *arguments: Argument, **facts: float) -> Case:
    """Times the gradients of all the leaves among the arguments, without the forward pass."""

    def build() -> Callable[[], Any]:
        values = [each() if callable(each) else torch.randn(each) for each in arguments]
        result = function(*values)
        leaves = [value for value in values if value.requires_grad]
        gradient = torch.empty_like(result).copy_(torch.randn(result.shape))
        return lambda: torch.autograd.grad(result, leaves, gradient, retain_graph=True)[0]

    return Case(build, **facts)
