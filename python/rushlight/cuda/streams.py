"""Streams, which are queues of a GPU's work, and events, which are points in them."""

from __future__ import annotations

import rushlight as torch

from ._backend import index_of, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._backend import DeviceLike

__all__ = [
    "Event",
    "ExternalStream",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
]

_priorities: dict[int, int] = {}


class Stream:
    """Work in one stream runs in order, and independently of other streams. `with` makes it the current one.

    A negative priority is the higher one. A device has 32 streams of each, which it hands out in turn.
    """

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        index = index_of(device)
        self._refer_to(index, native.take_stream(index, priority))
        _priorities[self.cuda_stream] = -1 if priority < 0 else 0

    def _refer_to(self, index: int, handle: int) -> Stream:
        self.device_index, self.cuda_stream = index, handle
        self._contexts: list[StreamContext] = []
        return self

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", self.device_index)

    @property
    def stream_id(self) -> int:
        return self.cuda_stream

    @property
    def priority(self) -> int:
        return _priorities.get(self.cuda_stream, 0)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Holds back this stream's later work until the event has happened."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Holds back this stream's later work until the other's work so far is done."""
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Whether all the work so far is done."""
        return bool(native.is_finished(self.device_index, self.cuda_stream))

    def synchronize(self) -> None:
        native.synchronize_stream(self.device_index, self.cuda_stream)

    def __enter__(self) -> Stream:
        context = StreamContext(self)
        context.__enter__()
        self._contexts.append(context)
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().__exit__()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self.device, self.cuda_stream) == (other.device, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self.device_index, self.cuda_stream))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class ExternalStream(Stream):
    """Another library's stream, which that library must keep alive."""

    def __init__(self, stream_ptr: int, device: DeviceLike = None) -> None:
        self._refer_to(index_of(device), stream_ptr)


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream that this thread's operators use on a GPU."""
    index = index_of(device)
    return Stream.__new__(Stream)._refer_to(index, native.current_stream(index))


def default_stream(device: DeviceLike = None) -> Stream:
    return Stream.__new__(Stream)._refer_to(index_of(device), 0)


def set_stream(stream: Stream | None) -> None:
    """Makes a stream, and its GPU, this thread's current ones."""
    if stream is not None:
        native.set_device(stream.device_index)
        native.set_stream(stream.device_index, stream.cuda_stream)


class StreamContext:
    """A context in which a stream, and its GPU, are the current ones. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._outer: list[Stream] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._outer = [current_stream(self.stream.device_index), current_stream()]
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        for outer in self._outer:
            set_stream(outer)


def stream(stream: Stream | None) -> StreamContext:
    return StreamContext(stream)


class Event:
    """A point in a stream's work. It belongs to the GPU on which it is first recorded."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> None:
        if interprocess or external:
            raise NotImplementedError("an event cannot be shared with another process, or be external to a graph")
        self._is_timed, self._blocks = enable_timing, blocking
        self._native: Any = None

    @property
    def device(self) -> torch.device | None:
        return None if self._native is None else torch.device("cuda", self._native.device)

    @property
    def cuda_event(self) -> int:
        return 0 if self._native is None else int(self._native.handle)

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        if self._native is None:
            self._native = native.Event(stream.device_index, bool(self._is_timed), bool(self._blocks))
        elif self.device != stream.device:
            raise RuntimeError(f"Event device {self.device} does not match recording stream's device {stream.device}")
        self._native.record(stream.cuda_stream)

    def wait(self, stream: Stream | None = None) -> None:
        """Holds back the stream's later work until this event has happened."""
        stream = stream or current_stream()
        if self._native is not None:
            self._native.block(stream.device_index, stream.cuda_stream)

    def query(self) -> bool:
        return self._native is None or bool(self._native.has_happened())

    def synchronize(self) -> None:
        if self._native is not None:
            self._native.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._native is None or end_event._native is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return float(self._native.milliseconds_until(end_event._native))

    def __repr__(self) -> str:
        return f"<torch.cuda.Event {self.cuda_event:#x}>" if self._native else "<torch.cuda.Event uninitialized>"
