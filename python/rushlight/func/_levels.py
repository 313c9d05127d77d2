"""The calls of `vmap` that are in progress, and the tensors that stand for one sample of each."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._C import Tensor

_numbers = itertools.count()


class Level:
    """One call of `vmap`. A call within another has a higher number."""

    # A derivative gave each sample its own copy of an argument, so values may be batched that the user never batched.
    has_copies = False

    def __init__(self, batch_size: int, randomness: str) -> None:
        self.number = next(_numbers)
        self.batch_size = batch_size
        self.randomness = randomness


class _State(threading.local):
    levels: tuple[Level, ...] = ()


state = _State()


class only_levels:
    """Makes `levels` the ones that are in progress, for a block."""

    def __init__(self, levels: tuple[Level, ...]) -> None:
        self._levels = levels

    def __enter__(self) -> None:
        self._outer, state.levels = state.levels, self._levels
        _C._set_is_batching(bool(self._levels))

    def __exit__(self, *exception: object) -> None:
        state.levels = self._outer
        _C._set_is_batching(bool(self._outer))


def within(level: Level) -> only_levels:
    return only_levels((*state.levels, level))


def outside(level: Level) -> only_levels:
    return only_levels(tuple(other for other in state.levels if other.number < level.number))


def escape_error() -> RuntimeError:
    return RuntimeError(
        "A tensor has escaped from inside a function being vmapped. Return it from the function instead"
    )


class Batched(Tensor):
    """Has the shape of one sample, and holds all of them along the first dimension of `_batch`.

    That may be a Batched too, of a lower level. Autograd never sees these, only the plain tensor at the bottom.
    """

    __slots__ = ("_batch", "_level")
    __torch_function__ = _C._disabled_torch_function_impl
    _batch: Tensor
    _level: Level
    _dispatch: Callable[..., Any]  # The dispatcher calls it with each operator that concerns vmap.

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise escape_error()

    @property
    def requires_grad(self) -> bool:
        return self._batch.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def _refuse_autograd(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            "backward(), requires_grad_(), retain_grad() and detach_() cannot be called inside a functorch transform. "
            "Use torch.func.grad or torch.func.vjp"
        )

    backward = requires_grad_ = retain_grad = detach_ = _refuse_autograd

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Any:
        batch_size = self._level.batch_size

        def on_batch(grad: Tensor) -> Tensor | None:
            with within(level := Level(batch_size, "error")):
                replaced = hook(sample_of(grad, level))
                return None if replaced is None else batch_of(replaced, level)

        return self._batch.register_hook(on_batch)

    def __repr__(self, **options: Any) -> str:
        return f"BatchedTensor(lvl={self._level.number}, bdim=0, value={debug_unwrap(self)!r})"


_C._set_batched_class(Batched)


def wrap(batch: Tensor, level: Level) -> Batched:
    """`sample_of`, for a tensor that has no higher level."""
    sample: Batched = _C._describe_sample(batch)
    sample._batch, sample._level = batch, level
    return sample


def sample_of(batch: Tensor, level: Level) -> Tensor:
    """Hides the first dimension, as that of `level`."""
    if type(batch) is Batched and batch._level.number > level.number:
        return wrap(sample_of(batch._batch.transpose(0, 1), level), batch._level)
    return wrap(batch, level)


def batch_of(sample: Tensor, level: Level) -> Tensor:
    """Brings out the dimension of `level`, as the first. A tensor that has none is repeated along it."""
    if type(sample) is not Batched or sample._level.number < level.number:
        return sample.expand(level.batch_size, *sample.shape)
    if sample._level is level:
        return sample._batch
    return wrap(batch_of(sample._batch, level).transpose(0, 1), sample._level)


def is_at(value: object, level: Level) -> bool:
    """Whether `level` is the highest that `value` is batched at."""
    return type(value) is Batched and value._level is level


def debug_unwrap(tensor: Tensor, *, recurse: bool = True) -> Tensor:
    """The whole batch behind a tensor inside `vmap`. It is for looking at, not for computing with."""
    if type(tensor) is not Batched:
        return tensor
    return debug_unwrap(tensor._batch) if recurse else tensor._batch
