"""Times the operators that a thread calls, or that all threads do."""

from __future__ import annotations

import contextlib
import copy
import enum
import json
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from rushlight import _C
from rushlight._lazy import lazy_exports
from rushlight.profiler._events import DeviceType, EventList, FunctionEvent, count_flops, nest

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4


class ProfilerAction(enum.Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


class _ExperimentalConfig:
    """Of its options, only `profile_all_threads` has an effect."""

    def __init__(self, *, profile_all_threads: bool = False, **for_other_profilers: object) -> None:
        self.profile_all_threads = profile_all_threads


# The blocks of record_function for each profile that is recording, by its thread or, for all threads, under None.
_blocks: dict[int | None, list[FunctionEvent]] = {}


def _current_blocks() -> list[FunctionEvent] | None:
    return _blocks.get(threading.get_ident(), _blocks.get(None))


def _profiler_enabled() -> bool:
    return _current_blocks() is not None


def _disable_profiler() -> None:
    """Abandons the profile of this thread."""
    _C._stop_profiler(False)
    del _blocks[threading.get_ident()]


def _default_schedule_fn(step: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU}


def kineto_available() -> bool:
    """Libraries ask this to learn whether `profile` takes a schedule."""
    return True


class record_function(contextlib.ContextDecorator):
    """Shows a block or a function in the profile, under `name`."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name = name

    def _recreate_cm(self) -> record_function:
        return copy.copy(self)

    def __enter__(self) -> record_function:
        self._blocks, self._start = _current_blocks(), _C._profiler_clock()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._blocks is not None:
            start, duration = self._start / 1e3, (_C._profiler_clock() - self._start) / 1e3
            thread = threading.get_native_id()
            self._blocks.append(FunctionEvent(self.name, thread, start, duration, is_user_annotation=True))


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps come `repeat` cycles (with 0, endless ones), which record their last `active` steps."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError("Invalid profiler schedule arguments")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to a new file in the folder."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        finished.export_chrome_trace(
            os.path.join(dir_name, f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}")
        )

    return write


class profile:
    """A context that records operators: all of them, or those in the steps that `schedule` picks.

    It follows the thread that starts it, or all of them with `_ExperimentalConfig(profile_all_threads=True)`.
    An operator's memory is that of its new results. Stacks and modules are not recorded.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        self.schedule = schedule or _default_schedule_fn
        self.on_trace_ready = on_trace_ready
        self.record_shapes, self.profile_memory, self.with_flops = (
            record_shapes or with_flops,
            profile_memory,
            with_flops,
        )
        self._all_threads = experimental_config is not None and experimental_config.profile_all_threads
        self._metadata: dict[str, Any] = {}
        self.acc_events = acc_events
        self.step_num = 0
        self._is_recording = False
        self._events = EventList()

    def start(self) -> None:
        if not self._is_recording and self.schedule(self.step_num).value >= ProfilerAction.RECORD.value:
            _C._start_profiler(True, self.record_shapes, self._all_threads)
            self._owner = None if self._all_threads else threading.get_ident()
            _blocks[self._owner], self._is_recording = [], True

    def stop(self) -> None:
        if not self._is_recording:
            return
        calls = _C._stop_profiler(self._all_threads)
        events, self._is_recording = _blocks.pop(self._owner), False
        for name, thread, start, end, elements, nbytes, shapes in calls:
            event = FunctionEvent(f"aten::{name}", thread, start / 1e3, (end - start) / 1e3, [*map(list, shapes)] or "")
            event.result_bytes = nbytes if self.profile_memory else 0
            event.flops = count_flops(name, shapes, elements) if self.with_flops else 0
            events.append(event)
        self._events = EventList([*(self._events if self.acc_events else ()), *nest(events)])
        if self.on_trace_ready is not None:
            self.on_trace_ready(self)

    def step(self) -> None:
        """Marks the end of one step of the schedule."""
        finished = self.schedule(self.step_num)
        self.step_num += 1
        if (
            finished is ProfilerAction.RECORD_AND_SAVE
            or self.schedule(self.step_num).value < ProfilerAction.RECORD.value
        ):
            self.stop()
        self.start()

    @property
    def current_action(self) -> ProfilerAction:
        return self.schedule(self.step_num)

    def add_metadata(self, key: str, value: Any) -> None:
        """Puts an entry at the top level of the trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        self.add_metadata(key, json.loads(value))

    def __enter__(self) -> Any:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        return self._events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        return self._events.key_averages(group_by_input_shape)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        self._events.export_chrome_trace(path, self._metadata)


lazy_exports(globals(), {}, submodules=["profiler"])
