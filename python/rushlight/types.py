"""Names for annotations."""

import os
from builtins import bool as _bool
from builtins import float as _float
from builtins import int as _int
from typing import IO

from rushlight import Size, Tensor, device
from rushlight import dtype as _dtype
from rushlight import layout as _layout
from rushlight.storage import TypedStorage, UntypedStorage

__all__ = ["Device", "FileLike", "Number", "Storage", "Tensor", "_bool", "_dtype", "_float", "_int", "_layout"]

Device = device | str | int | None
FileLike = str | os.PathLike[str] | IO[bytes]
Number = int | float | bool
Storage = TypedStorage | UntypedStorage
_device = device
_size = Size | list[int] | tuple[int, ...]
