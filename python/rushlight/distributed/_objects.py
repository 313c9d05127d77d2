"""Collectives and messages of Python objects. They are pickled, so every rank must trust the others."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.distributed import _collectives, _point_to_point
from rushlight.distributed._groups import is_outsider, member, resolve
from rushlight.distributed._process_group import Call, ProcessGroup

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]

_CPU = torch.device("cpu")

Group = ProcessGroup | None


def _tensor_over(data: bytearray) -> Tensor:
    return torch.frombuffer(data, dtype=torch.uint8)


def _pickled(value: Any) -> Tensor:
    return _tensor_over(bytearray(pickle.dumps(value)))


def _count(value: int = 0) -> Tensor:
    return torch.tensor([value], device=_CPU)


def _transfer(
    name: str, details: str, group: ProcessGroup, outgoing: dict[int, Tensor], sources: Sequence[int]
) -> list[Any]:
    """Sends pickles to some ranks, and returns the objects from `sources`."""
    call = Call(group, _CPU)
    sizes = {source: _count() for source in sources}
    buffers: list[bytearray] = []

    def steps() -> Any:
        counts = {target: _count(data.numel()) for target, data in outgoing.items()}
        yield from _collectives._exchange(call.engine, counts, dict(sizes))
        buffers.extend(bytearray(int(size)) for size in sizes.values())
        incoming = {source: _tensor_over(buffer) for source, buffer in zip(sources, buffers, strict=True)}
        yield from _collectives._exchange(call.engine, outgoing, incoming)

    call.run(name, details, steps(), async_op=False)
    return [pickle.loads(buffer) for buffer in buffers]


def _check_length(name: str, objects: Sequence[Any] | None, length: int) -> None:
    if objects is None or len(objects) < length:
        raise ValueError(f"{name} must be a list of {length} items, but is {objects!r:.80}")


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fills `object_list` with each rank's `obj`."""
    if not is_outsider(group, "all_gather_object"):
        everyone = range(resolve(group).size())
        _check_length("object_list", object_list, len(everyone))
        outgoing = dict.fromkeys(everyone, _pickled(obj))
        object_list[: len(everyone)] = _transfer("all_gather_object", "", resolve(group), outgoing, everyone)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fills `object_gather_list` on rank `dst` with each rank's `obj`."""
    if is_outsider(group, "gather_object"):
        return
    group = resolve(group)
    root = member(group, "dst", 0 if dst is None and group_dst is None else dst, group_dst)
    sources = range(group.size() if group.rank() == root else 0)
    if sources:
        _check_length("object_gather_list", object_gather_list, len(sources))
    objects = _transfer("gather_object", f"dst={group._ranks[root]}", group, {root: _pickled(obj)}, sources)
    if object_gather_list is not None:
        object_gather_list[: len(objects)] = objects


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Sets the first item of each rank's output list to that rank's item of the input list on rank `src`."""
    if is_outsider(group, "scatter_object_list"):
        return
    group = resolve(group)
    root = member(group, "src", 0 if src is None and group_src is None else src, group_src)
    _check_length("scatter_object_output_list", scatter_object_output_list, 1)
    outgoing = {}
    if group.rank() == root:
        _check_length("scatter_object_input_list", scatter_object_input_list, group.size())
        outgoing = dict(zip(range(group.size()), map(_pickled, scatter_object_input_list or ()), strict=False))
    details = f"src={group._ranks[root]}"
    scatter_object_output_list[:1] = _transfer("scatter_object_list", details, group, outgoing, [root])


def _fill(object_list: list[Any], buffer: bytearray) -> None:
    objects = pickle.loads(buffer)
    if len(objects) != len(object_list):
        raise ValueError(f"object_list has {len(object_list)} items here, but {len(objects)} on the sender")
    object_list[:] = objects


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Copies the items of `object_list` from rank `src` to all."""
    if is_outsider(group, "broadcast_object_list"):
        return
    group = resolve(group)
    root = member(group, "src", 0 if src is None and group_src is None else src, group_src)
    call = Call(group, _CPU)
    buffer = bytearray(pickle.dumps(list(object_list)) if group.rank() == root else b"")

    def steps() -> Any:
        size = _count(len(buffer))
        yield from call.engine.broadcast(size, root)
        buffer.extend(bytes(int(size) - len(buffer)))
        yield from call.engine.broadcast(_tensor_over(buffer), root)

    call.run("broadcast_object_list", f"src={group._ranks[root]}", steps(), async_op=False)
    if group.rank() != root:
        _fill(object_list, buffer)


def send_object_list(
    object_list: Sequence[Any],
    dst: int | None = None,
    group: Group = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    if not is_outsider(group, "send_object_list"):
        data = _pickled(list(object_list))
        for tensor in (_count(data.numel()), data):
            _point_to_point.send(tensor, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int:
    """Replaces the items of `object_list`, and returns the sender's global rank."""
    if is_outsider(group, "recv_object_list"):
        return -1
    size = _count()
    sender = _point_to_point.recv(size, src, group, group_src=group_src)
    buffer = bytearray(int(size))
    _point_to_point.recv(_tensor_over(buffer), sender, group)
    _fill(object_list, buffer)
    return sender
