"""Training with different numbers of batches: a rank that has run out goes on answering the others' collectives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import distributed as dist

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    def main_hook(self) -> None:
        """Makes the collective calls of one step, on a rank that has run out of data."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs once, when all ranks have run out."""


class _JoinConfig(NamedTuple):
    enable: bool = False
    throw_on_early_termination: bool = False
    is_first_joinable: bool = False


class Joinable(ABC):
    """Something that communicates in each step. It calls `Join.notify_join_context` before it does."""

    def __init__(self) -> None:
        self._join_config = _JoinConfig()

    @abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook: ...

    @property
    @abstractmethod
    def join_device(self) -> torch.device: ...

    @property
    @abstractmethod
    def join_process_group(self) -> Any: ...


def _call_roll(joinable: Joinable, has_data: bool) -> tuple[Any, int]:
    """Counts the ranks that still have data."""
    count, group = torch.tensor([float(has_data)], device="cpu"), joinable.join_process_group
    work = dist.all_reduce(count, group=group, async_op=True)
    work.wait()
    if joinable._join_config.throw_on_early_termination and 0 < int(count) < dist.get_world_size(group):
        raise RuntimeError(
            "Detected at least one rank that exhausted inputs. Throwing across all ranks."
            if has_data
            else f"Rank {dist.get_rank(group)} exhausted all inputs."
        )
    return work, int(count)


class Join:
    """A context around a training loop. `joinables` are in the order of their calls; `kwargs` go to their hooks."""

    def __init__(
        self,
        joinables: Sequence[Joinable],
        enable: bool = True,
        throw_on_early_termination: bool = False,
        **kwargs: Any,
    ) -> None:
        if not joinables:
            raise ValueError("The join context manager requires at least one joinable")
        if any(joinable.join_process_group is not joinables[0].join_process_group for joinable in joinables):
            raise ValueError("Using join context manager with multiple process groups")
        self._joinables, self._enable, self._throws = joinables, enable, throw_on_early_termination
        self._hooks = [joinable.join_hook(**kwargs) for joinable in joinables]

    def __enter__(self) -> None:
        for index, joinable in enumerate(self._joinables):
            joinable._join_config = _JoinConfig(self._enable, self._throws, index == 0)

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            if kind is None and self._enable:
                self._shadow_the_others()
        finally:
            for joinable in self._joinables:
                joinable._join_config = _JoinConfig()

    def _shadow_the_others(self) -> None:
        is_last = True
        while _call_roll(self._joinables[0], has_data=False)[1]:
            is_last = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(is_last)

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Any:
        """Says that this rank still has data. The first joinable gets the `Work` that counted such ranks."""
        config = joinable._join_config
        return _call_roll(joinable, has_data=True)[0] if config.enable and config.is_first_joinable else None
