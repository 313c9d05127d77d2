"""Key-value stores, through which processes find each other. Tensors never pass through one."""

from __future__ import annotations

import contextlib
import fcntl
import ipaddress
import json
import os
import socket
import socketserver
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from rushlight.distributed._types import DistNetworkError, DistStoreError

_DEFAULT_TIMEOUT = timedelta(seconds=300)
_RETRY_SECONDS = 0.02

Table = dict[str, str]  # A value has one character for each byte, so that JSON can carry it.


def _apply(table: Table, request: Sequence[Any]) -> Any:
    """What every kind of store does, atomically, to its table."""
    match request:
        case ["set", str(key), str(value)]:
            table[key] = value
            return None
        case ["append", str(key), str(value)]:
            table[key] = table.get(key, "") + value
            return None
        case ["add", str(key), int(amount)]:
            table[key] = str(total := int(table.get(key, 0)) + amount)
            return total
        case ["compare_set", str(key), str(expected), str(desired)]:
            if table.get(key, "") == expected:
                table[key] = desired
            return table.get(key, expected)
        case ["delete", str(key)]:
            return table.pop(key, None) is not None
        case ["keys", str(prefix)]:
            return [key.removeprefix(prefix) for key in table if key.startswith(prefix)]
        case ["get", list(keys), _]:
            return [table.get(key) for key in keys]
    raise ValueError(f"not a request to a store: {request!r:.100}")


def _text(value: str | bytes) -> str:
    return (value.encode() if isinstance(value, str) else value).decode("latin-1")


class Store:
    """Maps strings to bytes. Reading a key waits until some process has set it."""

    timeout = _DEFAULT_TIMEOUT
    _prefix = ""

    def _request(self, *request: Any) -> Any:
        """Applies a request. ("get", keys, seconds) first waits up to that long for all the keys."""
        raise NotImplementedError

    def _peek(self, keys: Sequence[str], seconds: float = 0) -> list[str | None]:
        values: list[str | None] = self._request("get", [self._prefix + key for key in keys], seconds)
        return values

    def _read(self, keys: Sequence[str], timeout: timedelta) -> list[bytes]:
        values = self._peek(keys, timeout.total_seconds())
        if missing := [key for key, value in zip(keys, values, strict=True) if value is None]:
            raise DistStoreError(f"wait timeout after {timeout.total_seconds():g} s, keys: {', '.join(missing)}")
        return [value.encode("latin-1") for value in values if value is not None]

    def set(self, key: str, value: str | bytes) -> None:
        self._request("set", self._prefix + key, _text(value))

    def get(self, key: str) -> bytes:
        return self._read([key], self.timeout)[0]

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        for key, value in zip(keys, values, strict=True):
            self.set(key, value)

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        return self._read(keys, self.timeout)

    def append(self, key: str, value: str | bytes) -> None:
        self._request("append", self._prefix + key, _text(value))

    def add(self, key: str, amount: int) -> int:
        return int(self._request("add", self._prefix + key, amount))

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        """Sets the key if it has the expected value, where an empty one stands for none. Returns its value now."""
        value = self._request("compare_set", self._prefix + key, _text(expected_value), _text(desired_value))
        return bytes(value, "latin-1")

    def delete_key(self, key: str) -> bool:
        return bool(self._request("delete", self._prefix + key))

    def check(self, keys: Sequence[str]) -> bool:
        return None not in self._peek(keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        self._read(keys, self.timeout if timeout is None else timeout)

    def list_keys(self) -> list[str]:
        return list(self._request("keys", self._prefix))

    def num_keys(self) -> int:
        return len(self.list_keys())

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout


class PrefixStore(Store):
    """A part of another store."""

    def __init__(self, prefix: str, store: Store) -> None:
        self.underlying_store, self.timeout, self._prefix = store, store.timeout, f"{store._prefix}{prefix}/"

    def _request(self, *request: Any) -> Any:
        return self.underlying_store._request(*request)


class HashStore(Store):
    """A store for the threads of one process."""

    def __init__(self) -> None:
        self._table: Table = {}
        self._changed = threading.Condition()

    def _request(self, *request: Any) -> Any:
        with self._changed:
            if request[0] == "get":
                self._changed.wait_for(lambda: all(key in self._table for key in request[1]), request[2])
            else:
                self._changed.notify_all()
            return _apply(self._table, request)


@contextlib.contextmanager
def _locked_table(path: str) -> Iterator[Table]:
    with open(path, "a+", encoding="ascii") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        try:
            before = json.loads(text)["rushlight store"] if (text := file.read()) else {}
        except (ValueError, LookupError, TypeError):
            raise DistStoreError(f"{path} holds something other than a store; name a new or empty file") from None
        table = dict(before)
        yield table
        if table != before:
            file.truncate(0)
            json.dump({"rushlight store": table}, file)


def _close_file_store(path: str, users: int) -> None:
    if os.path.exists(path):
        with _locked_table(path) as table:
            if _apply(table, ["add", "rushlight/closed", 1]) == users:
                os.remove(path)


class FileStore(Store):
    """A store in a file that all processes can lock. The last of `world_size` users deletes it."""

    def __init__(self, file_name: str | os.PathLike[str], world_size: int = -1) -> None:
        self.path = os.path.abspath(file_name)
        if world_size > 0:
            from multiprocessing.util import Finalize  # Unlike weakref's, it also runs when a forked process ends.

            Finalize(self, _close_file_store, (self.path, world_size), exitpriority=0)

    def _request(self, *request: Any) -> Any:
        deadline = time.monotonic() + (request[2] if request[0] == "get" else 0)
        while True:
            with _locked_table(self.path) as table:
                answer = _apply(table, request)
            if time.monotonic() >= deadline or None not in answer:
                return answer
            time.sleep(_RETRY_SECONDS)


def listen(host: str, port: int) -> socket.socket:
    """A socket that others reach as `host`. A name may resolve to loopback here and not there, so it binds widely."""
    host = "127.0.0.1" if host == "localhost" else host
    with contextlib.suppress(ValueError):
        family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
        if ipaddress.ip_address(host).is_loopback:
            return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, dualstack_ipv6=both, backlog=socket.SOMAXCONN)


class _Session(socketserver.StreamRequestHandler):
    """One client's requests and their answers, each a line of JSON."""

    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        last_request = None
        answer: dict[str, Any]
        with contextlib.suppress(OSError):
            for line in self.rfile:
                try:
                    match json.loads(line):
                        case ["on_disconnect", last_request]:
                            answer = {"value": None}
                        case request:
                            answer = {"value": self.server.store._request(*request)}
                except (ValueError, TypeError, LookupError) as error:
                    answer = {"error": str(error)}
                self.wfile.write(json.dumps(answer).encode() + b"\n")
        if last_request is not None:
            self.server.store._request(*last_request)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        socketserver.BaseServer.__init__(self, (host, port), _Session)
        try:
            self.socket = listen(host, port)
        except OSError as error:
            raise DistNetworkError(f"Cannot start a store on port {port}: {error.strerror}") from None
        self.store = HashStore()
        threading.Thread(target=self.serve_forever, args=(0.1,), name="rushlight store", daemon=True).start()

    def stop(self, owner: int) -> None:
        if os.getpid() == owner:
            self.shutdown()
        self.server_close()


# Rushlight's launcher serves the job's store itself, at this port. A script may have its own name for the host.
LAUNCHER_PORT = "RUSHLIGHT_STORE_PORT"
_masters: weakref.WeakValueDictionary[int, TCPStore] = weakref.WeakValueDictionary()


class TCPStore(Store):
    """A store that a thread of the master process serves. With port 0, the master picks a free `port`."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
    ) -> None:
        if not 0 <= port < 65536:
            raise ValueError(f"port must have value from 0 to 65535 but was {port}")
        self.host, self.port, self.timeout = host_name, port, timeout
        self._master = _masters.get(port) if is_master and multi_tenant else None
        if is_master and self._master is None and os.environ.get(LAUNCHER_PORT) != str(port):
            server = _Server(host_name, port)
            weakref.finalize(self, server.stop, os.getpid()).atexit = False
            self.port = server.socket.getsockname()[1]
            _masters[self.port] = self
        self._lock = threading.Lock()
        with self._connect() as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            connection.settimeout(None)
            self._stream = connection.makefile("rwb")
        if world_size is not None and world_size > 0:
            if self.add("rushlight/connected", 1) == world_size:
                self.set("rushlight/all connected", "")
            if is_master and wait_for_workers:
                self.wait(["rushlight/all connected"])

    def _set_on_disconnect(self, key: str | None, value: str) -> None:
        """Has the master set `key` when this client goes, however it does. None withdraws that."""
        self._request("on_disconnect", None if key is None else ["set", key, _text(value)])

    def _connect(self) -> socket.socket:
        seconds = self.timeout.total_seconds()
        deadline = time.monotonic() + seconds
        while True:
            try:
                return socket.create_connection((self.host, self.port), seconds)
            except OSError as error:
                if time.monotonic() > deadline:
                    message = f"Timed out after {seconds:g} s trying to reach a store at {self.host}:{self.port}"
                    raise DistNetworkError(f"{message}: {error}") from None
            time.sleep(_RETRY_SECONDS)

    def _request(self, *request: Any) -> Any:
        with self._lock:
            try:
                self._stream.write(json.dumps(request).encode() + b"\n")
                self._stream.flush()
                answer = json.loads(self._stream.readline())
            except (OSError, ValueError):
                raise DistNetworkError(f"Lost the connection to the store at {self.host}:{self.port}") from None
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer["value"]
