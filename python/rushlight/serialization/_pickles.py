"""The pickle inside a checkpoint. It holds everything but the storages, to which it refers by key."""

from __future__ import annotations

import functools
import io
import pickle
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import IO, Any, ClassVar

import rushlight as torch
from rushlight import compat
from rushlight.compat.names import to_rushlight, to_torch
from rushlight.serialization._locations import location_tag
from rushlight.serialization._weights_only import WeightsOnlyUnpickler
from rushlight.storage import LEGACY_CLASSES, TypedStorage, UntypedStorage


@dataclass(frozen=True)
class StorageRecord:
    key: str
    dtype: torch.dtype
    count: int
    location: str

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize


class _TranslatingPickler(pickle._Pickler):
    """Writes PyTorch's names for our classes while they still go by their own. The C pickler has no hook for that."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        name = name or obj.__qualname__
        module = pickle.whichmodule(obj, name)  # type: ignore[attr-defined]
        if to_torch(module) == module or "." in name:
            super().save_global(obj, name)  # type: ignore[misc]
            return
        self.write(pickle.GLOBAL + f"{to_torch(module)}\n{name}\n".encode())  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]

    dispatch: ClassVar[Any] = {**pickle._Pickler.dispatch, FunctionType: save_global}


@functools.cache
def _with_storages(base: Any) -> Any:
    class Pickler(base):
        def persistent_id(self, value: object) -> Any:
            return self.refer(value) if isinstance(value, (TypedStorage, UntypedStorage)) else None

    return Pickler


@functools.cache
def _with_our_names(base: Any) -> Any:
    class Unpickler(base):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(to_rushlight(module), name)

        def persistent_load(self, reference: Any) -> Any:
            return self.resolve(reference)

    return Unpickler


@dataclass
class Writer:
    pickle_module: Any
    protocol: int
    records: dict[object, tuple[StorageRecord, UntypedStorage]] = field(default_factory=dict)

    def dumps(self, obj: object, *, reference_tail: tuple[None, ...] = ()) -> bytes:
        """Also fills `records`, in the order of first use."""
        needs_translation = self.pickle_module is pickle and not compat.is_installed()
        stream = io.BytesIO()
        pickler = _with_storages(_TranslatingPickler if needs_translation else self.pickle_module.Pickler)(
            stream, protocol=self.protocol
        )
        pickler.refer = lambda storage: self._refer(storage) + reference_tail
        pickler.dump(obj)
        return stream.getvalue()

    def _refer(self, value: TypedStorage | UntypedStorage) -> tuple[Any, ...]:
        storage = value.untyped()
        dtype = value.dtype if isinstance(value, TypedStorage) and value.dtype in LEGACY_CLASSES else torch.uint8
        count = storage.nbytes() // dtype.itemsize
        # A storage of no bytes has nothing to share, so it may be saved once for each dtype.
        identity = (storage._cdata, None if storage.nbytes() else dtype)
        fresh = StorageRecord(str(len(self.records)), dtype, count, location_tag(storage))
        record, _ = self.records.setdefault(identity, (fresh, storage))
        if record.dtype != dtype:
            raise RuntimeError(
                "Cannot save multiple tensors or storages that view the same data as different types "
                f"({record.dtype} and {dtype}); clone one of them"
            )
        return "storage", LEGACY_CLASSES[dtype], record.key, record.location, record.count


@dataclass
class Reader:
    pickle_module: Any  # None for a load of weights only.
    options: dict[str, Any]

    def load(self, stream: IO[bytes], fetch: Callable[[StorageRecord], UntypedStorage]) -> Any:
        """Calls `fetch` once for each storage."""
        storages: dict[str, UntypedStorage] = {}

        def resolve(reference: Any) -> Any:
            if reference[0] == "module":  # The legacy format stores a module's class beside its source.
                return reference[1]
            record, view = _parse(reference)
            if record.key not in storages:
                storages[record.key] = fetch(record)
            whole = TypedStorage(wrap_storage=storages[record.key], dtype=record.dtype)
            return whole if view is None else storage_view(whole, *view[1:])

        return self.unpickle(stream, resolve)

    def unpickle(self, stream: IO[bytes], resolve: Callable[[Any], Any]) -> Any:
        """`resolve` gives what the pickle only refers to."""
        base = WeightsOnlyUnpickler if self.pickle_module is None else self.pickle_module.Unpickler
        unpickler = _with_our_names(base)(stream, **self.options)
        unpickler.resolve = resolve
        return unpickler.load()


def storage_view(whole: TypedStorage, offset: int, count: int) -> TypedStorage:
    """Until PyTorch 0.4, a storage could be a part of another."""
    if not 0 <= offset <= offset + count <= len(whole):
        raise pickle.UnpicklingError(f"the checkpoint takes {count} elements at {offset} of a storage of {len(whole)}")
    size = whole.dtype.itemsize
    return TypedStorage(wrap_storage=whole.untyped()._slice(offset * size, count * size), dtype=whole.dtype)


def _parse(reference: Any) -> tuple[StorageRecord, Any]:
    """Also gives None, or the (key, offset, count) of a view."""
    match reference:
        case ("storage", type() as kind, str(key), str(location), int(count), *tail) if count >= 0 and len(tail) < 2:
            view = tail[0] if tail else None
            if kind is UntypedStorage:
                return StorageRecord(key, torch.uint8, count, location), view
            if kind in LEGACY_CLASSES.values():
                return StorageRecord(key, kind.dtype, count, location), view  # type: ignore[attr-defined]
    raise pickle.UnpicklingError(
        f"the checkpoint refers to a storage as {reprlib.repr(reference):.200}, which is not understood"
    )
