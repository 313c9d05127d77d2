"""The older interface to `rushlight.profiler`."""

from __future__ import annotations

import contextlib
from typing import Any

from rushlight import profiler
from rushlight.profiler import record_function
from rushlight.profiler._events import EventList, FunctionEvent

__all__ = ["EventList", "FunctionEvent", "emit_nvtx", "profile", "record_function"]


class emit_nvtx(contextlib.nullcontext[None]):
    """Would label each operator for NVIDIA's profilers. Rushlight passes no labels on."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        super().__init__()


class profile(profiler.profile):
    """Records the operators of a block, with no schedule."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        experimental_config: Any = None,
        **unrecorded: object,
    ) -> None:
        action = profiler.ProfilerAction.RECORD if enabled else profiler.ProfilerAction.NONE
        super().__init__(
            schedule=lambda step: action,
            record_shapes=record_shapes,
            with_flops=with_flops,
            profile_memory=profile_memory,
            experimental_config=experimental_config,
        )

    @property
    def function_events(self) -> EventList:
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        return self.events().self_cpu_time_total

    def total_average(self) -> Any:
        return self.events().total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        return self.events().table(*args, **kwargs)

    def __str__(self) -> str:
        return self.table()
