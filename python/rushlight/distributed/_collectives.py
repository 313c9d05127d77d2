"""Operations that all ranks of a group call together. With `async_op`, each returns a `Work` instead of waiting."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight import Tensor, distributed
from rushlight.distributed._groups import is_outsider, member, resolve
from rushlight.distributed._process_group import Call, ProcessGroup, check_tensor
from rushlight.distributed._types import ReduceOp
from rushlight.distributed._work import Mismatch

if TYPE_CHECKING:
    from rushlight.distributed._engine import Engine
    from rushlight.distributed._work import Steps

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
]

_CPU = torch.device("cpu")
_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)

Group = ProcessGroup | None


def _begin(group: Group, tensor: Tensor) -> Call:
    check_tensor(tensor)
    return Call(resolve(group), tensor.device)


def _describe(data: Tensor) -> str:
    return f"{data.numel()} x {data.dtype}"


def _reducible(data: Tensor, op: ReduceOp) -> Tensor:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, but is {op!r}")
    is_complex = data.is_complex()
    if (
        (is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG))
        or (op in _BITWISE and data.is_floating_point())
        or (op is ReduceOp.AVG and data.dtype == torch.bool)
    ):
        raise ValueError(f"Cannot use ReduceOp.{op.name} on a tensor of {data.dtype}")
    return torch.view_as_real(data).view(-1) if is_complex else data


def _check_list(name: str, tensors: Any, size: int, like: Tensor) -> None:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"Invalid function argument: {name} must be a list of tensors, not {type(tensors).__name__}")
    if len(tensors) != size:
        raise ValueError(f"{name} must have a tensor for each of the {size} ranks, but has {len(tensors)}")
    for tensor in tensors:
        check_tensor(tensor)
        if tensor.dtype != like.dtype:
            raise ValueError(f"Invalid usage of tensors with different dtypes: {like.dtype} and {tensor.dtype}")


def _check_size(name: str, tensor: Tensor, like: Tensor, times: int = 1) -> None:
    if tensor.numel() != times * like.numel() or tensor.dtype != like.dtype:
        wanted = f"{times * like.numel()} elements of {like.dtype}"
        raise ValueError(f"{name} must have {wanted}, but has {tensor.numel()} of {tensor.dtype}")


def _exchange(engine: Engine, outgoing: dict[int, Tensor], incoming: dict[int, Tensor]) -> Steps:
    """Like the engine's, but a rank may send to itself."""
    own, target = outgoing.pop(engine.rank, None), incoming.pop(engine.rank, None)
    yield from engine.exchange([*outgoing.items()], [*incoming.items()])
    if own is not None and target is not None and own.data_ptr() != target.data_ptr():
        target.copy_(own)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Any:
    """Replaces `tensor` with the reduction over all ranks. Every rank gets the same bits."""
    if is_outsider(group, "all_reduce"):
        return None
    call = _begin(group, tensor)
    if tensor.layout is torch.sparse_coo:
        return _all_reduce_sparse(tensor, op, resolve(group), async_op)
    data = call.write(tensor)
    steps = call.engine.all_reduce(_reducible(data, op), op)
    return call.run("all_reduce", f"{op.name}, {_describe(data)}", steps, async_op)


def _all_reduce_sparse(tensor: Tensor, op: ReduceOp, group: ProcessGroup, async_op: bool) -> Any:
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise ValueError(f"Cannot use {op} on a sparse tensor")
    own = tensor.detach().coalesce()
    terms: list[Any] = [None] * group.size()
    distributed.all_gather_object(terms, (own.indices().cpu(), own.values().cpu()), group)
    indices, values = torch.cat([term[0] for term in terms], 1), torch.cat([term[1] for term in terms])
    values = values / group.size() if op is ReduceOp.AVG else values
    with torch.no_grad():
        tensor.copy_(torch.sparse_coo_tensor(indices, values, tensor.shape, device=tensor.device).coalesce())
    call = Call(group, _CPU)
    call.results.append(tensor)
    return call.run("all_reduce", f"{op.name}, sparse {list(tensor.shape)}", None, async_op)


def all_reduce_coalesced(
    tensors: Sequence[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """Reduces several tensors of one dtype in one operation. With `async_op`, returns a future."""
    if is_outsider(group, "all_reduce_coalesced"):
        return None
    call = _begin(group, tensors[0])
    _check_list("tensors", tensors, len(tensors), tensors[0])
    parts = [call.write(tensor) for tensor in tensors]
    whole = torch.cat(parts)
    reduction = call.engine.all_reduce(_reducible(whole, op), op)

    def steps() -> Steps:
        yield from reduction
        for part, total in zip(parts, whole.split([part.numel() for part in parts]), strict=True):
            part.copy_(total)

    work = call.run("all_reduce_coalesced", f"{op.name}, {_describe(whole)}", steps(), async_op)
    return work and work.get_future()


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Replaces `tensor` on rank `dst` with the reduction. The other ranks keep theirs."""
    if is_outsider(group, "reduce"):
        return None
    call, root = _begin(group, tensor), member(resolve(group), "dst", dst, group_dst)
    data = call.write(tensor) if call.engine.rank == root else call.read(tensor)
    steps = call.engine.reduce(_reducible(data, op), op, root)
    return call.run("reduce", f"{op.name}, {_describe(data)}, dst={call.engine.ranks[root]}", steps, async_op)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    """Copies `tensor` from rank `src` to all."""
    if is_outsider(group, "broadcast"):
        return None
    call, root = _begin(group, tensor), member(resolve(group), "src", src, group_src)
    data = call.read(tensor, is_result=True) if call.engine.rank == root else call.write(tensor)
    details = f"{_describe(data)}, src={call.engine.ranks[root]}"
    return call.run("broadcast", details, call.engine.broadcast(data, root), async_op)


def all_gather(tensor_list: Sequence[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Any:
    """Fills `tensor_list` with each rank's `tensor`. Their sizes may differ."""
    if is_outsider(group, "all_gather"):
        return None
    call = _begin(group, tensor)
    engine = call.engine
    _check_list("tensor_list", tensor_list, engine.size, tensor)
    _check_size(f"tensor_list[{engine.rank}]", tensor_list[engine.rank], tensor)
    parts = [call.write(part) for part in tensor_list]
    data = call.read_apart(tensor, parts)
    steps = _exchange(engine, dict.fromkeys(range(engine.size), data), dict(enumerate(parts)))
    return call.run("all_gather", f"{tensor.dtype}, sizes {[part.numel() for part in parts]}", steps, async_op)


def all_gather_single(output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False) -> Any:
    """Fills `output_tensor` with the ranks' tensors, one after the other."""
    if is_outsider(group, "all_gather_into_tensor"):
        return None
    call = _begin(group, input_tensor)
    whole, part = call.write(output_tensor), call.read(input_tensor)
    _check_size("output_tensor", whole, part, call.engine.size)
    return call.run("all_gather_into_tensor", _describe(part), call.engine.all_gather(whole, part), async_op)


def _root_list(call: Call, name: str, tensors: Sequence[Tensor] | None, like: Tensor, root: int) -> Sequence[Tensor]:
    """The list that only the root of a gather or a scatter gives."""
    if call.engine.rank != root:
        if tensors:
            raise ValueError(f"Argument {name} must NOT be specified on ranks other than {call.engine.ranks[root]}")
        return []
    if not tensors:
        raise ValueError(f"Argument {name} must be specified on rank {call.engine.ranks[root]}")
    _check_list(name, tensors, call.engine.size, like)
    for index, tensor in enumerate(tensors):
        _check_size(f"{name}[{index}]", tensor, like)
    return tensors


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Fills `gather_list` on rank `dst` with each rank's `tensor`."""
    if is_outsider(group, "gather"):
        return None
    call = _begin(group, tensor)
    root = member(resolve(group), "dst", 0 if dst is None and group_dst is None else dst, group_dst)
    parts = [call.write(part) for part in _root_list(call, "gather_list", gather_list, tensor, root)]
    steps = _exchange(call.engine, {root: call.read_apart(tensor, parts)}, dict(enumerate(parts)))
    return call.run("gather", f"{_describe(tensor)}, dst={call.engine.ranks[root]}", steps, async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Fills each rank's `tensor` from `scatter_list` on rank `src`."""
    if is_outsider(group, "scatter"):
        return None
    call = _begin(group, tensor)
    root = member(resolve(group), "src", 0 if src is None and group_src is None else src, group_src)
    parts = [call.read(part) for part in _root_list(call, "scatter_list", scatter_list, tensor, root)]
    steps = _exchange(call.engine, dict(enumerate(parts)), {root: call.write(tensor)})
    return call.run("scatter", f"{_describe(tensor)}, src={call.engine.ranks[root]}", steps, async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Any:
    """Gives rank i the reduction of every rank's `input_list[i]`. Their sizes may differ."""
    if is_outsider(group, "reduce_scatter"):
        return None
    call = _begin(group, output)
    engine = call.engine
    _check_list("input_list", input_list, engine.size, output)
    _check_size("output", output, input_list[engine.rank])
    result, parts = _reducible(call.write(output), op), [_reducible(call.read(part), op) for part in input_list]

    def steps() -> Steps:
        if all(part.numel() == result.numel() for part in parts):
            yield from engine.reduce_scatter(result, torch.cat(parts), op)
            return
        parts[engine.rank] = parts[engine.rank].clone()
        for root, part in enumerate(parts):
            yield from engine.reduce(part, op, root)
        result.copy_(parts[engine.rank])

    details = f"{op.name}, {output.dtype}, sizes {[part.numel() for part in input_list]}"
    return call.run("reduce_scatter", details, steps(), async_op)


def reduce_scatter_single(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """Reduces `input`, and gives each rank an equal part of that."""
    if is_outsider(group, "reduce_scatter_tensor"):
        return None
    call = _begin(group, output)
    part, whole = call.write(output), call.read(input)
    _check_size("input", whole, part, call.engine.size)
    steps = call.engine.reduce_scatter(_reducible(part, op), _reducible(whole, op), op)
    return call.run("reduce_scatter_tensor", f"{op.name}, {_describe(part)}", steps, async_op)


def _all_to_all(call: Call, incoming: Sequence[Tensor], outgoing: Sequence[Tensor]) -> Steps:
    engine = call.engine
    if engine.checks_calls:
        own = torch.tensor([part.numel() for part in (*outgoing, *incoming)], device=_CPU)
        sizes = own.new_empty(engine.size, 2, engine.size)
        yield from engine.all_gather(sizes.view(-1), own)
        sent, expected = sizes[:, 0], sizes[:, 1].T
        for source, target in (sent != expected).nonzero()[:1].tolist():
            raise Mismatch(
                f"Detected mismatch between collectives on ranks: in all_to_all, rank {engine.ranks[source]} sends "
                f"{sent[source, target]} elements to rank {engine.ranks[target]}, "
                f"which expects {expected[source, target]}"
            )
    else:
        _check_size("What a rank receives from itself", incoming[engine.rank], outgoing[engine.rank])
    yield from _exchange(engine, dict(enumerate(outgoing)), dict(enumerate(incoming)))


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: Group = None,
    async_op: bool = False,
) -> Any:
    """Sends `input_tensor_list[j]` to rank j, which receives it as `output_tensor_list[i]` from rank i."""
    if is_outsider(group, "all_to_all"):
        return None
    if not input_tensor_list:
        raise ValueError("input_tensor_list must have a tensor for each rank, but is empty")
    like = input_tensor_list[0]
    call = _begin(group, like)
    _check_list("input_tensor_list", input_tensor_list, call.engine.size, like)
    _check_list("output_tensor_list", output_tensor_list, call.engine.size, like)
    incoming = [call.write(tensor) for tensor in output_tensor_list]
    outgoing = [call.read_apart(tensor, incoming) for tensor in input_tensor_list]
    return call.run("all_to_all", str(like.dtype), _all_to_all(call, incoming, outgoing), async_op)


def _split_rows(
    name: str, data: Tensor, shape: Sequence[int], rows: Sequence[int] | None, size: int
) -> Sequence[Tensor]:
    if not shape:
        raise ValueError(f"{name} must have at least one dimension")
    if rows is None or len(rows) == 0:
        if shape[0] % size != 0:
            raise ValueError(f"Tensor's dim 0 does not divide equally across group size: {name} has {shape[0]} rows")
        rows = [shape[0] // size] * size
    rows = [int(count) for count in rows]
    if len(rows) != size or sum(rows) != shape[0] or min(rows) < 0:
        raise ValueError(f"{name}_split_sizes must share {shape[0]} rows among {size} ranks, but is {rows}")
    return data.split([count * (data.numel() // max(shape[0], 1)) for count in rows])


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Any:
    """Like `all_to_all`, with the lists cut from two tensors along dimension 0: by default, evenly."""
    if is_outsider(group, "all_to_all_single"):
        return None
    call = _begin(group, input)
    _check_list("output", [output], 1, input)
    target = call.write(output)
    incoming = _split_rows("output", target, output.shape, output_split_sizes, call.engine.size)
    outgoing = _split_rows("input", call.read_apart(input, [target]), input.shape, input_split_sizes, call.engine.size)
    return call.run("all_to_all", str(input.dtype), _all_to_all(call, incoming, outgoing), async_op)


all_gather_into_tensor = _all_gather_base = all_gather_single
reduce_scatter_tensor = _reduce_scatter_base = reduce_scatter_single


def barrier(
    group: Group = None, async_op: bool = False, device_ids: Any = None, timeout: timedelta | None = None
) -> Any:
    """Ends when every rank has called it, and the group's earlier collectives have ended."""
    if is_outsider(group, "barrier"):
        return None
    group = resolve(group)
    for device, _ in group._gpu_engines:
        torch.cuda.synchronize(device)
    return Call(group, _CPU).run("barrier", "", None, async_op, timeout)


def monitored_barrier(group: Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """Just a barrier, since every timeout names the ranks that did not come."""
    barrier(group, timeout=timedelta(seconds=timeout) if isinstance(timeout, (int, float)) else timeout)
