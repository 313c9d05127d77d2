"""`rushlight run --profile`."""

from __future__ import annotations

import atexit
import os
import sys
import time

from rushlight import _C
from rushlight.profiler._events import EventList, FunctionEventAvg, format_time


def start() -> None:
    """Totals the outermost operators of all threads, and prints them at exit."""
    _C._start_profiler(False, False, True)
    atexit.register(_report, time.perf_counter(), os.getpid())


def _report(start_time: float, process: int) -> None:
    if os.getpid() != process:
        return
    elapsed = (time.perf_counter() - start_time) * 1e6
    totals = EventList(FunctionEventAvg(name, calls, ns / 1e3, ns / 1e3) for name, calls, ns in _C._stop_profiler(True))
    share = totals.self_cpu_time_total / elapsed
    header = f"Operators took {share:.0%} of the {format_time(elapsed)} since `import torch`."
    print(totals.key_averages().table("cpu_time_total", row_limit=20, header=header), file=sys.stderr)
