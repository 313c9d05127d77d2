"""Reads the first format, in which some much-used pretrained weights are still published. It is a tar file of:

- `storages`: a pickled count; for each a pickled (key, location, class), a 64-bit count of elements and their bytes;
  and a pickled list of views, each (key, its root's key, offset, count).
- `tensors`: a pickled count; for each a pickled (key, its storage's key, class), and then in 64 bits each its number
  of dimensions, its sizes, its strides and its offset.
- `pickle`: the object, which refers to both by key.
"""

from __future__ import annotations

import struct
import tarfile
from typing import IO, Any

import rushlight as torch
from rushlight.serialization import _files
from rushlight.serialization._locations import Placement
from rushlight.serialization._pickles import Reader, storage_view
from rushlight.serialization._weights_only import WeightsOnlyUnpickler
from rushlight.storage import LEGACY_CLASSES, TypedStorage, UntypedStorage

_MEMBERS = ("storages", "tensors", "pickle")
_DTYPES = {kind.__name__: dtype for dtype, kind in LEGACY_CLASSES.items()}
_MOST_DIMENSIONS = 64


class _Header(WeightsOnlyUnpickler):
    def find_class(self, module: str, name: str) -> str:
        return name


def _integers(stream: IO[bytes], count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}q", stream.read(8 * count))


def _read_storages(stream: IO[bytes], placement: Placement) -> dict[int, Any]:
    storages = {}
    for _ in range(_Header(stream).load()):
        key, location, kind = _Header(stream).load()
        nbytes = _integers(stream, 1)[0] * _DTYPES[kind].itemsize
        if not 0 <= nbytes <= _files.bytes_left(stream):
            raise EOFError(f"it describes a storage of {nbytes} bytes, which it does not hold")
        _files.fill(storage := UntypedStorage(nbytes), stream)
        storages[key] = TypedStorage(wrap_storage=placement.place(storage, location), dtype=_DTYPES[kind])
    for key, root, offset, count in _Header(stream).load():
        storages[key] = storage_view(storages[root], offset, count)
    return storages


def _read_tensors(stream: IO[bytes], storages: dict[int, Any]) -> dict[int, torch.Tensor]:
    tensors = {}
    for _ in range(_Header(stream).load()):
        key, storage_key, _ = _Header(stream).load()
        (rank,) = struct.unpack("<I4x", stream.read(8))  # The upper half was never set.
        if rank > _MOST_DIMENSIONS:
            raise ValueError(f"a tensor has {rank} dimensions")
        *layout, offset = _integers(stream, 2 * rank + 1)
        tensors[key] = torch._utils._rebuild_tensor(storages[storage_key], offset, layout[:rank], layout[rank:])
    return tensors


def _open_members(file: IO[bytes]) -> list[Any]:
    archive = tarfile.TarFile(fileobj=file)
    members = {member.name: member for member in archive if member.isreg() and not member.issparse()}
    if members.keys().isdisjoint(_MEMBERS):
        raise _files.BadCheckpointError(
            f"This tar file is not a checkpoint written by torch.save: it holds {[*members][:3]}. "
            "If the checkpoint is one of its files, unpack it first"
        )
    return [archive.extractfile(members[name]) for name in _MEMBERS]


def read(file: IO[bytes], reader: Reader, placement: Placement) -> Any:
    try:
        storages, tensors, pickled = _open_members(file)
        by_key = _read_storages(storages, placement)
        by_key |= _read_tensors(tensors, by_key)
    except (EOFError, LookupError, TypeError, ValueError, struct.error, tarfile.TarError) as error:
        raise _files.damaged(file, f"{type(error).__name__}: {error!s:.200}") from None
    # A module's class is stored in a tuple, beside its source.
    return reader.unpickle(pickled, lambda key: key[0] if isinstance(key, tuple) else by_key[int(key)])
