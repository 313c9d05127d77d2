"""The older interface to `rushlight.profiler`."""

from __future__ import annotations

from rushlight import profiler
from rushlight.profiler import record_function
from rushlight.profiler._events import EventList, FunctionEvent

__all__ = ["EventList", "FunctionEvent", "profile", "record_function"]


class profile(profiler.profile):
    def __init__(self, enabled: bool = True, *, record_shapes: bool = False, **unrecorded: object) -> None:
        action = profiler.ProfilerAction.RECORD if enabled else profiler.ProfilerAction.NONE
        super().__init__(schedule=lambda step: action, record_shapes=record_shapes)

    @property
    def function_events(self) -> EventList:
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        return self.events().self_cpu_time_total

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        return self.events().table(sort_by, row_limit)
