"""An unpickler that builds tensors and plain data, and runs no code that the file chooses."""

from __future__ import annotations

import functools
import pickle
import struct
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import rushlight as torch
from rushlight import _quantized_types, _utils
from rushlight.compat.names import to_rushlight, to_torch
from rushlight.storage import LEGACY_CLASSES, UntypedStorage
from rushlight.torch_version import TorchVersion

SafeGlobal = Callable[..., Any] | tuple[Callable[..., Any], str]

_added: list[SafeGlobal] = []


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Lets files use these classes and functions. An entry may be paired with the dotted name that files give it."""
    _added.extend(entry for entry in dict.fromkeys(safe_globals) if entry not in _added)


def get_safe_globals() -> list[SafeGlobal]:
    """The entries that have been added."""
    return list(_added)


def clear_safe_globals() -> None:
    """Forgets the entries that have been added."""
    _added.clear()


class safe_globals:
    """`add_safe_globals` for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[SafeGlobal]) -> None:
        self._entries = list(safe_globals)

    def __enter__(self) -> None:
        self._new = [entry for entry in self._entries if entry not in _added]
        add_safe_globals(self._new)

    def __exit__(self, *exception: object) -> None:
        _added[:] = [entry for entry in _added if entry not in self._new]


def _encode(text: str, encoding: str) -> bytes:
    """How protocol 2 spells `bytes`. The real function would import whichever codec the file named."""
    if encoding != "latin1":
        raise _refusal(f"text is encoded as {encoding!r}")
    return text.encode("latin-1")


@functools.lru_cache(maxsize=1)
def _allowed(added: tuple[SafeGlobal, ...]) -> tuple[dict[str, Any], set[int]]:
    """By name, and their identities."""
    table = {
        "_codecs.encode": _encode,
        "rushlight.Size": torch.Size,
        "rushlight.Tensor": torch.Tensor,
        "rushlight.device": torch.device,
        "rushlight.nn.parameter.Parameter": torch.nn.Parameter,
    }
    rebuilders = [function for name, function in vars(_utils).items() if name.startswith("_rebuild_")]
    plain = [Counter, OrderedDict, TorchVersion, bytearray, bytes, complex, frozenset, set]
    storages = [UntypedStorage, *LEGACY_CLASSES.values()]
    for entry in (*rebuilders, torch.serialization._get_layout, *plain, *storages, *added):
        value, name = entry if isinstance(entry, tuple) else (entry, f"{entry.__module__}.{entry.__qualname__}")
        table[to_rushlight(name)] = value
    return table, {id(value) for value in table.values()}


def _refusal(cause: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"Weights only load failed: {cause}. "
        "If you trust the file's source, pass `weights_only=False`, which lets the file run any code."
    )


class WeightsOnlyUnpickler(pickle._Unpickler):
    """Pickle's own machine in Python, since the one in C does not show what an instruction is about to touch."""

    stack: list[Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._by_name, self._identities = _allowed(tuple(_added))

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if full_name in self._by_name:
            return self._by_name[full_name]
        constant = vars(torch).get(name, vars(_quantized_types).get(name)) if module == "rushlight" else None
        if isinstance(constant, (torch.dtype, torch.memory_format, _quantized_types.Constant)):
            return constant
        raise _refusal(
            f"Unsupported global: GLOBAL {to_torch(full_name)} was not an allowed global by default. "
            f"`torch.serialization.add_safe_globals([{name}])` allows it"
        )

    def _load_reduce(self) -> None:
        if id(self.stack[-2]) not in self._identities:
            raise _refusal(f"the file calls a {type(self.stack[-2]).__name__} object")
        super().load_reduce()  # type: ignore[misc]

    def _load_build(self) -> None:
        # This instruction sets attributes, so it must not reach the allowed classes and functions themselves.
        target = self.stack[-2]
        if id(type(target)) not in self._identities or id(target) in self._identities:
            raise _refusal(f"the file sets the state of a {type(target)}, which is not among the safe globals")
        super().load_build()  # type: ignore[misc]

    def get_extension(self, code: int) -> None:
        raise _refusal("the file uses pickle's extension registry")

    def load(self) -> Any:
        try:
            return super().load()
        except (EOFError, IndexError, KeyError, struct.error) as error:
            raise pickle.UnpicklingError(f"The checkpoint's pickle is truncated or damaged: {error!r}") from error

    dispatch: ClassVar[Any] = {
        **pickle._Unpickler.dispatch,
        pickle.REDUCE[0]: _load_reduce,
        pickle.BUILD[0]: _load_build,
    }
