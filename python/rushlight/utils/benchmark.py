"""Timing a statement, with a warm-up, a fixed number of threads, and the GPU's queue drained."""

from __future__ import annotations

import dataclasses
import statistics
import textwrap
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as torch

__all__ = ["Compare", "Measurement", "TaskSpec", "Timer", "timer"]

_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_BLOCK_SECONDS = 2e-3  # Long enough that reading the clock does not count.
_FEWEST_BLOCKS = 4  # For a spread.


def timer() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return timeit.default_timer()


def _unit_of(seconds: float) -> tuple[str, float]:
    return next((unit for unit in _UNITS.items() if seconds >= unit[1]), ("ns", _UNITS["ns"]))


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """What was timed, and how to name it."""

    stmt: str
    setup: str
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1


@dataclasses.dataclass(repr=False)
class Measurement:
    """`raw_times` are of blocks of `number_per_run` runs. The statistics are of one run, in seconds."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec

    def __getattr__(self, name: str) -> Any:
        if name not in TaskSpec.__dataclass_fields__:
            raise AttributeError(f"'Measurement' object has no attribute {name!r}")
        return getattr(self.task_spec, name)

    @property
    def times(self) -> list[float]:
        return [time / self.number_per_run for time in self.raw_times]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.times)

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def iqr(self) -> float:
        if len(self.raw_times) < 2:
            return 0.0
        low, _, high = statistics.quantiles(self.times, method="inclusive")
        return high - low

    @property
    def title(self) -> str:
        return ": ".join(filter(None, [self.label or self.stmt, self.sub_label]))

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One for each task, with the times of all its repeats."""
        times: dict[TaskSpec, list[float]] = {}
        for measurement in measurements:
            times.setdefault(measurement.task_spec, []).extend(measurement.times)
        return [Measurement(1, merged, task) for task, merged in times.items()]

    def __repr__(self) -> str:
        unit, scale = _unit_of(self.median)
        lines = [
            self.title,
            self.description,
            f"  Median: {self.median / scale:.2f} {unit}, with an interquartile range of {self.iqr / scale:.2f} {unit}",
            f"  blocks: {len(self.raw_times)}, runs in each: {self.number_per_run}, threads: {self.num_threads}",
        ]
        return "\n".join(filter(None, lines))


class Timer:
    """Like `timeit.Timer`. The statement can use `torch`, and runs on `num_threads` threads."""

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: str = "python",
    ) -> None:
        if global_setup or language not in ("py", "python"):
            raise ValueError("Rushlight's Timer takes only Python statements, and so no global_setup")
        stmt, setup = textwrap.dedent(stmt).strip(), textwrap.dedent(setup).strip()
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": torch, **(globals or {})})
        self._task_spec = TaskSpec(stmt, setup, label, sub_label, description, env, num_threads)

    def _time(self, number: int) -> float:
        threads = torch.get_num_threads()
        torch.set_num_threads(self._task_spec.num_threads)
        try:
            return self._timer.timeit(number)
        finally:
            torch.set_num_threads(threads)

    def _time_until(self, is_enough: Callable[[Measurement, float], bool], callback: Any) -> Measurement:
        self._time(1)  # Warms up.
        number = 1
        while self._time(number) < _BLOCK_SECONDS:
            number *= 4
        result, total = Measurement(number, [], self._task_spec), 0.0
        while not result.raw_times or not is_enough(result, total):
            result.raw_times.append(seconds := self._time(number))
            total += seconds
            if callback is not None:
                callback(number, seconds)
        return result

    def timeit(self, number: int = 1_000_000) -> Measurement:
        """One block of `number` runs, after a warm-up."""
        self._time(max(number // 100, 2))
        return Measurement(number, [self._time(number)], self._task_spec)

    def blocked_autorange(self, callback: Any = None, min_run_time: float = 0.2) -> Measurement:
        """Blocks of runs, for `min_run_time` seconds."""
        return self._time_until(lambda _, total: total >= min_run_time, callback)

    def adaptive_autorange(
        self, threshold: float = 0.1, *, min_run_time: float = 0.01, max_run_time: float = 10.0, callback: Any = None
    ) -> Measurement:
        """Blocks of runs, until the interquartile range is less than `threshold` times the median."""

        def is_enough(result: Measurement, total: float) -> bool:
            is_steady = len(result.raw_times) >= _FEWEST_BLOCKS and result.iqr < threshold * result.median
            return total >= max_run_time or (total >= min_run_time and is_steady)

        return self._time_until(is_enough, callback)


class Compare:
    """Medians in a table for each `label`, with a row for each `sub_label` and a column for each `description`."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results = list(results)
        self._format, self._pick_from = ".1f", ""

    def extend_results(self, results: Iterable[Measurement]) -> None:
        self._results += results

    def trim_significant_figures(self) -> None:
        self._format = ".3g"

    def colorize(self, rowwise: bool = False) -> None:
        """Marks the best of each column, or of each row, with a star."""
        self._pick_from = "row" if rowwise else "column"

    def _table(self, label: str | None, results: list[Measurement]) -> str:
        unit, scale = _unit_of(min(result.median for result in results))
        medians = {}
        for result in sorted(results, key=lambda result: result.num_threads):
            name = " ".join(filter(None, [result.sub_label or result.stmt, result.env and f"({result.env})"]))
            medians[(name, str(result.num_threads)), result.description or ""] = result.median

        def cell(place: tuple[Any, str]) -> str:
            if place not in medians:
                return ""
            axis = 0 if self._pick_from == "row" else 1
            best = min(median for other, median in medians.items() if other[axis] == place[axis])
            return "*" * bool(self._pick_from and medians[place] == best) + format(medians[place] / scale, self._format)

        rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*medians, strict=True))
        lines = [["", "threads", *columns], *([*row, *(cell((row, column)) for column in columns)] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([f"{label or 'Times'}, in {unit}", *(" | ".join(map(str.rjust, li, widths)) for li in lines)])

    def __str__(self) -> str:
        tables: dict[str | None, list[Measurement]] = {}
        for result in Measurement.merge(self._results):
            tables.setdefault(result.label, []).append(result)
        return "\n\n".join(self._table(label, results) for label, results in tables.items())

    def print(self) -> None:
        print(self)
