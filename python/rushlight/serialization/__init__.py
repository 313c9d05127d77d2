"""`save` and `load`, in PyTorch's file formats."""

from __future__ import annotations

import os
import pickle
from typing import IO, Any

import rushlight as torch
from rushlight import compat
from rushlight.serialization import _archive, _files, _legacy
from rushlight.serialization._locations import MapLocation, Placement, default_restore_location, location_tag
from rushlight.serialization._pickles import Reader, Writer
from rushlight.serialization._weights_only import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "load",
    "location_tag",
    "safe_globals",
    "save",
]

DEFAULT_PROTOCOL = 2
MAP_LOCATION = MapLocation
FileLike = str | os.PathLike[str] | IO[bytes]

_SAVED_MODEL = b"\x89RUSH"  # How what `jit.save` writes begins.


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes `obj` to a path or a binary file. Tensors that share memory still share it when loaded.

    A file that is already at the path stays whole until the new one is complete.
    """
    write = _archive.write if _use_new_zipfile_serialization else _legacy.write
    writer = Writer(pickle_module, pickle_protocol)
    if isinstance(f, (str, os.PathLike)):
        with _files.replacing(f) as file:
            write(obj, file, writer)
    elif hasattr(f, "write"):
        write(obj, f, writer)
    else:
        raise AttributeError(f"expected 'f' to be a path or a file with a 'write' method, not {type(f).__name__}")


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what `save` wrote, here or in PyTorch.

    Only tensors, plain containers and the `safe_globals` are built, unless `weights_only=False` lets the file run any
    code that it likes. `map_location` moves the tensors: a device, a mapping between device names, or a function of a
    storage and its device's name. With `mmap=True`, data is read when first used and its checksums are not checked.
    """
    if weights_only and pickle_module is not None:
        raise RuntimeError("Can not safely load weights when explicit pickle_module is specified")
    if weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    weights_only = weights_only or _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD")
    reader = Reader(None if weights_only else pickle_module or pickle, {"encoding": "utf-8", **pickle_load_args})
    placement = Placement(map_location)

    if not isinstance(f, (str, os.PathLike)):
        if mmap:
            raise ValueError("f must be a file path in order to use the mmap argument")
        if not hasattr(f, "seek"):
            raise AttributeError(f"expected 'f' to be a path or a file that can seek, not {type(f).__name__}")
        return _load(f, reader, placement, mapped_path=None)
    path = os.fspath(f)
    with open(path, "rb") as file:
        if path.endswith(".safetensors") and compat.is_installed() and _files.is_safetensors(_files.peek(file)):
            from safetensors.torch import load_file

            return load_file(path, device=placement.single_device())
        return _load(file, reader, placement, mapped_path=path if mmap else None)


def _load(file: IO[bytes], reader: Reader, placement: Placement, mapped_path: str | None) -> Any:
    start = _files.peek(file)
    if start.startswith(_archive.SIGNATURE):
        return _archive.read(file, reader, placement, mapped_path)
    if start.startswith(_SAVED_MODEL):
        return torch.jit.load(file, placement.map_location)  # It runs no code, so `weights_only` allows it.
    is_tar = start[257:262] == b"ustar"
    if not is_tar and not _legacy.starts(start):
        raise _files.wrong_format(file, start)
    if mapped_path is not None:
        raise RuntimeError(f"mmap can only be used with files saved in the zip format, and {mapped_path} is older")
    if is_tar:
        from rushlight.serialization import _tar

        return _tar.read(file, reader, placement)
    return _legacy.read(file, reader, placement)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _get_layout(name: str) -> torch.layout:
    """Pickled layouts name this function."""
    layout = getattr(torch, name.removeprefix("torch."), None)
    if not isinstance(layout, torch.layout):
        raise ValueError(f"{name!r} is not a layout that Rushlight has")
    return layout
