"""The engine for tensors on NVIDIA GPUs. An operation is queued on a stream of its own, and the host does not wait."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from datetime import timedelta
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.cuda import streams
from rushlight.distributed import _work
from rushlight.distributed._engine import Engine, Message, Parcels
from rushlight.distributed._roster import departed
from rushlight.distributed._types import DistBackendError, ReduceOp
from rushlight.distributed._work import Steps, Work
from rushlight.futures import Future

ID_BYTES = 128
_SONAME = "libnccl.so.2"


class _UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * ID_BYTES)]


# The parameters in nccl.h. Each function returns a status.
_FUNCTIONS: dict[str, list[Any]] = {
    "ncclGetUniqueId": [POINTER(_UniqueId)],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, _UniqueId, c_int],
    "ncclCommDestroy": [c_void_p],
    "ncclCommAbort": [c_void_p],
    "ncclCommGetAsyncError": [c_void_p, POINTER(c_int)],
    "ncclGroupStart": [],
    "ncclGroupEnd": [],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_int, c_void_p, c_void_p],
    "ncclReduceScatter": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclBroadcast": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclAllGather": [c_void_p, c_void_p, c_size_t, c_int, c_void_p, c_void_p],
    "ncclSend": [c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclRecv": [c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
}
_BYTE = 1
_TYPES = {
    torch.int8: 0,
    torch.uint8: _BYTE,
    torch.bool: _BYTE,
    torch.int32: 2,
    torch.uint32: 3,
    torch.int64: 4,
    torch.uint64: 5,
    torch.float16: 6,
    torch.float32: 7,
    torch.float64: 8,
    torch.bfloat16: 9,
    torch.float8_e4m3fn: 10,
    torch.float8_e5m2: 11,
}
_OPS = {ReduceOp.SUM: 0, ReduceOp.PRODUCT: 1, ReduceOp.MAX: 2, ReduceOp.MIN: 3, ReduceOp.AVG: 4}


@functools.cache
def _library() -> Any:
    """Looked for where the CUDA back end looks for NVIDIA's other libraries."""
    spec = importlib.util.find_spec("nvidia")
    folders = spec.submodule_search_locations or [] if spec is not None else []
    chosen = filter(None, os.environ.get("RUSHLIGHT_CUDA_LIBRARIES", "").split(os.pathsep))
    paths = [os.path.join(folder, _SONAME) for folder in (*chosen, *(f"{root}/nccl/lib" for root in folders))]
    try:
        library = ctypes.CDLL(next(filter(os.path.exists, paths), _SONAME))
    except OSError as error:
        raise DistBackendError(f"Cannot load NCCL ({error}). It comes with Rushlight's `cuda` extra.") from None
    for name, parameters in _FUNCTIONS.items():
        getattr(library, name).argtypes = parameters
    for name, parameter in (("ncclGetErrorString", c_int), ("ncclGetLastError", c_void_p)):
        getattr(library, name).argtypes, getattr(library, name).restype = [parameter], c_char_p
    return library


def is_installed() -> bool:
    try:
        _library()
    except DistBackendError:
        return False
    return True


def _check(name: str, status: int) -> None:
    if status != 0:
        kind, detail = _library().ncclGetErrorString(status), _library().ncclGetLastError(None) or b""
        raise DistBackendError(f"NCCL error in {name}: {kind.decode()}. {detail.decode(errors='replace')}".rstrip())


def _call(name: str, *arguments: Any) -> None:
    _check(name, getattr(_library(), name)(*arguments))


def new_unique_id() -> bytes:
    """What one rank makes, and all need to form a communicator."""
    unique_id = _UniqueId()
    _call("ncclGetUniqueId", unique_id)
    return bytes(unique_id)


def _reduction(data: Tensor, op: ReduceOp) -> tuple[int, int]:
    if data.dtype not in _TYPES or op not in _OPS:
        raise ValueError(f"Cannot use ReduceOp.{op.name} on {data.dtype} with NCCL")
    return _TYPES[data.dtype], _OPS[ReduceOp.MAX if data.dtype == torch.bool and op is ReduceOp.SUM else op]


class _Completion:
    """The point in the stream where an operation ends."""

    is_transfer = False

    def __init__(self, engine: NcclEngine, event: Any) -> None:
        self._engine, self._event = engine, event

    def is_over(self) -> bool:
        if self._event.query():
            return True
        if self._engine.fault is None:
            status = c_int()
            _call("ncclCommGetAsyncError", self._engine._communicator, status)
            _check("a running operation", status.value)
        return False

    def missing(self) -> Sequence[int]:
        return [rank for rank in self._engine.ranks if rank in departed and not departed[rank].is_orderly]


class _StreamWork(Work):
    """`wait` holds up the current stream and not the host. The background thread looks out for errors and timeouts."""

    def __init__(self, engine: NcclEngine, name: str, result: Any, in_use: object) -> None:
        self._event = streams.Event()
        self._event.record(engine._stream)
        self._device = engine._device

        def watch(in_use: object) -> Steps:  # Its frame keeps the tensors alive.
            yield _Completion(engine, self._event)

        super().__init__(engine, name, watch(in_use), result)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout or self._is_done:
            super().wait(timeout)
        streams.current_stream(self._device).wait_event(self._event)
        return True

    def get_future(self) -> Future[Any]:
        """Done at once, with the current stream made to wait, so that what a callback queues comes in order."""
        self.wait()
        future: Future[Any] = Future()
        future.set_result(self._result)
        return future


class NcclEngine(Engine):
    def __init__(self, unique_id: bytes, ranks: Sequence[int], rank: int, seconds: float, device: torch.device) -> None:
        super().__init__(ranks, rank, seconds)
        self._device, self._communicator = device, c_void_p()
        with torch.cuda.device(device):
            self._stream = streams.Stream(device, priority=-1)
            _call("ncclCommInitRank", self._communicator, self.size, _UniqueId.from_buffer_copy(unique_id), rank)

    def abandon(self, reason: str) -> None:
        if self.fault is None:
            self.fault = reason
            _library().ncclCommAbort(self._communicator)  # Ends the kernels that are waiting for a peer.

    def close(self) -> None:
        _work.drain(self.seconds, self)
        if self.fault is None:
            self.fault = "the process group has been destroyed"
            _call("ncclCommDestroy", self._communicator)

    def submit(self, name: str, details: str, steps: Steps, result: Any, operands: Sequence[Tensor]) -> Work:
        if self.fault is not None:
            raise DistBackendError(f"{name} cannot run, after an earlier failure: {self.fault}")
        self._stream.wait_stream(streams.current_stream(self._device))
        with _work.lock, torch.cuda.device(self._device), streams.stream(self._stream), torch.inference_mode():
            self._in_use = list(operands)  # Their memory must not be reused while our stream has yet to read it.
            for _ in steps:
                pass
            work = _StreamWork(self, name, result, self._in_use)._start()
        return work._detach()

    def post(self, messages: Sequence[Message]) -> list[Work]:
        """NCCL has no tags: messages between two ranks match in order."""

        def steps() -> Steps:
            outgoing, incoming = (
                [(m.peer, m.data) for m in messages if m.is_outgoing == direction and m.peer is not None]
                for direction in (True, False)
            )
            yield from self.exchange(outgoing, incoming)
            for message in messages:
                yield from message.finish

        return [self.submit("send or recv", "", steps(), [message.tensor for message in messages], [])] * len(messages)

    def _queue(self, name: str, *arguments: Any) -> Steps:
        """Calls NCCL, with addresses in the place of tensors. There is nothing for the host to wait for."""
        self._in_use += [argument for argument in arguments if isinstance(argument, Tensor)]
        values = [argument.data_ptr() if isinstance(argument, Tensor) else argument for argument in arguments]
        _call(name, *values, self._communicator, self._stream.cuda_stream)
        yield from ()

    def all_reduce(self, data: Tensor, op: ReduceOp) -> Steps:
        return self._queue("ncclAllReduce", data, data, data.numel(), *_reduction(data, op))

    def reduce(self, data: Tensor, op: ReduceOp, root: int) -> Steps:
        return self._queue("ncclReduce", data, data, data.numel(), *_reduction(data, op), root)

    def reduce_scatter(self, part: Tensor, whole: Tensor, op: ReduceOp) -> Steps:
        return self._queue("ncclReduceScatter", whole, part, part.numel(), *_reduction(part, op))

    def broadcast(self, data: Tensor, root: int) -> Steps:
        return self._queue("ncclBroadcast", data, data, data.nbytes, _BYTE, root)

    def all_gather(self, whole: Tensor, part: Tensor) -> Steps:
        return self._queue("ncclAllGather", part, whole, part.nbytes, _BYTE)

    def exchange(self, outgoing: Parcels, incoming: Parcels) -> Steps:
        _call("ncclGroupStart")
        try:
            for name, parcels in (("ncclSend", outgoing), ("ncclRecv", incoming)):
                for peer, data in parcels:
                    yield from self._queue(name, data, data.nbytes, _BYTE, peer)
        finally:
            _call("ncclGroupEnd")
