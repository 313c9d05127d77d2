"""The format from before PyTorch 1.6, which a pickled storage still uses.

It is five pickles (a magic number, a version, facts about the machine, the object and its storages' keys), and
then each storage as a 64-bit count of elements followed by its little-endian bytes.
"""

from __future__ import annotations

import pickle
import reprlib
import struct
from typing import IO, Any

from rushlight.serialization import _files
from rushlight.serialization._locations import Placement
from rushlight.serialization._pickles import Reader, StorageRecord, Writer
from rushlight.storage import UntypedStorage

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_MACHINE = {"protocol_version": _VERSION, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
_COUNT = struct.Struct("<q")


def starts(start: bytes) -> bool:
    return _MAGIC.to_bytes(10, "little") in start[:64] or str(_MAGIC).encode() in start[:64]


def write(obj: object, file: IO[bytes], writer: Writer) -> None:
    pickled = writer.dumps(obj, reference_tail=(None,))
    file.write(b"".join(pickle.dumps(part, writer.protocol) for part in (_MAGIC, _VERSION, _MACHINE)))
    file.write(pickled)
    file.write(pickle.dumps([record.key for record, _ in writer.records.values()], writer.protocol))
    for record, storage in writer.records.values():
        file.write(_COUNT.pack(record.count))
        for chunk in _files.chunks(storage, record.nbytes):
            file.write(chunk)


def read(file: IO[bytes], reader: Reader, placement: Placement) -> Any:
    # The data follows the object, so storages are handed out empty and filled afterwards.
    pending: dict[str, tuple[StorageRecord, UntypedStorage, UntypedStorage]] = {}
    available = _files.bytes_left(file)

    def fetch(record: StorageRecord) -> UntypedStorage:
        nonlocal available
        if record.nbytes > available:
            raise _files.damaged(file, f"it has {available} bytes to spare, but describes a storage of {record.nbytes}")
        available -= record.nbytes
        storage = UntypedStorage(record.nbytes)
        placed = placement.place(storage, record.location)
        pending[record.key] = (record, storage, placed)
        return placed

    _, version, _ = (reader.load(file, fetch) for _ in range(3))
    if not isinstance(version, int) or version != _VERSION:
        raise _files.BadCheckpointError(f"Invalid protocol version: {reprlib.repr(version)}")
    result = reader.load(file, fetch)
    keys = reader.load(file, fetch)
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys) or sorted(keys) != sorted(pending):
        raise _files.damaged(file, "its list of storages does not match those in use")

    for key in keys:
        record, storage, placed = pending.pop(key)
        if file.read(_COUNT.size) != _COUNT.pack(record.count):
            raise _files.damaged(file, f"storage {key} should have {record.count} elements")
        try:
            _files.fill(storage, file)
        except EOFError as error:
            raise _files.damaged(file, error) from None
        if placed is not storage:
            placed.copy_(storage)
    return result
