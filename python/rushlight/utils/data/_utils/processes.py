"""A loader's worker processes, and the messages between them and the main process.

A message is pickled into an anonymous file in memory, and only the file's descriptor goes through the socket. So a
sender never waits for its receiver, a message arrives whole or not at all, and nothing outlives a killed process.
"""

from __future__ import annotations

import contextlib
import errno
import multiprocessing
import os
import pickle
import random
import signal
import socket
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

import numpy

import rushlight as torch
from rushlight import Tensor
from rushlight.utils.data._utils import worker

_SECONDS_TO_EXIT = 5


def _tensor_from(data: bytearray, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
    return torch.frombuffer(data, dtype=dtype).view(shape)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Sends just a tensor's own elements, with one copy on each side."""
        if type(value) is not Tensor or value.requires_grad or not value.is_cpu or not value.numel():
            return NotImplemented
        data = value.resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8).numpy()
        return _tensor_from, (pickle.PickleBuffer(data), value.dtype, tuple(value.shape))


def _socket_of(connection: Any) -> socket.socket:
    return socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)


def _send(connection: Any, message: Any) -> None:
    with open(torch._C._create_memory_file(), "wb") as file, _socket_of(connection) as channel:
        _Pickler(file, protocol=5).dump(message)
        file.flush()
        # From Python 3.14, multiprocessing's send_handle() would wait for the receiver.
        socket.send_fds(channel, [b"."], [file.fileno()])


def _receive(connection: Any) -> Any:
    with _socket_of(connection) as channel:
        marker, descriptors, *_ = socket.recv_fds(channel, 1, 1)
    if not marker:
        raise EOFError
    if not descriptors:
        raise OSError(errno.EMFILE, "Too many open files to receive a DataLoader's message")
    with open(descriptors[0], "rb") as file:
        file.seek(0)
        return pickle.load(file)


def _describe(error: Exception, worker_id: int) -> tuple[type[Exception], str]:
    """The exception's type and traceback. The object itself may not survive pickling."""
    kind = type(error)
    text = f"Caught {kind.__name__} in DataLoader worker process {worker_id}.\nOriginal {traceback.format_exc()}"
    return RuntimeError if "<locals>" in kind.__qualname__ else kind, text


class _Verbatim(str):
    """KeyError shows its argument's repr, which would put the traceback on one line."""

    def __repr__(self) -> str:
        return self


def rebuilt_error(kind: type[Exception], text: str) -> Exception:
    try:
        return kind(_Verbatim(text))
    except Exception:
        return RuntimeError(text)


def _seed(info: worker.WorkerInfo) -> None:
    base_seed = info.seed - info.id
    random.seed(info.seed)
    torch.manual_seed(info.seed)
    numpy.random.seed(numpy.random.SeedSequence([info.id, base_seed & 0xFFFFFFFF, base_seed >> 32]).generate_state(4))


def _serve(connection: Any, info: worker.WorkerInfo, make_fetcher: Callable[[Any], Any], init: Any) -> None:
    """Answers each ("fetch", keys) with ("batch", data), ("end", None) or ("error", description), in order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the main process decides.
    torch.set_num_threads(1)
    worker._worker_info = info
    _seed(info)
    parent: Any = multiprocessing.parent_process()
    fetcher = None
    with contextlib.suppress(EOFError, ConnectionError):
        while parent.sentinel not in wait([connection, parent.sentinel]):
            command, keys = _receive(connection)
            if command == "restart":
                fetcher = None
                continue
            try:
                if init is not None:
                    init(info.id)
                    init = None
                fetcher = fetcher or make_fetcher(info.dataset)
                _send(connection, ("batch", fetcher.fetch(keys)))
            except Exception as error:
                ended = isinstance(error, StopIteration) and isinstance(info.dataset, torch.utils.data.IterableDataset)
                _send(connection, ("end", None) if ended else ("error", _describe(error, info.id)))


class Worker:
    """The main process's end of one worker."""

    def __init__(self, context: Any, info: worker.WorkerInfo, make_fetcher: Callable[[Any], Any], init: Any) -> None:
        context = context or multiprocessing
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, info, make_fetcher, init), daemon=True)
        with theirs:
            self.process.start()

    # Loaders that never end, such as YOLO's, stop their iterator's `_workers` themselves, as processes.
    def is_alive(self) -> bool:
        return bool(self.process.is_alive())

    def terminate(self) -> None:
        self.process.terminate()

    def send(self, command: str, keys: Any = None) -> None:
        with contextlib.suppress(ConnectionError):  # A death is reported when the answer is awaited.
            _send(self.connection, (command, keys))

    def receive(self) -> tuple[str, Any]:
        """The oldest answer, once `first_ready` has named this worker."""
        try:
            kind, value = _receive(self.connection) if self.connection.poll() else ("dead", None)
        except (EOFError, ConnectionError):
            kind = "dead"
        if kind != "dead":
            return kind, value
        self.process.join(_SECONDS_TO_EXIT)
        code = self.process.exitcode or 0
        cause = f"was killed by signal {signal.Signals(-code).name}" if code < 0 else f"had exit code {code}"
        return kind, f"DataLoader worker (pid(s) {self.process.pid}) exited unexpectedly: it {cause}"


def first_ready(workers: list[Worker], timeout: float | None) -> Worker | None:
    """The first of `workers` that has answered or died; None if the time runs out."""
    ready = wait({handle for w in workers for handle in (w.connection, w.process.sentinel)}, timeout)
    return next((w for w in workers if w.connection in ready or w.process.sentinel in ready), None)


def stop(workers: list[Worker], owner: int, patience: float = _SECONDS_TO_EXIT) -> None:
    """Lets each worker finish its batch, and kills those that take too long. Only their owner may."""
    if os.getpid() != owner:
        return
    for one in workers:
        # Unlike closing, this also ends the copies that forks inherited. The worker's next send or receive fails.
        with _socket_of(one.connection) as channel:
            channel.shutdown(socket.SHUT_RDWR)
    while workers:
        one = workers.pop()
        one.process.join(patience)
        if one.process.is_alive():
            patience = 0
            one.process.kill()
            one.process.join()
        one.connection.close()
