"""The handle that every `register_*_hook` method returns."""

from __future__ import annotations

import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["RemovableHandle", "unserializable_hook"]


class RemovableHandle:
    """Owns one key, `id`, of a dictionary of hooks, and of any dictionaries that hold facts about those hooks.

    The dictionaries are held weakly, so they cannot be plain `dict`s; an `OrderedDict` will do.
    """

    next_id = 0

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        self.id = RemovableHandle.next_id
        RemovableHandle.next_id += 1
        self._watch(hooks_dict, [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ())

    def _watch(self, hooks: Any, extras: Any) -> None:
        self.hooks_dict_ref = weakref.ref(hooks)
        self.extra_dict_ref = tuple(weakref.ref(extra) for extra in extras)

    def remove(self) -> None:
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            table = reference()
            if table is not None and self.id in table:
                del table[self.id]

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hooks_dict_ref(), self.id, tuple(reference() for reference in self.extra_dict_ref)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        from collections import OrderedDict

        hooks, self.id = state[:2]
        RemovableHandle.next_id = max(RemovableHandle.next_id, self.id + 1)
        extras = state[2] if len(state) > 2 and state[2] else ()
        self._watch(OrderedDict() if hooks is None else hooks, [extra for extra in extras if extra is not None])

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def unserializable_hook(f: Any) -> Any:
    """Marks a tensor hook as one that is knowingly dropped when its tensor is saved."""
    f.__torch_unserializable__ = True
    return f
