"""Starts this machine's ranks, and ends the whole job when one rank fails, here or on another machine."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from rushlight import _C
from rushlight.distributed import _environment
from rushlight.distributed._rendezvous import ENDED_RANK, job_part
from rushlight.distributed._store import LAUNCHER_PORT, PrefixStore, Store, TCPStore
from rushlight.distributed._types import DistError, DistNetworkError
from rushlight.distributed.elastic.multiprocessing.api import SignalException
from rushlight.distributed.elastic.multiprocessing.errors import ChildFailedError

_POLL_SECONDS = 0.02
_PR_SET_PDEATHSIG = 1


class Launch(NamedTuple):
    command: Callable[[int], list[str]]  # Of the local rank.
    local_size: int
    nodes: int = 1
    node: int | None = 0  # None takes the next free number.
    host: str = "127.0.0.1"
    port: int = 0
    run_id: str = "none"
    role: str = "default"
    max_restarts: int = 0
    join_seconds: float = 900
    shutdown_seconds: float = 5  # Between asking a rank to stop and killing it.


def _serves_store(host: str, port: int) -> TCPStore | None:
    """Of the launchers that are told only where to meet, the first on that machine is the master."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.bind(address)
        return TCPStore(host, port, is_master=True)
    except (OSError, DistNetworkError):
        return None


def _describe_status(code: int) -> str:
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


class _Node:
    """This machine's part of a job."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        patience = timedelta(seconds=launch.join_seconds)
        master = _serves_store(launch.host, launch.port) if launch.node is None else None
        self._server = master or TCPStore(launch.host, launch.port, is_master=launch.node == 0, timeout=patience)
        self._store = PrefixStore("rushlight/launchers", self._server)
        self._store.set_timeout(patience)
        self._index = launch.node if launch.node is not None else 0 if master else self._store.add("next", 1)
        if self._index >= launch.nodes or self._store.add(f"node {self._index} came", 1) > 1:
            raise DistError(f"The job at {launch.host}:{launch.port} has no place for node {self._index}")
        self._store.set(f"ranks on node {self._index}", str(launch.local_size))
        sizes = [int(size) for size in self._store.multi_get([f"ranks on node {i}" for i in range(launch.nodes)])]
        self._first_rank, self._world_size = sum(sizes[: self._index]), sum(sizes)
        # Should this process be killed, the others hear of it.
        self._server._set_on_disconnect("rushlight/launchers/lost", f"the launcher of node {self._index} has gone")

    def _variables(self, local_rank: int, attempt: int) -> dict[str, str]:
        launch, port = self._launch, self._server.port
        place = _environment.Place(self._first_rank + local_rank, self._world_size, local_rank, launch.local_size)
        return {
            **_environment.outside_cluster_job(os.environ),
            **_environment.rank_variables(place, self._index, launch.nodes, launch.host, port),
            **_environment.thread_variables(_C.get_num_threads() // launch.local_size),
            "ROLE_NAME": launch.role,
            "TORCHELASTIC_RUN_ID": launch.run_id,
            "TORCHELASTIC_RESTART_COUNT": str(attempt),
            "TORCHELASTIC_MAX_RESTARTS": str(launch.max_restarts),
            LAUNCHER_PORT: str(port),
        }

    def run(self, attempt: int, signals: list[int]) -> None:
        store, ranks = job_part(self._server, attempt), {}
        prctl = ctypes.CDLL(None).prctl
        try:
            for local_rank in range(self._launch.local_size):
                # A session of its own lets us stop what the rank starts. It must not outlive a killed launcher.
                ranks[self._first_rank + local_rank] = subprocess.Popen(
                    self._launch.command(local_rank),
                    env=self._variables(local_rank, attempt),
                    start_new_session=True,
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
                )
            self._watch(dict(ranks), store, signals)
        except BaseException as error:
            self._stop([*ranks.values()], error.sigval if isinstance(error, SignalException) else signal.SIGTERM)
            raise

    def _watch(self, running: dict[int, subprocess.Popen[bytes]], store: Store, signals: list[int]) -> None:
        while not store.check([f"node {node} finished" for node in range(self._launch.nodes)]):
            if signals:
                raise SignalException(f"received {signal.Signals(signals[0]).name}", signal.Signals(signals[0]))
            for rank, process in list(running.items()):
                if (code := process.poll()) is None:
                    continue
                if code != 0:
                    where = f" on {socket.gethostname()}" if self._launch.nodes > 1 else ""
                    failure = f"rank {rank}{where} {_describe_status(code)}", 128 - code if code < 0 else code
                    store.compare_set("failure", "", json.dumps(failure))
                    break
                store.compare_set(ENDED_RANK, "", str(rank))
                del running[rank]
                if not running:
                    store.set(f"node {self._index} finished", "")
            if store.check(["failure"]):
                raise ChildFailedError(*json.loads(store.get("failure")))
            if self._store.check(["lost"]):
                raise DistNetworkError(self._store.get("lost").decode())
            time.sleep(_POLL_SECONDS if self._launch.nodes == 1 else 5 * _POLL_SECONDS)

    def _stop(self, processes: list[subprocess.Popen[bytes]], first_signal: int) -> None:
        for number in (first_signal, int(signal.SIGKILL)):
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
            deadline = time.monotonic() + self._launch.shutdown_seconds
            while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def leave(self, has_outcome: bool) -> None:
        """The master stays until the others have read how the job ended."""
        with contextlib.suppress(DistError):
            if has_outcome:
                self._server._set_on_disconnect(None, "")
            self._store.set(f"node {self._index} left", "")
            if self._index == 0 and has_outcome:
                self._store.wait([f"node {node} left" for node in range(self._launch.nodes)], timedelta(seconds=10))


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    before: dict[signal.Signals, Any] = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            before[number] = signal.signal(number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run(launch: Launch) -> None:
    """Returns when every rank of the job has succeeded."""
    node, has_outcome = _Node(launch), False
    try:
        with _noting_signals() as signals:
            for attempt in range(launch.max_restarts + 1):
                try:
                    node.run(attempt, signals)
                    has_outcome = True
                    return
                except ChildFailedError as error:
                    if has_outcome := attempt == launch.max_restarts:
                        raise
                    print(f"rushlight: {error}; restart {attempt + 1} of {launch.max_restarts}", file=sys.stderr)
    finally:
        node.leave(has_outcome)


def exit_status(action: Callable[[], None]) -> int:
    """Runs a launch for the command line, where a traceback of the launcher would only hide the rank's."""
    try:
        action()
    except (ChildFailedError, SignalException, DistError, OSError) as error:
        print(f"rushlight: the job has stopped: {error}", file=sys.stderr)
        return 128 + error.sigval if isinstance(error, SignalException) else getattr(error, "status", 1)
    return 0
