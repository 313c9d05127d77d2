"""What a profile holds, and how it is shown. Times are in microseconds."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class FunctionEvent:
    """One call of an operator, or one `record_function` block."""

    name: str
    start: float
    cpu_time_total: float
    input_shapes: Any = ""
    is_user_annotation: bool = False
    cpu_children: list[FunctionEvent] = field(default_factory=list, repr=False)
    cpu_parent: FunctionEvent | None = field(default=None, repr=False, compare=False)
    count = 1

    @property
    def key(self) -> str:
        return self.name

    @property
    def self_cpu_time_total(self) -> float:
        return self.cpu_time_total - sum(child.cpu_time_total for child in self.cpu_children)


@dataclass
class FunctionEventAvg:
    """The sum of the events of one name."""

    key: str
    count: int = 0
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    input_shapes: Any = ""

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count


def format_time(microseconds: float) -> str:
    unit, scale = ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("us", 1)
    return f"{microseconds / scale:.3f}{unit}"


def nest(events: list[FunctionEvent]) -> EventList:
    """Orders the events of one thread by their start, and makes each a child of the innermost that spans it."""
    events.sort(key=lambda event: (event.start, -event.cpu_time_total))
    open_events: list[FunctionEvent] = []
    for event in events:
        middle = event.start + event.cpu_time_total / 2
        while open_events and open_events[-1].start + open_events[-1].cpu_time_total < middle:
            open_events.pop()
        if open_events:
            event.cpu_parent = open_events[-1]
            open_events[-1].cpu_children.append(event)
        open_events.append(event)
    return EventList(events)


class EventList(list[Any]):
    """Events, or their averages."""

    @property
    def self_cpu_time_total(self) -> float:
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        groups: dict[tuple[str, str], FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else ""
            group = groups.setdefault((event.key, str(shapes)), FunctionEventAvg(event.key, input_shapes=shapes))
            group.count += event.count
            group.cpu_time_total += event.cpu_time_total
            group.self_cpu_time_total += event.self_cpu_time_total
        return EventList(groups.values())

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_name_column_width: int = 55,
        header: str | None = None,
    ) -> str:
        """`sort_by` is `cpu_time_total`, `self_cpu_time_total` or `count`. A negative `row_limit` shows every row."""
        events = sorted(self, key=lambda event: getattr(event, sort_by), reverse=True) if sort_by else self
        whole = self.self_cpu_time_total
        titles = ["Name", "Self CPU %", "Self CPU", "CPU total %", "CPU total", "CPU time avg", "# of Calls"]
        rows = [[*titles, "Input Shapes"]]
        for event in events[: row_limit if row_limit >= 0 else None]:
            cells = [event.key[:max_name_column_width]]
            for time in event.self_cpu_time_total, event.cpu_time_total:
                cells += [f"{time / (whole or 1):.2%}", format_time(time)]
            rows.append(
                [*cells, format_time(event.cpu_time_total / event.count), str(event.count), str(event.input_shapes)]
            )
        if not any(event.input_shapes for event in self):
            rows = [row[:-1] for row in rows]
        return "\n".join([*filter(None, [header]), *_ruled(rows), f"Self CPU time total: {format_time(whole)}\n"])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace that Perfetto opens."""
        slices = [
            {
                "ph": "X",
                "cat": "user_annotation" if event.is_user_annotation else "cpu_op",
                "name": event.name,
                "pid": os.getpid(),
                "tid": 0,
                "ts": event.start,
                "dur": event.cpu_time_total,
                "args": {"Input Dims": event.input_shapes} if event.input_shapes else {},
            }
            for event in self
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": slices}, file)


def _ruled(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = "  ".join("-" * width for width in widths)
    titles, *body = ("  ".join(map(str.rjust, row, widths)) for row in rows)
    return [rule, titles, rule, *body, rule]
