"""Python's `multiprocessing`, with tensors that are shared rather than copied, and `spawn`."""

from __future__ import annotations

import multiprocessing
from multiprocessing import *  # noqa: F403

from rushlight.multiprocessing.reductions import get_all_sharing_strategies, get_sharing_strategy, set_sharing_strategy
from rushlight.multiprocessing.spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
    start_processes,
)

SpawnContext = ProcessContext

__all__ = [
    *multiprocessing.__all__,
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
