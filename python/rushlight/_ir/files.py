"""Saved models, at paths and in file objects. The core reads and writes the format."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from functools import partial
from typing import IO, Any

import rushlight as torch
from rushlight._C._graphs import Function, Object, read_model, write_model

File = str | os.PathLike[str] | IO[bytes]


def _write_all(file: IO[bytes], piece: bytes) -> None:
    """An unbuffered file may take only a part."""
    while (count := file.write(piece)) is not None and count < len(piece):
        piece = piece[count:]


def save(model: Object | Function, file: File, extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """A path gets the whole model, or stays as it was."""
    from rushlight.serialization._files import replacing

    files = (extra_files or {}).items()
    extras = {name: data.encode() if isinstance(data, str) else bytes(memoryview(data)) for name, data in files}
    if isinstance(file, (str, os.PathLike)):
        with replacing(file) as opened:
            write_model(model, extras, opened.write)
    else:
        write_model(model, extras, partial(_write_all, file))


def load(file: File, map_location: Any = None, mmap: bool = False) -> tuple[Object | Function, dict[str, bytes]]:
    """The model and its extra files. With `mmap`, the weights of a model at a path are pages of its file."""
    if not isinstance(map_location, (str, torch.device, type(None))):
        raise ValueError(
            f"map_location should be either None, string or torch.device, but got type: {type(map_location)}"
        )
    device = None if map_location is None else torch.device(map_location)
    if isinstance(file, (str, os.PathLike)):
        return read_model(os.fsencode(file), True, device, mmap)
    if isinstance(file, io.TextIOBase):
        raise TypeError("the model's file is open as text; open it with mode 'rb'")
    return read_model(bytes(file.read()), False, device, False)
