"""What a profile holds, and how it is shown. Times are in microseconds."""

from __future__ import annotations

import enum
import gzip
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class DeviceType(enum.Enum):
    CPU = 0
    CUDA = 1


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class _OnTheHost:
    """Only the host is measured. Programs sort by these names all the same."""

    device_type = DeviceType.CPU
    device_time = device_time_total = self_device_time_total = cuda_time_total = self_cuda_time_total = 0.0
    device_memory_usage = self_device_memory_usage = cuda_memory_usage = self_cuda_memory_usage = 0


@dataclass
class FunctionEvent(_OnTheHost):
    """One call of an operator, or one `record_function` block."""

    name: str
    thread: int
    start: float
    cpu_time_total: float
    input_shapes: Any = ""
    is_user_annotation: bool = False
    result_bytes: int = 0
    flops: int = 0
    cpu_children: list[FunctionEvent] = field(default_factory=list, repr=False)
    cpu_parent: FunctionEvent | None = field(default=None, repr=False, compare=False)
    count = 1

    @property
    def key(self) -> str:
        return self.name

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total

    @property
    def time_range(self) -> Interval:
        return Interval(self.start, self.start + self.cpu_time_total)

    @property
    def self_cpu_time_total(self) -> float:
        return self.cpu_time_total - sum(child.cpu_time_total for child in self.cpu_children)

    @property
    def cpu_memory_usage(self) -> int:
        return max(self.result_bytes, sum(child.cpu_memory_usage for child in self.cpu_children))

    @property
    def self_cpu_memory_usage(self) -> int:
        return self.cpu_memory_usage - sum(child.cpu_memory_usage for child in self.cpu_children)


@dataclass
class FunctionEventAvg(_OnTheHost):
    """The sum of the events of one name."""

    key: str
    count: int = 0
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    input_shapes: Any = ""
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    flops: int = 0

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count

    def add(self, event: FunctionEvent | FunctionEventAvg) -> None:
        for name in (
            "count",
            "flops",
            "cpu_time_total",
            "self_cpu_time_total",
            "cpu_memory_usage",
            "self_cpu_memory_usage",
        ):
            setattr(self, name, getattr(self, name) + getattr(event, name))


def count_flops(name: str, shapes: Sequence[Sequence[int]], result_elements: int) -> int:
    """For products, convolutions, `add` and `mul`; 0 for the rest."""
    if name in ("mm", "bmm", "linear", "addmm", "baddbmm"):
        return 2 * result_elements * shapes["add" in name][-1]
    if name in ("conv1d", "conv2d", "conv3d"):
        return 2 * result_elements * math.prod(shapes[1][1:])
    return result_elements if name in ("add", "mul") else 0


def _format_bytes(count: float) -> str:
    power = min(int(math.log(count, 1024)), 3) if count else 0
    return f"{count / 1024**power:.2f} {' KMG'[power]}B" if power else f"{count} B"


def format_time(microseconds: float) -> str:
    unit, scale = ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("us", 1)
    return f"{microseconds / scale:.3f}{unit}"


def nest(events: list[FunctionEvent]) -> EventList:
    """Orders the events by thread and start, and makes each a child of the innermost that spans it."""
    events.sort(key=lambda event: (event.thread, event.start, -event.cpu_time_total))
    open_events: list[FunctionEvent] = []
    for event in events:
        middle = event.start + event.cpu_time_total / 2
        while open_events and (open_events[-1].thread != event.thread or open_events[-1].time_range.end < middle):
            open_events.pop()
        if open_events:
            event.cpu_parent = open_events[-1]
            open_events[-1].cpu_children.append(event)
            if any(outer.flops for outer in open_events):  # Its work has been counted as part of theirs.
                event.flops = 0
        open_events.append(event)
    return EventList(events)


class EventList(list[Any]):
    """Events, or their averages."""

    @property
    def self_cpu_time_total(self) -> float:
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0) -> EventList:
        groups: dict[tuple[str, str], FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else ""
            groups.setdefault((event.key, str(shapes)), FunctionEventAvg(event.key, input_shapes=shapes)).add(event)
        return EventList(groups.values())

    def total_average(self) -> FunctionEventAvg:
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """`sort_by` names an attribute of the events, such as `cpu_time_total`. A negative `row_limit` shows all."""
        events = [event for event in self if not (top_level_events_only and getattr(event, "cpu_parent", None))]
        if sort_by:
            events.sort(key=lambda event: getattr(event, sort_by), reverse=True)
        whole = self.self_cpu_time_total
        columns: dict[str, Any] = {
            "Name": lambda event: event.key[:max_name_column_width],
            "Self CPU %": lambda event: f"{event.self_cpu_time_total / (whole or 1):.2%}",
            "Self CPU": lambda event: format_time(event.self_cpu_time_total),
            "CPU total %": lambda event: f"{event.cpu_time_total / (whole or 1):.2%}",
            "CPU total": lambda event: format_time(event.cpu_time_total),
            "CPU time avg": lambda event: format_time(event.cpu_time),
        }
        if any(event.cpu_memory_usage for event in self):
            columns["CPU Mem"] = lambda event: _format_bytes(event.cpu_memory_usage)
            columns["Self CPU Mem"] = lambda event: _format_bytes(event.self_cpu_memory_usage)
        columns["# of Calls"] = lambda event: str(event.count)
        if any(event.input_shapes for event in self):
            columns["Input Shapes"] = lambda event: str(event.input_shapes)[:max_shapes_column_width]
        if any(event.flops for event in self):
            columns["Total MFLOPs"] = lambda event: f"{event.flops / 1e6:.3f}" if event.flops else "--"
        rows = [[cell(event) for cell in columns.values()] for event in events[: row_limit if row_limit >= 0 else None]]
        lines = _ruled([list(columns), *rows])
        return "\n".join([*filter(None, [header]), *lines, f"Self CPU time total: {format_time(whole)}\n"])

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
        """Writes a trace that Perfetto opens, with a track for each thread. A name that ends in .gz is compressed."""
        slices = [
            {
                "ph": "X",
                "cat": "user_annotation" if event.is_user_annotation else "cpu_op",
                "name": event.name,
                "pid": os.getpid(),
                "tid": event.thread,
                "ts": event.start,
                "dur": event.cpu_time_total,
                "args": {"Input Dims": event.input_shapes} if event.input_shapes else {},
            }
            for event in self
        ]
        opener: Any = gzip.open if os.fspath(path).endswith(".gz") else open
        with opener(path, "wt", encoding="utf-8") as file:
            json.dump({**(metadata or {}), "traceEvents": slices}, file)


def _ruled(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = "  ".join("-" * width for width in widths)
    titles, *body = ("  ".join(map(str.rjust, row, widths)) for row in rows)
    return [rule, titles, rule, *body, rule]
