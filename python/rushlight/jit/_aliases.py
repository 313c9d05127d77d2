"""Finds the origin of a tensor that a trace did not see being made, as by `Variable(x)`, from the memory it shares."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import rushlight as torch
from rushlight import _C, _ir
from rushlight.func._levels import Batched
from rushlight.jit._values import Var


@dataclass
class _Memory:
    holder: torch.Tensor  # Keeps the storage's identity from passing to another.
    is_traced: bool
    views: dict[tuple[Any, ...], Var] = field(default_factory=dict)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


class Aliases:
    def __init__(self) -> None:
        self._memories: dict[int, _Memory] = {}
        self._next_sweep = 0

    def _memory_of(self, tensor: torch.Tensor, is_traced: bool) -> _Memory:
        if len(self._memories) >= self._next_sweep:
            self._memories = {key: each for key, each in self._memories.items() if _ir.storage_users(each.holder) > 1}
            self._next_sweep = 2 * len(self._memories) + 4
        key = tensor.untyped_storage()._cdata
        if key not in self._memories:
            self._memories[key] = _Memory(_C._make_subclass(torch.Tensor, tensor, False), is_traced)
        return self._memories[key]

    def note(self, tensor: torch.Tensor, var: Var) -> None:
        with _C.DisableTorchFunction():
            if not _is_wrapper(tensor):
                self._memory_of(tensor, is_traced=True).views[_layout(tensor)] = var

    def trace_back(self, tensor: torch.Tensor) -> tuple[bool, Var | None]:
        """Whether its values may come from the trace, and the traced tensor that has just those, if there is one."""
        with _C.DisableTorchFunction():
            if _is_wrapper(tensor):
                return isinstance(tensor, Batched), None
            memory = self._memory_of(tensor, is_traced=False)
            return (True, memory.views.get(_layout(tensor))) if memory.is_traced else (False, None)


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor) is not torch.Tensor and tensor.untyped_storage().nbytes() == 0
