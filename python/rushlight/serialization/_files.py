"""Moves bytes between files and storages, and says what is wrong with a file that cannot be loaded."""

from __future__ import annotations

import codecs
import contextlib
import errno
import os
import pickle
import stat
import zlib
from collections.abc import Iterator
from typing import IO

import rushlight as torch

_CHUNK_BYTES = 1 << 18  # Small enough to stay in cache while it is copied and its checksum is taken.
_OTHER_FORMATS = {
    b"version https://git-lfs": "is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "is a web page, probably the error page of a failed download",
    b"{": "is JSON, probably a configuration or the error message of a failed download",
    b"GGUF": "is a GGUF file; transformers reads those, with `gguf_file=`",
    b"\x89HDF": "is an HDF5 file, as Keras writes",
    b"\x93NUMPY": "is a NumPy array; read it with numpy.load",
    b"\x1f\x8b": "is compressed with gzip; decompress it first",
    b"BZh": "is compressed with bzip2; decompress it first",
    b"\xfd7zXZ": "is compressed with xz; decompress it first",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; decompress it first",
    b"\x80": "looks like a plain pickle; read it with pickle.load if you trust it",
    bytes(16): "starts with zeros, as a download or a copy that never finished does",
}


class BadCheckpointError(pickle.UnpicklingError, RuntimeError):
    """PyTorch raises one of these two types or the other, depending on where it happens to stumble."""


def damaged(file: IO[bytes], cause: object) -> BadCheckpointError:
    return BadCheckpointError(f"{_name(file)} is truncated or damaged: {cause}")


def _name(file: IO[bytes]) -> str:
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else "The checkpoint"


def peek(file: IO[bytes]) -> bytes:
    position = file.tell()
    start = file.read(512)
    if not isinstance(start, bytes):
        raise TypeError(f"{_name(file)} is open as text; open it with mode 'rb'")
    file.seek(position)
    return start


def is_safetensors(start: bytes) -> bool:
    return start[4:9] == b"\0\0\0\0{"


def wrong_format(file: IO[bytes], start: bytes) -> Exception:
    if not start:
        return EOFError(f"Ran out of input: {_name(file)} is empty, or is positioned at its end")
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if is_safetensors(start):
        kind = "is a safetensors file; read it with safetensors.torch.load_file"
    else:
        kinds = (kind for signature, kind in _OTHER_FORMATS.items() if text.startswith(signature))
        kind = next(kinds, f"starts with {start[:16]!r}")
    return BadCheckpointError(f"{_name(file)} is not a checkpoint written by torch.save: it {kind}")


def chunks(storage: torch.UntypedStorage, nbytes: int) -> Iterator[bytes]:
    on_host = storage.cpu()
    for start in range(0, nbytes, _CHUNK_BYTES):
        yield on_host._read(start, min(_CHUNK_BYTES, nbytes - start))


def fill(storage: torch.UntypedStorage, source: IO[bytes]) -> int:
    """Returns the CRC-32 of what was read."""
    filled = checksum = 0
    while filled < storage.nbytes():
        chunk = source.read(min(_CHUNK_BYTES, storage.nbytes() - filled))
        if not chunk:
            raise EOFError("it ends in the middle of a tensor's data")
        storage._write(filled, chunk)
        filled += len(chunk)
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def bytes_left(file: IO[bytes]) -> int:
    position = file.tell()
    file.seek(0, os.SEEK_END)
    end = file.tell()
    file.seek(position)
    return end - position


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        with open(path, "wb") as file:
            yield file
        return

    target = os.path.realpath(path)
    folder, is_overwrite = os.path.dirname(target), os.path.exists(target)
    if not os.path.isdir(folder):
        raise RuntimeError(f"Parent directory {os.path.dirname(path)} does not exist.")
    if not os.access(target if is_overwrite else folder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if is_overwrite:
                os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            if is_overwrite:  # Or a power cut just after the rename could lose both files.
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
