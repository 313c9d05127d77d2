"""Tells each rank when another has ended, which MPI does not.

Every rank keeps an idle connection to rank 0. The kernel closes it however the rank ends, and rank 0 passes that on.
"""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from rushlight.distributed._store import listen
from rushlight.distributed._types import DistNetworkError

_GREETING = struct.Struct("!16si")  # The job's token and a rank.
_NOTICE = struct.Struct("!i?")  # A rank, and whether it said goodbye.

_POLL_SECONDS = 0.005

Address = tuple[str, int, bytes]


class Departure(NamedTuple):
    is_orderly: bool
    time: float


departed: dict[int, Departure] = {}
_sockets: list[socket.socket] = []


def _has_any_failed() -> bool:
    return not all(departure.is_orderly for departure in [*departed.values()])


def _close_inherited() -> None:
    """A data worker must not keep its rank's connection open."""
    for inherited in _sockets:
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited)


def _receive(connection: socket.socket, size: int) -> bytes:
    """Nothing, if the connection has ended."""
    try:
        data = connection.recv(size, socket.MSG_WAITALL)
    except OSError:
        return b""
    return data if len(data) == size else b""


def open_hub(host: str, size: int) -> Address:
    """Run by rank 0."""
    listener, token = listen(host, 0), os.urandom(16)
    _sockets.append(listener)
    threading.Thread(target=_relay, args=(listener, token, size), name="rushlight hub", daemon=True).start()
    return host, listener.getsockname()[1], token


def _relay(listener: socket.socket, token: bytes, size: int) -> None:
    members: list[socket.socket] = []
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    notices = b""
    while True:
        for key, _ in selector.select():
            connection: socket.socket = key.fileobj  # type: ignore[assignment]
            if connection is listener:
                _sockets.append(listener.accept()[0])
                selector.register(_sockets[-1], selectors.EVENT_READ)
                continue
            selector.unregister(connection)
            if key.data is not None:
                news, listeners = _NOTICE.pack(key.data, bool(_receive(connection, 1))), members
                notices += news
            elif (greeting := _receive(connection, _GREETING.size)).startswith(token):
                selector.register(connection, selectors.EVENT_READ, _GREETING.unpack(greeting)[1])
                members.append(connection)
                news, listeners = notices, [connection]
            else:
                connection.close()
                continue
            for member in listeners:
                with contextlib.suppress(OSError):
                    member.sendall(news)
        if len(members) == size and listener.fileno() >= 0:
            selector.unregister(listener)
            listener.close()


class Roster:
    """This rank's connection. A thread keeps `departed` up to date, and calls `on_failure` with a rank that failed."""

    def __init__(self, address: Address, rank: int, size: int, on_failure: Callable[[int], None] | None) -> None:
        host, port, token = address
        try:
            self._connection = socket.create_connection((host, port), timeout=60)
        except OSError as error:
            message = f"Rank {rank} cannot reach rank 0 at {host}:{port} ({error}). Set MASTER_ADDR to its address."
            raise DistNetworkError(message) from None
        _sockets.append(self._connection)
        self._connection.settimeout(None)
        self._connection.sendall(_GREETING.pack(token, rank))
        self._rank, self._size, self._on_failure = rank, size, on_failure
        self._listener = threading.Thread(target=self._listen, name="rushlight roster", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        while len(departed) < self._size:
            notice = _receive(self._connection, _NOTICE.size)
            rank, is_orderly = _NOTICE.unpack(notice) if notice else (0, False)
            departure = departed.setdefault(rank, Departure(is_orderly, time.monotonic()))
            if not departure.is_orderly and self._on_failure is not None:
                self._on_failure(rank)
            if not notice:
                return

    def leave(self) -> None:
        """Says goodbye, and gives the hub time to pass that on, since it may be a thread of this process."""
        with contextlib.suppress(OSError):
            self._connection.sendall(b"\0")
        deadline = time.monotonic() + 1
        while self._rank == 0 and 0 not in departed and time.monotonic() < deadline:
            time.sleep(0.001)

    def wait_for_all(self, poll: Callable[[], object]) -> bool:
        """Calls `poll` now and then, until every rank has left or one has failed. Returns whether all said goodbye."""
        while self._listener.is_alive() and not _has_any_failed():
            poll()
            self._listener.join(_POLL_SECONDS)
        return len(departed) == self._size and not _has_any_failed()
