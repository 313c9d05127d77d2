"""Weak containers for tensors, whose `==` compares elements and so is of no use for keys."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

__all__ = ["TensorWeakRef", "WeakIdKeyDictionary", "WeakTensorKeyDictionary"]

TensorWeakRef = weakref.ref


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """Tells its keys apart by identity, and drops an entry when its key dies."""

    def __init__(self, dict: Any = None) -> None:
        self._entries: Any = {}
        self.update(dict or ())

    def __getitem__(self, key: Any) -> Any:
        return self._entries[id(key)][1]

    def __setitem__(self, key: Any, value: Any) -> None:
        identity, owner = id(key), weakref.ref(self)

        def forget(reference: object) -> None:
            if (alive := owner()) is not None:
                alive._entries.pop(identity, None)

        self._entries[identity] = weakref.ref(key, forget), value

    def __delitem__(self, key: Any) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        keys = [reference() for reference, _ in list(self._entries.values())]
        return (key for key in keys if key is not None)

    def __len__(self) -> int:
        return len(self._entries)

    def copy(self) -> WeakIdKeyDictionary:
        return WeakIdKeyDictionary(self)


WeakTensorKeyDictionary = WeakIdKeyDictionary
