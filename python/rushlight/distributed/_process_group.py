"""A group of ranks, which picks an engine for each operation and brings tensors into the form that engines take."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight import Tensor, distributed
from rushlight.distributed._types import ReduceOp

if TYPE_CHECKING:
    from rushlight.distributed._engine import Engine
    from rushlight.distributed._work import Steps, Work

_SET_UP_TAG = 32767  # The largest that every MPI allows.


class Call:
    """One operation on its way to an engine. Like PyTorch's, it is unseen by autograd and moves no version."""

    def __init__(self, group: ProcessGroup, device: torch.device, engine: Engine | None = None) -> None:
        self.engine = engine or group._engine_for(device)
        self._device = device
        self._is_staged = device.type != "cpu" and self.engine is group._host_engine
        self.results: list[Tensor] = []
        self._operands: list[Tensor] = []
        self._copies: list[tuple[Tensor, Tensor]] = []

    def read(self, tensor: Tensor, is_result: bool = False) -> Tensor:
        """Its elements in order, as a flat tensor: a view if they lie so."""
        check_tensor(tensor)
        if tensor.layout is not torch.strided:
            raise ValueError(f"Only all_reduce takes sparse tensors, but this one's layout is {tensor.layout}")
        if tensor.device != self._device:
            raise ValueError(f"Expected all tensors to be on one device, but got {self._device} and {tensor.device}")
        if is_result:
            self.results.append(tensor)
        data = tensor.data.cpu() if self._is_staged else tensor.data
        self._operands.append(data.resolve_conj().resolve_neg().contiguous().view(-1))
        return self._operands[-1]

    def read_apart(self, tensor: Tensor, targets: Sequence[Tensor]) -> Tensor:
        """Like `read`, but a copy if writing to one of `targets` would change it."""
        data = self.read(tensor)
        start, end = data.data_ptr(), data.data_ptr() + data.nbytes
        if any(start - target.nbytes < target.data_ptr() < end for target in targets):
            self._operands.append(data.clone())
        return self._operands[-1]

    def write(self, tensor: Tensor) -> Tensor:
        """Like `read`. If it is a copy, `finish` copies it back."""
        data = self.read(tensor, is_result=True)
        if self._is_staged or not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            if any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
                raise ValueError("Cannot write to a tensor whose elements share memory, as after expand(); clone() it")
            self._copies.append((tensor.data, data.view(tensor.shape)))
        return data

    def finish(self, steps: Steps | None = None) -> Steps:
        yield from steps or ()
        for target, data in self._copies:
            target.copy_(data)

    def run(
        self, name: str, details: str, steps: Steps | None, async_op: bool, timeout: timedelta | None = None
    ) -> Any:
        work = self.engine.submit(name, details, self.finish(steps), self.results, self._operands)
        if timeout is not None:
            work._seconds = timeout.total_seconds()
        if async_op:
            return work._detach()
        work.wait()
        return None


def check_tensor(tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Invalid function argument: expected a torch.Tensor, but got {type(tensor).__name__}")


def _single(tensors: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    (tensor,) = tensors
    return tensor


class ProcessGroup:
    """Ranks that communicate together. `init_process_group` and `new_group` make one."""

    def __init__(self, world: Any, ranks: Sequence[int], backend: str, timeout: timedelta, description: str) -> None:
        from rushlight.distributed._mpi import MpiEngine

        self._ranks, self._backend = list(ranks), backend
        self._uses_nccl = "nccl" in backend
        self._host_engine: Engine = MpiEngine(world, self._ranks, timeout.total_seconds())
        self._gpu_engines: dict[tuple[torch.device, int | None], Engine] = {}
        self.group_name = self.group_desc = description
        self.bound_device_id: torch.device | None = None

    def __repr__(self) -> str:
        return f"<ProcessGroup of ranks {self._ranks} on {self._backend}>"

    def __deepcopy__(self, memo: object) -> ProcessGroup:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle a ProcessGroup")

    def _engine_for(self, device: torch.device, peer: int | None = None) -> Engine:
        """With `peer`, a GPU engine is for just the two ranks, so that the others need not help to make it."""
        if device.type == "cuda" and self._uses_nccl:
            if (device, peer) not in self._gpu_engines:
                self._gpu_engines[device, peer] = self._make_gpu_engine(device, peer)
            return self._gpu_engines[device, peer]
        if device.type == "meta":
            raise ValueError("A tensor on the meta device has no data to communicate")
        return self._host_engine

    def _make_gpu_engine(self, device: torch.device, peer: int | None) -> Engine:
        from rushlight.distributed import _nccl

        members = list(range(self.size())) if peer is None else sorted((self.rank(), peer))
        is_first = self.rank() == members[0]
        unique_id = bytearray(_nccl.new_unique_id() if is_first else bytes(_nccl.ID_BYTES))
        data = torch.frombuffer(unique_id, dtype=torch.uint8)
        if peer is None:
            distributed.broadcast(data, group=self, group_src=0)
        elif is_first:
            distributed.send(data, group=self, group_dst=peer, tag=_SET_UP_TAG)
        else:
            distributed.recv(data, group=self, group_src=peer, tag=_SET_UP_TAG)
        ranks, seconds = [self._ranks[member] for member in members], self._host_engine.seconds
        return _nccl.NcclEngine(bytes(unique_id), ranks, members.index(self.rank()), seconds, device)

    def rank(self) -> int:
        return self._host_engine.rank

    def size(self) -> int:
        return self._host_engine.size

    def name(self) -> str:
        return self._backend

    def set_timeout(self, timeout: timedelta) -> None:
        for engine in (self._host_engine, *self._gpu_engines.values()):
            engine.seconds = timeout.total_seconds()

    def shutdown(self) -> None:
        for engine in (*self._gpu_engines.values(), self._host_engine):
            engine.close()

    def allreduce(self, tensors: Tensor | Sequence[Tensor], op: ReduceOp = ReduceOp.SUM) -> Work:
        return distributed.all_reduce(_single(tensors), op, self, async_op=True)

    def broadcast(self, tensors: Tensor | Sequence[Tensor], root: int = 0) -> Work:
        return distributed.broadcast(_single(tensors), group=self, async_op=True, group_src=root)

    def barrier(self) -> Work:
        return distributed.barrier(self, async_op=True)

    def send(self, tensors: Sequence[Tensor], dstRank: int, tag: int) -> Work:
        return distributed.isend(_single(tensors), group=self, tag=tag, group_dst=dstRank)

    def recv(self, tensors: Sequence[Tensor], srcRank: int, tag: int) -> Work:
        return distributed.irecv(_single(tensors), group=self, tag=tag, group_src=srcRank)
