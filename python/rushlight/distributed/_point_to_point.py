"""Messages from one rank to another. Those with the same tag arrive in the order in which they were sent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import Tensor
from rushlight.distributed._engine import Engine, Message
from rushlight.distributed._groups import is_outsider, member, resolve
from rushlight.distributed._process_group import Call, ProcessGroup, check_tensor
from rushlight.distributed._work import Work

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]

Group = ProcessGroup | None


def _message(
    group: ProcessGroup, engine: Engine, is_outgoing: bool, tensor: Tensor, peer: int | None, tag: int
) -> Message:
    call = Call(group, tensor.device, engine)
    data = call.read(tensor) if is_outgoing else call.write(tensor)
    peer = None if peer is None else engine.ranks.index(group._ranks[peer])
    return Message(is_outgoing, data, peer, tag, call.finish(), tensor)


def _post(is_outgoing: bool, tensor: Tensor, group: Group, rank: int | None, group_rank: int | None, tag: int) -> Work:
    check_tensor(tensor)
    group = resolve(group)
    role = "dst" if is_outgoing else "src"
    peer = member(group, role, rank, group_rank) if is_outgoing or (rank, group_rank) != (None, None) else None
    if peer == group.rank() or group.size() == 1:
        raise ValueError(f"Invalid {role}: a rank cannot send to itself, except in batch_isend_irecv")
    if peer is None and tensor.is_cuda and group._uses_nccl:
        raise ValueError("NCCL cannot receive from any rank; give src")
    engine = group._engine_for(tensor.device, peer)
    return engine.post([_message(group, engine, is_outgoing, tensor, peer, tag)])[0]


def isend(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> Any:
    """Starts to send `tensor`, which must not change until the returned `Work` has ended."""
    return None if is_outsider(group, "isend") else _post(True, tensor, group, dst, group_dst, tag)._detach()


def irecv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> Any:
    """Starts to receive into `tensor`: without `src`, from any rank."""
    return None if is_outsider(group, "irecv") else _post(False, tensor, group, src, group_src, tag)._detach()


def send(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    if not is_outsider(group, "send"):
        _post(True, tensor, group, dst, group_dst, tag).wait()


def recv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Returns the sender's global rank."""
    if is_outsider(group, "recv"):
        return -1
    work = _post(False, tensor, group, src, group_src, tag)
    work.wait()
    return src if src is not None else resolve(group)._ranks[work.source_rank() if group_src is None else group_src]


class P2POp:
    """A call to `isend` or `irecv`, for `batch_isend_irecv` to make."""

    def __init__(
        self,
        op: Callable[..., Any],
        tensor: Tensor,
        peer: int | None = None,
        group: Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"Invalid op {op!r}: expected torch.distributed.isend or torch.distributed.irecv")
        check_tensor(tensor)
        self.op, self.tensor, self.group, self.tag = op, tensor, resolve(group), tag
        self.group_peer = member(self.group, "peer", peer, group_peer)
        self.peer = self.group._ranks[self.group_peer]


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts transfers together, so that their order cannot cause a deadlock."""
    if not p2p_op_list or not all(isinstance(op, P2POp) for op in p2p_op_list):
        raise ValueError("Invalid p2p_op_list: expected a list of at least one torch.distributed.P2POp")
    group, device = p2p_op_list[0].group, p2p_op_list[0].tensor.device
    if any(op.group is not group or op.tensor.device != device for op in p2p_op_list):
        raise ValueError("All ops need to use the same group and the same device.")
    engine = group._engine_for(device)
    messages = [_message(group, engine, op.op is isend, op.tensor, op.group_peer, op.tag) for op in p2p_op_list]
    return [work._detach() for work in engine.post(messages)]
