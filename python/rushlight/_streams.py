"""Streams and events for code that does not name its kind of device. Only a GPU has any."""

from __future__ import annotations

from typing import Any

from rushlight import cuda
from rushlight.cuda._backend import requested_index


class Stream(cuda.Stream):
    """A `cuda.Stream`."""


class Event(cuda.Event):
    """A `cuda.Event`."""

    def __init__(
        self, device: Any = None, *, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        requested_index(device)  # Refuses a device of another kind.
        super().__init__(enable_timing, blocking, interprocess)
