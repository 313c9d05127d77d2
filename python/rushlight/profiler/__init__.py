"""Times the operators that a thread calls."""

from __future__ import annotations

import contextlib
import copy
import enum
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from rushlight import _C
from rushlight.profiler._events import EventList, FunctionEvent, nest

__all__ = [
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


class _Local(threading.local):
    blocks: list[tuple[str, int, int]] | None = None  # Of record_function, while a profile is recording.


_local = _Local()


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
        self._blocks, self._start = _local.blocks, _C._profiler_clock()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._blocks is not None:
            self._blocks.append((self.name, self._start, _C._profiler_clock()))


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps come `repeat` cycles (with 0, endless ones), which record their last `active` steps."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError("Invalid profiler schedule arguments")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(dir_name: str, worker_name: str | None = None) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to a new file in the folder."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        finished.export_chrome_trace(
            os.path.join(dir_name, f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json")
        )

    return write


class profile:
    """A context that records operators: all of them, or those in the steps that `schedule` picks.

    Memory, stacks, modules and FLOPs are not recorded, so their options change nothing.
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
        acc_events: bool = False,
    ) -> None:
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.on_trace_ready = on_trace_ready
        self.record_shapes = record_shapes
        self.acc_events = acc_events
        self.step_num = 0
        self._is_recording = False
        self._events = EventList()

    def start(self) -> None:
        if not self._is_recording and self.schedule(self.step_num).value >= ProfilerAction.RECORD.value:
            _C._start_profiler(True, self.record_shapes)
            _local.blocks, self._is_recording = [], True

    def stop(self) -> None:
        if not self._is_recording:
            return
        blocks, _local.blocks, self._is_recording = _local.blocks or [], None, False
        events = [
            FunctionEvent(f"aten::{name}", start / 1e3, (end - start) / 1e3, [list(shape) for shape in shapes] or "")
            for name, start, end, shapes in _C._stop_profiler()
        ]
        events += [FunctionEvent(name, start / 1e3, (end - start) / 1e3, "", True) for name, start, end in blocks]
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
        self._events.export_chrome_trace(path)
