"""What a process group needs from MPI or NCCL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight import Tensor
from rushlight.distributed._types import ReduceOp
from rushlight.distributed._work import Steps, Work

Parcels = Sequence[tuple[int, Tensor]]  # Each tensor with the rank that it goes to or comes from.


class Message(NamedTuple):
    """One side of a point-to-point transfer."""

    is_outgoing: bool
    data: Tensor
    peer: int | None  # None receives from anyone.
    tag: int
    finish: Steps  # Run once the data has arrived.
    tensor: Tensor  # The caller's, of which `data` is the flat form.


class Engine(ABC):
    """Moves flat, contiguous tensors of one device among the ranks of a group, which it numbers from 0.

    The methods that return `Steps` only describe a transfer. `submit` starts one.
    """

    checks_calls = False  # Whether ranks compare their calls, which makes each host wait for the others.

    def __init__(self, ranks: Sequence[int], rank: int, seconds: float) -> None:
        self.ranks, self.rank, self.size = ranks, rank, len(ranks)  # `ranks` are global, for messages.
        self.seconds = seconds
        self.fault: str | None = None

    def abandon(self, reason: str) -> None:
        """An operation has been left half done, so nothing more can be trusted."""
        self.fault = self.fault or reason

    @abstractmethod
    def submit(self, name: str, details: str, steps: Steps, result: Any, operands: Sequence[Tensor]) -> Work:
        """Runs a collective after the earlier ones. All ranks must give the same `name` and `details`."""

    @abstractmethod
    def post(self, messages: Sequence[Message]) -> list[Work]:
        """Starts point-to-point transfers, none of which waits for another."""

    @abstractmethod
    def all_reduce(self, data: Tensor, op: ReduceOp) -> Steps: ...

    @abstractmethod
    def reduce(self, data: Tensor, op: ReduceOp, root: int) -> Steps: ...

    @abstractmethod
    def reduce_scatter(self, part: Tensor, whole: Tensor, op: ReduceOp) -> Steps: ...

    @abstractmethod
    def broadcast(self, data: Tensor, root: int) -> Steps: ...

    @abstractmethod
    def all_gather(self, whole: Tensor, part: Tensor) -> Steps: ...

    @abstractmethod
    def exchange(self, outgoing: Parcels, incoming: Parcels) -> Steps:
        """Sends and receives all at once. No parcel is for this rank itself."""

    @abstractmethod
    def close(self) -> None: ...
