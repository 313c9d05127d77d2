"""The engine for tensors in main memory. It makes only non-blocking calls, so that waiting can sleep and time out."""

from __future__ import annotations

import itertools
import struct
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from mpi4py import MPI

import rushlight as torch
from rushlight import Tensor
from rushlight.distributed import _work
from rushlight.distributed._engine import Engine, Message, Parcels
from rushlight.distributed._roster import departed
from rushlight.distributed._types import DistBackendError, ReduceOp, name_ranks
from rushlight.distributed._work import Mismatch, Steps, Work

_LARGEST_MESSAGE = 1 << 30  # MPI 3 counts in 32 bits.
# For each rank. A reduction goes in rounds, whose blocks stay in cache between arriving, being summed and leaving.
_BLOCK_BYTES = 1 << 20
_SMALL_BYTES = 64 << 10  # For each rank. Up to here, one call to MPI beats our two exchanges.
_EAGER_BYTES = 4 << 10
# Where processes may not read each other's memory, as on Ubuntu, one poll moves only a few KiB.
_POLLS_IN_TRANSFER = 128

_SIGNATURE_BYTES = 96
_ENVELOPE = struct.Struct("<qi20s")  # Before a point-to-point message: its elements, its tag and its dtype.
_SIGNATURE_TAG, _EXCHANGE_TAG, _FIRST_MESSAGE_TAG, _MESSAGE_TAGS = 0, 1, 2, 32000
_LARGEST_TAG = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767

_SUMMABLE = {torch.float32: MPI.FLOAT, torch.float64: MPI.DOUBLE, torch.int32: MPI.INT32_T, torch.int64: MPI.INT64_T}
_COMBINE: dict[ReduceOp, Callable[[Tensor, Tensor], Tensor]] = {
    ReduceOp.SUM: Tensor.add_,
    ReduceOp.AVG: Tensor.add_,
    ReduceOp.PRODUCT: Tensor.mul_,
    ReduceOp.MIN: lambda total, term: torch.minimum(total, term, out=total),
    ReduceOp.MAX: lambda total, term: torch.maximum(total, term, out=total),
    ReduceOp.BAND: Tensor.bitwise_and_,
    ReduceOp.BOR: Tensor.bitwise_or_,
    ReduceOp.BXOR: Tensor.bitwise_xor_,
}


def _pieces(data: Tensor) -> list[Any]:
    """Its bytes, as buffers for MPI."""
    address, size = data.data_ptr(), data.nbytes
    starts = range(0, size, _LARGEST_MESSAGE)
    return [MPI.buffer.fromaddress(address + start, min(size - start, _LARGEST_MESSAGE)) for start in starts]


def _divide(total: Tensor, count: int) -> None:
    total.div_(count, rounding_mode=None if total.is_floating_point() else "trunc")


def _fold(result: Tensor, terms: Sequence[Tensor], op: ReduceOp) -> None:
    """Combines `terms` into `result`. A narrow float is rounded once, however many there are."""
    is_one_step = len(terms) == 1 and result.itemsize == 2 and op is not ReduceOp.AVG
    total = result.float() if result.is_floating_point() and result.itemsize < 4 and not is_one_step else result
    for term in terms:
        _COMBINE[op](total, term.to(total.dtype) if term.itemsize == 1 else term)
    if op is ReduceOp.AVG:
        _divide(total, len(terms) + 1)
    if total is not result:
        result.copy_(total)


class _Requests:
    """MPI requests, each with the global rank at its other end."""

    def __init__(self, requests: Sequence[Any], peers: Sequence[int], is_transfer: bool) -> None:
        self._requests, self._peers, self.is_transfer = requests, peers, is_transfer

    def is_over(self) -> bool:
        polls = _POLLS_IN_TRANSFER if self.is_transfer else 1
        return any(map(MPI.Request.Testall, itertools.repeat(self._requests, polls)))

    def missing(self) -> Sequence[int]:
        return [peer for request, peer in zip(self._requests, self._peers, strict=True) if not request.Get_status()]


class _Collective(_Requests):
    """One of MPI's own collectives. Every rank has joined it, and some may finish and exit before this one."""

    def missing(self) -> Sequence[int]:
        return [peer for peer in self._peers if peer in departed and not departed[peer].is_orderly]


class _Arrival:
    """A receive from any of `peers`."""

    is_transfer = False

    def __init__(self, request: Any, peers: Sequence[int]) -> None:
        self._request, self._peers, self.status = request, peers, MPI.Status()

    def is_over(self) -> bool:
        return bool(self._request.Test(self.status))

    def missing(self) -> Sequence[int]:
        return [peer for peer in self._peers if peer not in departed] or self._peers


class _Agreement:
    """Ranks tell each other what they are about to do. That catches a mismatch, and shows who has not come."""

    def __init__(self, communicator: Any, rank: int, members: dict[int, int]) -> None:
        """`members` maps ranks of the communicator to global ranks."""
        self._global_rank = members[rank]
        others = [member for member in members if member != rank]
        self._others = [members[other] for other in others]
        self._own, self._theirs = bytearray(_SIGNATURE_BYTES), bytearray(_SIGNATURE_BYTES * len(others))
        slots = [memoryview(self._theirs)[i * _SIGNATURE_BYTES :][:_SIGNATURE_BYTES] for i in range(len(others))]
        self._requests = [
            *(communicator.Recv_init(slot, other, _SIGNATURE_TAG) for slot, other in zip(slots, others, strict=True)),
            *(communicator.Send_init(self._own, other, _SIGNATURE_TAG) for other in others),
        ]
        self._pending = _Requests(self._requests, 2 * self._others, is_transfer=False)

    def reach(self, call: str) -> Steps:
        signature = call.encode()
        if len(signature) > _SIGNATURE_BYTES:
            signature = signature[: _SIGNATURE_BYTES - 12] + b"... %08x" % zlib.crc32(signature)
        self._own[:] = signature.ljust(_SIGNATURE_BYTES)
        MPI.Prequest.Startall(self._requests)
        yield self._pending
        if self._theirs != self._own * len(self._others):
            callers = {self._own.decode(): [self._global_rank]}
            for i, other in enumerate(self._others):
                callers.setdefault(self._theirs[i * _SIGNATURE_BYTES :][:_SIGNATURE_BYTES].decode(), []).append(other)
            calls = sorted(callers, key=lambda text: min(callers[text]))
            listed = "; ".join(f"{name_ranks(callers[text])} called {text.rstrip()}" for text in calls)
            raise Mismatch(f"Detected mismatch between collectives on ranks: {listed}")

    def close(self) -> None:
        for request in self._requests:
            request.Free()


class MpiEngine(Engine):
    checks_calls = True

    def __init__(self, world: Any, ranks: Sequence[int], seconds: float) -> None:
        """Called by the members alone. `ranks` are theirs in the communicator `world`."""
        super().__init__(ranks, ranks.index(world.rank), seconds)
        self._others = [rank for rank in range(self.size) if rank != self.rank]
        self._last: Callable[[], Work | None] = lambda: None  # Weak, so that a finished one lets go of its tensors.
        self._sent = itertools.count()
        # Making a communicator blocks, and spins, so first wait until everyone is here.
        with _work.lock:
            meeting = _Agreement(world, world.rank, {rank: rank for rank in ranks})
        name = "init_process_group or new_group"
        Work(self, name, meeting.reach(f"new_group({list(ranks)})"), None)._start().wait()
        with _work.lock:
            meeting.close()
            members = world.group.Incl(ranks)
            self._communicator = world.Create_group(members)
            members.Free()
            self._communicator.Set_errhandler(MPI.ERRORS_RETURN)
            self._envelopes = self._communicator.Dup()  # On which every tag is the user's.
            self._agreement = _Agreement(self._communicator, self.rank, dict(enumerate(ranks)))

    def close(self) -> None:
        # A program's own exit handler may come here after ours.
        if not MPI.Is_finalized() and _work.drain(_work.GRACE_SECONDS, self) and self.fault is None:
            with _work.lock:
                self._agreement.close()
                self._communicator.Free()
                self._envelopes.Free()
        self.abandon("the process group has been destroyed")

    def submit(self, name: str, details: str, steps: Steps, result: Any, operands: Sequence[Tensor]) -> Work:
        def run() -> Steps:
            yield from self._agreement.reach(f"{name}({details})")
            yield from steps

        with _work.lock:
            work = Work(self, name, run(), result, after=self._last())._start()
            self._last = weakref.ref(work)
        return work

    def _collective(self, requests: Sequence[Any]) -> _Collective:
        return _Collective(requests, self.ranks, is_transfer=True)

    def exchange(self, outgoing: Parcels, incoming: Parcels) -> Steps:
        requests, peers = [], []
        for start, parcels in ((self._communicator.Irecv, incoming), (self._communicator.Isend, outgoing)):
            for peer, data in parcels:
                for piece in _pieces(data):
                    requests.append(start(piece, peer, _EXCHANGE_TAG))
                    peers.append(self.ranks[peer])
        yield _Requests(requests, peers, is_transfer=True)

    def broadcast(self, data: Tensor, root: int) -> Steps:
        for piece in _pieces(data):
            yield self._collective([self._communicator.Ibcast(piece, root)])

    def all_gather(self, whole: Tensor, part: Tensor) -> Steps:
        parts = whole.view(self.size, part.numel()).unbind()
        if part.data_ptr() != parts[self.rank].data_ptr():
            parts[self.rank].copy_(part)
        if 0 < whole.nbytes <= min(_SMALL_BYTES * self.size, _LARGEST_MESSAGE):
            yield self._collective([self._communicator.Iallgather(MPI.IN_PLACE, _pieces(whole)[0])])
        else:
            yield from self._share(parts)

    def _share(self, parts: Sequence[Tensor]) -> Steps:
        """Each rank sends its own of `parts` to all the others."""
        return self.exchange([(r, parts[self.rank]) for r in self._others], [(r, parts[r]) for r in self._others])

    def _reduce_parts(self, result: Tensor, parts: Sequence[Tensor], op: ReduceOp) -> Steps:
        """Combines into `result`, which holds this rank's own part, that part of every other rank.

        MPI has no half-precision types, and its minimum and maximum do not say what becomes of a NaN.
        """
        terms = result.new_empty(self.size - 1, result.numel()).unbind()
        yield from self.exchange([(r, parts[r]) for r in self._others], [*zip(self._others, terms, strict=True)])
        _fold(result, terms, op)

    def _rounds(self, data: Tensor) -> list[Sequence[Tensor]]:
        """For each round, a part of `data` for each rank."""
        if self.size == 1:
            return []
        return [block.tensor_split(self.size) for block in data.split(self.size * _BLOCK_BYTES // data.itemsize)]

    def all_reduce(self, data: Tensor, op: ReduceOp) -> Steps:
        is_sum = op is ReduceOp.SUM or op is ReduceOp.AVG
        if is_sum and data.dtype in _SUMMABLE and 0 < data.nbytes <= min(_SMALL_BYTES * self.size, _LARGEST_MESSAGE):
            yield self._collective(
                [self._communicator.Iallreduce(MPI.IN_PLACE, [*_pieces(data), _SUMMABLE[data.dtype]])]
            )
            if op is ReduceOp.AVG:
                _divide(data, self.size)
            return
        for parts in self._rounds(data):
            yield from self._reduce_parts(parts[self.rank], parts, op)
            yield from self._share(parts)

    def reduce(self, data: Tensor, op: ReduceOp, root: int) -> Steps:
        for parts in self._rounds(data):
            result = parts[self.rank] if self.rank == root else parts[self.rank].clone()
            yield from self._reduce_parts(result, parts, op)
            if self.rank == root:
                yield from self.exchange([], [(r, parts[r]) for r in self._others])
            else:
                yield from self.exchange([(root, result)], [])

    def reduce_scatter(self, part: Tensor, whole: Tensor, op: ReduceOp) -> Steps:
        step = _BLOCK_BYTES // part.itemsize
        for result, block in zip(part.split(step), whole.view(self.size, part.numel()).split(step, 1), strict=True):
            parts = block.unbind()
            total = parts[self.rank].clone()  # `part` may be any of the parts of `whole`.
            yield from self._reduce_parts(total, parts, op)
            result.copy_(total)

    def post(self, messages: Sequence[Message]) -> list[Work]:
        works = []
        for message in messages:
            if not 0 <= message.tag <= _LARGEST_TAG:
                raise ValueError(f"tag must be from 0 to {_LARGEST_TAG}, but is {message.tag}")
        for message in messages:
            work = Work(self, "send" if message.is_outgoing else "recv", message.finish, [message.tensor])
            work._steps = self._send(message) if message.is_outgoing else self._receive(message, work)
            work._expires_unwaited = False  # A receive may be posted long before anything is due.
            works.append(work._start())
        return works

    def _send(self, message: Message) -> Steps:
        assert message.peer is not None
        data, peer = message.data, message.peer
        tag = _FIRST_MESSAGE_TAG + next(self._sent) % _MESSAGE_TAGS
        envelope = _ENVELOPE.pack(data.numel(), tag, str(data.dtype).encode())
        # A synchronous send ends when the receiver has come. Until then there is no point in polling hard.
        start = self._envelopes.Issend if data.nbytes > _EAGER_BYTES else self._envelopes.Isend
        announcement = start(envelope, peer, message.tag)
        requests = [self._communicator.Isend(piece, peer, tag) for piece in _pieces(data)]
        yield _Requests([announcement], [self.ranks[peer]], is_transfer=False)
        yield _Requests(requests, [self.ranks[peer]] * len(requests), is_transfer=data.nbytes > _EAGER_BYTES)

    def _receive(self, message: Message, work: Work) -> Steps:
        data, envelope = message.data, bytearray(_ENVELOPE.size)
        peers = self._others if message.peer is None else [message.peer]
        request = self._envelopes.Irecv(envelope, MPI.ANY_SOURCE if message.peer is None else message.peer, message.tag)
        arrival = _Arrival(request, [self.ranks[peer] for peer in peers])
        yield arrival
        source = arrival.status.source
        count, tag, dtype = _ENVELOPE.unpack(envelope)
        if count > data.numel() or dtype != str(data.dtype).encode()[:20].ljust(20, b"\0"):
            sent = f"{count} elements of {dtype.rstrip(bytes(1)).decode()}"
            room = f"{data.numel()} elements of {data.dtype}"
            raise DistBackendError(f"recv has room for {room}, but rank {self.ranks[source]} sent {sent}")
        requests = [self._communicator.Irecv(piece, source, tag) for piece in _pieces(data[:count])]
        yield _Requests(requests, [self.ranks[source]] * len(requests), is_transfer=True)
        work._source_rank = source
        yield from message.finish
