"""Runs a function in several processes, and passes on the first failure."""

from __future__ import annotations

import ctypes
import multiprocessing
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

_PR_SET_PDEATHSIG = 1


class ProcessException(Exception):
    """The base of the errors that `spawn` raises."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *details: object) -> None:
        super().__init__(msg, error_index, error_pid, *details)
        self.msg, self.error_index, self.pid, self.error_pid = msg, error_index, error_pid, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """A process's function raised. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """A process was killed, or exited with a status other than zero."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


def _run(
    function: Callable[..., object], index: int, args: tuple[Any, ...], errors: Connection, ends_with_parent: bool
) -> None:
    # Otherwise a killed parent would leave its processes running, and nobody to stop the rest when one fails.
    if ends_with_parent:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
    try:
        function(index, *args)
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None  # Ctrl-C reaches the parent too, whose traceback is enough.
    except Exception as error:
        sys.last_value = error  # As after any uncaught exception: it tells exit handlers not to wait for other ranks.
        errors.send(traceback.format_exc())
        raise SystemExit(1) from None


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self, processes: list[Any], errors: list[Connection]) -> None:
        self.processes = processes
        self._errors = errors
        self._running = set(range(len(processes)))

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for a process to end, and returns whether all have.

        If one has failed, gives the rest `grace_period` seconds to end, stops them and raises.
        """
        if self._running:
            wait([end for i in self._running for end in (self.processes[i].sentinel, self._errors[i])], timeout)
        for index in sorted(self._running):
            process, errors = self.processes[index], self._errors[index]
            if process.is_alive() and not errors.poll():
                continue
            try:
                report = errors.recv() if errors.poll() else None
            except EOFError:
                report = None
            if report is not None:
                message = f"\n\n-- Process {index} terminated with the following error:\n{report}"
                self._fail(ProcessRaisedException(message, index, process.pid), grace_period)
            process.join()
            if code := process.exitcode:
                name = next((each.name for each in signal.Signals if each == -code), None)
                message = f"process {index} terminated with {f'signal {name}' if name else f'exit code {code}'}"
                self._fail(ProcessExitedException(message, index, process.pid, code, name), grace_period)
            self._running.remove(index)
        return not self._running

    def _fail(self, error: ProcessException, grace_period: float | None) -> None:
        deadline = time.monotonic() + (grace_period or 0)
        for process in self.processes:
            process.join(max(0, deadline - time.monotonic()))
            process.terminate()
        for process in self.processes:
            process.join(timeout=30)
            process.kill()
        self._running.clear()
        raise error


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs `fn(index, *args)` in each of `nprocs` processes. With `join`, waits for them and passes on a failure."""
    context: Any = multiprocessing.get_context(start_method)
    # Linux signals the children when the thread that made them ends, which must not be before they do.
    is_tied = join or threading.current_thread() is threading.main_thread()
    processes, errors = [], []
    for index in range(nprocs):
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            processes.append(context.Process(target=_run, args=(fn, index, args, sender, is_tied), daemon=daemon))
            processes[-1].start()
        errors.append(receiver)
    started = ProcessContext(processes, errors)
    while join and not started.join():
        pass
    return None if join else started


spawn = start_processes
