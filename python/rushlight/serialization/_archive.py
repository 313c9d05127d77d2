"""The zip format: one folder that holds `data.pkl`, and the bytes of each storage, uncompressed, in `data/<key>`."""

from __future__ import annotations

import contextlib
import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from rushlight.serialization import _files
from rushlight.serialization._locations import Placement
from rushlight.serialization._pickles import Reader, StorageRecord, Writer
from rushlight.storage import UntypedStorage

SIGNATURE = b"PK\x03\x04"
_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # The signature, and the lengths of the name and of the extra fields.
_ZIP64_FIELD_BYTES = 20
_GREATEST_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_ENCRYPTED = 1


class _ForwardOnly:
    """Hides `seek` from zipfile, so that any stream will do and offsets count from the archive's first byte."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:
            count = self._file.write(rest)
            rest = rest[count if isinstance(self._file, io.RawIOBase) else len(rest) :]
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()


def write(obj: object, file: IO[bytes], writer: Writer) -> None:
    pickled = writer.dumps(obj)
    stream = _ForwardOnly(file)
    with zipfile.ZipFile(stream, "w") as archive:  # type: ignore[call-overload]

        def add(name: str, pieces: Iterable[bytes], nbytes: int = 0) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")
            is_large = nbytes >= 1 << 30
            header_bytes = _LOCAL_HEADER.size + len(entry.filename) + 4 + is_large * _ZIP64_FIELD_BYTES
            padding = -(stream.tell() + header_bytes) % _ALIGNMENT
            entry.extra = struct.pack("<2sH", b"FB", padding) + b"Z" * padding
            with archive.open(entry, "w", force_zip64=is_large) as member:
                for piece in pieces:
                    member.write(piece)

        add("data.pkl", [pickled], len(pickled))
        add("byteorder", [sys.byteorder.encode()])
        for record, storage in writer.records.values():
            add(f"data/{record.key}", _files.chunks(storage, record.nbytes), record.nbytes)
        add("version", [b"3\n"])


def read(file: IO[bytes], reader: Reader, placement: Placement, mapped_path: str | None) -> Any:
    archive = _Archive(file, mapped_path)
    if archive.has("constants.pkl"):
        raise NotImplementedError("This file is a TorchScript archive, which Rushlight cannot load")
    if not archive.has("data.pkl"):
        raise _files.BadCheckpointError(
            "This zip file is not a checkpoint written by torch.save: it has no data.pkl, but holds "
            f"{archive.first_names()}. If the checkpoint is one of its files, unpack it first"
        )
    byteorder = archive.read_bytes("byteorder").decode("latin-1") if archive.has("byteorder") else "little"
    if byteorder not in ("little", "big"):
        raise _files.damaged(file, f"its byte order is {byteorder!r:.50}")

    def fetch(record: StorageRecord) -> UntypedStorage:
        if not placement.needs_data():
            return UntypedStorage(record.nbytes, device="meta")
        storage = archive.read_storage(f"data/{record.key}", record.nbytes)
        if byteorder != sys.byteorder:
            storage.byteswap(record.dtype)
        return placement.place(storage, record.location)

    return reader.load(io.BytesIO(archive.read_bytes("data.pkl")), fetch)


class _Archive:
    """zipfile reads the directory. The data is copied from its place in the file, or mapped."""

    def __init__(self, file: IO[bytes], mapped_path: str | None) -> None:
        self._file = file
        self._end = file.tell() + _files.bytes_left(file)
        with self._blaming_the_file("PytorchStreamReader failed reading zip archive: its directory is unreadable: "):
            self._zip = zipfile.ZipFile(file)
        entries = self._zip.infolist()
        # Somebody may have zipped the records again, with no folder or beside other files.
        pickles = [entry.filename for entry in entries if entry.filename.rpartition("/")[2] == "data.pkl"]
        folder = min(pickles, key=len, default="").removesuffix("data.pkl")
        self._unread_bytes = self._end
        self._entries = {entry.filename.removeprefix(folder): entry for entry in entries}
        self._mapping = None if mapped_path is None else UntypedStorage.from_file(mapped_path, False, self._end)

    @contextlib.contextmanager
    def _blaming_the_file(self, context: str) -> Iterator[None]:
        try:
            yield
        except (
            zipfile.BadZipFile,
            EOFError,
            NotImplementedError,
            OverflowError,
            ValueError,
            struct.error,
            zlib.error,
        ) as error:
            raise _files.damaged(self._file, f"{context}{error}") from None

    def has(self, name: str) -> bool:
        return name in self._entries

    def first_names(self) -> list[str]:
        return list(self._entries)[:3]

    def read_bytes(self, name: str) -> bytes:
        nbytes = self._entries[name].file_size
        return self.read_storage(name, nbytes, may_map=False)._read(0, nbytes)

    def read_storage(self, name: str, nbytes: int, *, may_map: bool = True) -> UntypedStorage:
        with self._blaming_the_file(f"{name}: "):
            entry = self._entries.get(name)
            if entry is None:
                raise zipfile.BadZipFile("the archive has no such record")
            if entry.file_size != nbytes:
                raise zipfile.BadZipFile(f"expected {nbytes} bytes, but the record holds {entry.file_size}")
            start = self._find_data(entry)
            self._check_size(entry)
            if entry.compress_type != zipfile.ZIP_STORED:  # Somebody has zipped the folder again.
                with self._zip.open(entry) as member:
                    return self._copy(member, entry)
            if start + nbytes > self._end:
                raise EOFError("the file ends before this record does")
            if may_map and self._mapping is not None:
                return self._mapping._slice(start, nbytes)
            self._file.seek(start)
            return self._copy(self._file, entry)

    def _check_size(self, entry: zipfile.ZipInfo) -> None:
        """Before anything is allocated. Records that overlap could otherwise multiply the file's size."""
        if entry.compress_type not in _GREATEST_RATIO or entry.flag_bits & _ENCRYPTED:
            raise zipfile.BadZipFile("it is encrypted, or compressed with something other than deflate")
        self._unread_bytes -= entry.compress_size
        if self._unread_bytes < 0 or entry.file_size > entry.compress_size * _GREATEST_RATIO[entry.compress_type]:
            raise EOFError(f"it declares {entry.file_size} bytes, which the file cannot hold")

    def _find_data(self, entry: zipfile.ZipInfo) -> int:
        if not 0 <= entry.header_offset <= self._end:
            raise zipfile.BadZipFile("its header lies outside the file")
        self._file.seek(entry.header_offset)
        signature, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        if signature != SIGNATURE:
            raise zipfile.BadZipFile("its header is missing")
        return int(entry.header_offset + _LOCAL_HEADER.size + name_bytes + extra_bytes)

    @staticmethod
    def _copy(source: IO[bytes], entry: zipfile.ZipInfo) -> UntypedStorage:
        storage = UntypedStorage(entry.file_size)
        if entry.CRC not in (_files.fill(storage, source), 0):  # PyTorch writes zero when told to skip checksums.
            raise zipfile.BadZipFile("its checksum does not match its contents")
        return storage
