"""Follows which modules are running, in forward and in backward."""

from __future__ import annotations

import weakref
from typing import Any

from rushlight import _C
from rushlight.nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook
from rushlight.utils.hooks import RemovableHandle

__all__ = ["ModuleTracker"]


class ModuleTracker:
    """A context manager. `parents` has "Global" and the paths, such as "Net.layers.0", of the running modules."""

    def __init__(self) -> None:
        self._names: weakref.WeakKeyDictionary[Module, str] = weakref.WeakKeyDictionary()
        self._running: list[tuple[str, int]] = []
        # Nodes are numbered as they are made, so those of one call of a module form a range.
        self._node_ranges: list[tuple[str, range]] = []
        self._handles: list[RemovableHandle] = []

    @property
    def is_bw(self) -> bool:
        return _C._current_graph_task_id() != -1

    @property
    def parents(self) -> set[str]:
        names = {"Global", *(name for name, _ in self._running)}
        if (node := _C._current_autograd_node()) is not None:
            number = node._sequence_nr()
            names.update(name for name, numbers in self._node_ranges if number in numbers)
        return names

    def _enter_module(self, module: Module, args: Any) -> None:
        if module not in self._names:
            for name, descendant in module.named_modules(prefix=type(module).__name__):
                self._names.setdefault(descendant, name)
        self._running.append((self._names[module], _C._next_sequence_nr()))

    def _leave_module(self, module: Module, args: Any, output: Any) -> None:
        name, first = self._running.pop()
        if numbers := range(first, _C._next_sequence_nr()):
            self._node_ranges.append((name, numbers))

    def __enter__(self) -> ModuleTracker:
        self._handles = [
            register_module_forward_pre_hook(self._enter_module),
            register_module_forward_hook(self._leave_module, always_call=True),
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        for handle in self._handles:
            handle.remove()
        self._node_ranges.clear()
