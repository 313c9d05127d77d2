"""Each collective against NumPy. Every rank can work out what all the others hold."""

import functools
import os
import time
import warnings
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn.functional as differentiable
from checks import raises, run_all
from numpy.testing import assert_allclose, assert_array_equal
from torch.distributed import ReduceOp

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
EVERY_DTYPE = [torch.bool, *INTEGERS, *FLOATS, *COMPLEX, torch.float8_e4m3fn]
REDUCTIONS = {
    ReduceOp.SUM: np.add,
    ReduceOp.PRODUCT: np.multiply,
    ReduceOp.MIN: np.minimum,
    ReduceOp.MAX: np.maximum,
    ReduceOp.BAND: np.bitwise_and,
    ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}
SEVERAL_ROUNDS = 1_700_003  # Of a reduction of float32, and divisible by neither 2 nor 3.


def values(seed, *shape):
    """Small enough that sums and products over three ranks are exact in every dtype."""
    return np.random.default_rng(seed).integers(0, 3, shape)


def tensor(array, dtype=torch.float32):
    result = torch.tensor(array)
    return (result * (1 + 2j) if dtype.is_complex else result.float()).to(dtype)


def scattered(array, dtype=torch.float32):
    """Not contiguous."""
    return tensor(np.repeat(np.transpose(array), 2, axis=-1), dtype)[..., ::2].permute(*range(array.ndim)[::-1])


def assert_holds(actual, expected):
    wide = torch.complex128 if actual.is_complex() else torch.float64
    assert_array_equal(actual.detach().to(wide).numpy(), tensor(expected, actual.dtype).to(wide).numpy(), strict=True)


def finish(work, async_op):
    assert (work is not None) == async_op
    if async_op:
        assert work.wait() and work.is_completed()


def variations():
    """Every dtype, and all the pairs of a layout and a way of waiting."""
    for dtype in EVERY_DTYPE:
        for make, async_op in ((tensor, False), (scattered, True), (scattered, False), (tensor, True)):
            yield functools.partial(make, dtype=dtype), async_op
            if dtype is not torch.float32 and async_op:
                break


def check_reductions_in_every_dtype(rank, size):
    everyone = values(0, size, size * 2, 5)
    for make, async_op in variations():
        dtype = make.keywords["dtype"]
        for op, ufunc in REDUCTIONS.items():
            is_refused = op is not ReduceOp.SUM if dtype.is_complex else dtype.is_floating_point and op.name[0] == "B"
            if is_refused:
                with raises(ValueError, f"Cannot use ReduceOp.{op.name}"):
                    dist.all_reduce(make(everyone[rank]), op)
                continue
            expected = ufunc.reduce(everyone.astype(bool) if dtype is torch.bool else everyone)
            finish(dist.all_reduce(x := make(everyone[rank]), op, async_op=async_op), async_op)
            assert_holds(x, expected)
            finish(dist.reduce(x := make(everyone[rank]), size - 1, op, async_op=async_op), async_op)
            assert_holds(x, expected if rank == size - 1 else everyone[rank])
            part = make(np.zeros((2, 5)))
            finish(dist.reduce_scatter_tensor(part, x := make(everyone[rank]), op, async_op=async_op), async_op)
            assert_holds(part, expected[2 * rank : 2 * rank + 2])
            assert_holds(x, everyone[rank])


def check_copies_in_every_dtype(rank, size):
    everyone, root = values(1, size, size, 2, 3), size - 1
    for make, async_op in variations():
        blank = functools.partial(lambda make, *shape: make(np.full(shape, 7)), make)
        finish(dist.broadcast(x := make(everyone[rank]), root, async_op=async_op), async_op)
        assert_holds(x, everyone[root])

        parts = [blank(size, 2, 3) for _ in range(size)]
        finish(dist.all_gather(parts, make(everyone[rank]), async_op=async_op), async_op)
        whole = blank(size, size, 2, 3)
        finish(dist.all_gather_into_tensor(whole, make(everyone[rank]), async_op=async_op), async_op)
        gathered = [blank(size, 2, 3) for _ in range(size if rank == root else 0)]
        finish(dist.gather(make(everyone[rank]), gathered or None, root, async_op=async_op), async_op)
        for results in (parts, whole, gathered):
            for source, result in enumerate(results):
                assert_holds(result, everyone[source])

        own = [make(part) for part in everyone[rank]]
        finish(dist.scatter(x := blank(2, 3), own if rank == root else None, root, async_op=async_op), async_op)
        assert_holds(x, everyone[root, rank])
        finish(dist.all_to_all(parts := [blank(2, 3) for _ in own], own, async_op=async_op), async_op)
        finish(dist.all_to_all_single(whole := blank(size, 2, 3), make(everyone[rank]), async_op=async_op), async_op)
        for results in (parts, whole):
            for source, result in enumerate(results):
                assert_holds(result, everyone[source, rank])

        if size > 1:
            sending = dist.isend(make(everyone[rank]), (rank + 1) % size)
            x = blank(size, 2, 3)
            assert dist.recv(x, (rank - 1) % size) == (rank - 1) % size
            sending.wait()
            assert_holds(x, everyone[rank - 1])


def check_sizes_from_nothing_to_several_rounds(rank, size):
    for shape in [(0,), (), (1,), (size + 1,), (70_001,), (SEVERAL_ROUNDS,)]:
        everyone = values(2, size, *shape)
        for op, expected in ((ReduceOp.SUM, everyone.sum(0)), (ReduceOp.MAX, everyone.max(0))):
            dist.all_reduce(x := tensor(everyone[rank]), op)
            assert_holds(x, expected)
        dist.reduce(x := tensor(everyone[rank]), 0, ReduceOp.AVG)
        assert_allclose(x.numpy(), everyone.mean(0) if rank == 0 else everyone[rank], rtol=1e-6)
        dist.all_reduce(x := tensor(everyone[rank]), ReduceOp.AVG)
        assert_allclose(x.numpy(), everyone.mean(0), rtol=1e-6)
        dist.all_gather_into_tensor(whole := torch.empty(size, *shape), tensor(everyone[rank]))
        assert_holds(whole, everyone)
        dist.reduce_scatter_tensor(whole[rank], whole)  # In place.
        assert_holds(whole[rank], size * everyone[rank])
        dist.broadcast(x := tensor(everyone[rank]), 0)
        assert_holds(x, everyone[0])


def check_half_precision_is_rounded_once(rank, size):
    for dtype in (torch.float16, torch.bfloat16):
        for count in (101, 200_001):
            everyone = torch.tensor(np.random.default_rng(3).integers(-4000, 4000, (size, count)) / 16).to(dtype)
            dist.all_reduce(x := everyone[rank].clone())
            assert torch.equal(x, torch.tensor(everyone.double().numpy().sum(0)).to(dtype))
    dist.all_reduce(x := torch.full((3,), 60000.0, dtype=torch.float16), ReduceOp.AVG)
    assert x.tolist() == [60000] * 3


def check_a_nan_reaches_every_rank(rank, size):
    for op in (ReduceOp.MIN, ReduceOp.MAX, ReduceOp.SUM):
        x = torch.ones(size + 1)
        x[rank] = torch.nan
        dist.all_reduce(x, op)
        assert x.isnan().tolist() == [True] * size + [False]


def check_uneven_parts(rank, size):
    parts = [torch.empty(source, 2) for source in range(size)]
    dist.all_gather(parts, torch.full((rank, 2), float(rank)))
    assert [part.tolist() for part in parts] == [[[source] * 2] * source for source in range(size)]

    for lengths in ([2] * size, range(size)):
        inputs = [torch.full((length,), rank + 1.0) for length in lengths]
        dist.reduce_scatter(output := torch.empty(lengths[rank]), inputs)
        assert output.tolist() == [size * (size + 1) / 2] * lengths[rank]
        assert torch.cat(inputs).eq(rank + 1).all()

    sent, received = [rank + 2 * other for other in range(size)], [other + 2 * rank for other in range(size)]
    outgoing = np.repeat([10 * rank + other for other in range(size)], sent)
    dist.all_to_all_single(output := torch.empty(sum(received), 2), tensor(np.c_[outgoing, outgoing]), received, sent)
    assert_holds(output[:, 1], np.repeat([10 * other + rank for other in range(size)], received))


def check_inputs_may_be_outputs(rank, size):
    everyone = values(4, size, size, 5000)
    x = tensor(everyone[rank])
    dist.all_to_all_single(x, x)
    assert_holds(x, everyone[:, rank])
    parts = list(tensor(everyone[rank]))
    dist.all_gather(parts, parts[0])
    assert_holds(torch.stack(parts), everyone[:, 0])


def check_unusual_tensors(rank, size):
    weight = torch.nn.Parameter(torch.full((3,), rank + 1.0))
    dist.broadcast(weight, 0)
    assert weight.tolist() == [1] * 3 and weight.grad_fn is None

    with torch.inference_mode():
        x = torch.ones(4, 2).T
        work = dist.all_reduce(x, async_op=True)
    work.wait()
    dist.all_reduce(x)
    assert x.eq(size**2).all()

    dist.all_reduce(x := torch.tensor([1 + 2j]).conj())
    assert x.item() == size * (1 - 2j)
    with raises(ValueError, "share memory"):
        dist.all_reduce(torch.ones(1).expand(3))
    with torch.device("meta"):
        dist.all_reduce(x := torch.ones(3, dtype=torch.float16, device="cpu"))
        dist.all_gather_object([None] * size, rank)
    assert x.tolist() == [size] * 3

    dist.all_reduce(x := torch.sparse_coo_tensor([[rank, 3]], [1.0, 2.0], (4,)))
    assert x.to_dense().tolist() == [*(float(i < size) for i in range(3)), 2 * size]
    dist.all_reduce_coalesced(several := [torch.ones(2), torch.full((2, 2), 2.0).T])
    assert [part.sum().item() for part in several] == [2 * size, 8 * size]


def check_objects(rank, size):
    own = [{"rank": source, "text": "é" * 40_000 * source, "tensor": torch.arange(source)} for source in range(size)]
    dist.all_gather_object(results := [None] * size, own[rank])
    assert repr(results) == repr(own)
    dist.gather_object(own[rank], results := [None] * size if rank == size - 1 else None, dst=size - 1)
    assert repr(results) == repr(own if rank == size - 1 else None)
    dist.broadcast_object_list(results := [own[rank], rank], src=size - 1)
    assert repr(results) == repr([own[-1], size - 1])
    dist.scatter_object_list(results := [None], own if rank == 0 else None)
    assert repr(results) == repr([own[rank]])
    if rank == 1:
        dist.send_object_list(["a", None], 0)
    elif rank == 0 and size > 1:
        assert dist.recv_object_list(results := [0, 0]) == 1 and results == ["a", None]
    dist.barrier()  # Or that receive from any rank could take a later message.


def check_messages_match_by_tag_and_then_in_order(rank, size):
    if rank == 0 and size > 1:
        for work in [dist.isend(torch.full((50_000,), float(i)), 1, tag=i % 2) for i in range(4)]:
            work.wait()
        sources = {dist.recv(x := torch.empty(1), tag=9): x.item() for _ in range(1, size)}
        assert sources == {source: source for source in range(1, size)}
    if rank == 1:
        buffers = torch.empty(4, 50_000)
        for work in [dist.irecv(buffer, 0, tag=tag) for buffer, tag in zip(buffers, (1, 1, 0, 0), strict=True)]:
            work.wait()
        assert buffers.mean(1).tolist() == [1, 3, 0, 2]
    if rank > 0:
        dist.send(torch.tensor([float(rank)]), 0, tag=9)
    ring = [
        dist.P2POp(dist.isend, torch.full((50_000,), float(rank)), (rank + 1) % size),
        dist.P2POp(dist.irecv, x := torch.empty(50_000), (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert x.eq((rank - 1) % size).all()


def check_operations_go_on_while_nobody_waits(rank, size):
    tensors = [torch.full((count,), float(rank)) for count in (SEVERAL_ROUNDS, 1, 70_001)]
    works = [dist.all_reduce(x, async_op=True) for x in tensors]
    future = works[-1].get_future().then(lambda done: done.value()[0].mean().item())
    deadline = time.monotonic() + 60
    while not future.done() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert future.value() == sum(range(size))
    assert all(x.eq(sum(range(size))).all() for x in tensors)


def check_subgroups(rank, size):
    members = [size - 1, 0][: min(size, 2)]
    group = dist.new_group(members)
    x = torch.tensor([rank + 1.0])
    if rank in members:
        assert dist.get_process_group_ranks(group) == sorted(members)
        assert dist.get_global_rank(group, dist.get_rank(group)) == rank
        everywhere = dist.all_reduce(y := torch.ones(1), async_op=True)
        dist.broadcast(x, size - 1, group)  # The source is a global rank.
        assert x.item() == size
        dist.all_reduce(x, group=group)
        assert x.item() == size * len(members) and everywhere.wait() and y.item() == size
        if size > 1 and rank == 0:
            assert dist.recv(x, group=group) == size - 1
        elif size > 1:
            dist.send(x, group=group, group_dst=0)
    else:
        assert group == dist.GroupMember.NON_GROUP_MEMBER and dist.get_rank(group) == dist.get_world_size(group) == -1
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert dist.all_reduce(x, group=group) is None and x.item() == rank + 1
        assert "does not belong" in str(caught[0].message)
        dist.all_reduce(torch.ones(1))
    dist.destroy_process_group(group)
    alone, groups = dist.new_subgroups(1)
    dist.all_reduce(x := torch.ones(SEVERAL_ROUNDS), group=alone)
    assert x.eq(1).all() and len(groups) == size


def check_gradients_pass_through_collectives(rank, size):
    """The loss is the sum of the ranks' losses, each a different weighting of a collective's result."""
    xs, weights = values(5, size, size, 2).astype(float), values(6, size, size, size, 2).astype(float)
    zeros = functools.partial(torch.zeros, dtype=torch.float64)
    cases = [
        (lambda x: differentiable.all_reduce(x), weights[:, 0].sum(0)),
        (lambda x: differentiable.broadcast(x, 0), weights[:, 0].sum(0) * (rank == 0)),
        (lambda x: differentiable.reduce(x, 0) * (rank == 0), weights[0, 0]),
        (lambda x: torch.stack(differentiable.all_gather(x)), weights[:, rank].sum(0)),
        (lambda x: torch.stack(differentiable.gather(x, 0)), weights[0, rank]),
        (lambda x: differentiable.scatter(x.unbind(), 0), weights[:, 0, 0] * (rank == 0)),
        (lambda x: differentiable.reduce_scatter(zeros(2), x.unbind()), weights[:, 0, 0]),
        (lambda x: differentiable.all_to_all_single(zeros(size, 2), x), weights[:, 0, rank]),
        (lambda x: torch.stack(differentiable.all_to_all([zeros(2) for _ in x], x.unbind())), weights[:, 0, rank]),
    ]
    for collective, expected in cases:
        x = torch.tensor(xs[rank], requires_grad=True)
        y = collective(x)
        (y * torch.tensor(weights[rank][(0,) * (3 - y.dim())])).sum().backward()
        assert_array_equal(x.grad.numpy(), expected)


def check_mismatches_are_errors_on_every_rank(rank, size):
    if size == 1:
        return
    is_odd, x = rank == 1, torch.ones(4)
    for odd, usual, message in [
        (lambda: dist.all_reduce(torch.ones(5)), lambda: dist.all_reduce(x), r"rank 1 called all_reduce\(SUM, 5 x"),
        (lambda: dist.all_reduce(x.int()), lambda: dist.all_reduce(x), "4 x torch.int32"),
        (lambda: dist.all_reduce(x, ReduceOp.MAX), lambda: dist.all_reduce(x), "MAX"),
        (lambda: dist.broadcast(x, 1), lambda: dist.broadcast(x, 0), "src=0.*src=1"),
        (dist.barrier, lambda: dist.all_gather_object([0] * size, 0), r"all_gather_object.*rank 1 called barrier"),
        (
            lambda: dist.all_to_all_single(torch.ones(size), torch.ones(2 * size)),
            lambda: dist.all_to_all_single(torch.ones(size), torch.ones(size)),
            "rank 1 sends 2 elements to rank 0, which expects 1",
        ),
    ]:
        with raises(dist.DistBackendError, f"Detected mismatch.*{message}"):
            (odd if is_odd else usual)()
    dist.all_reduce(x)
    assert x.tolist() == [size] * 4

    for sent in (torch.ones(5), torch.ones(4, dtype=torch.int32)):
        pair = dist.new_group([0, 1])
        if rank == 0:
            dist.send(sent, 1, pair)
        elif rank == 1:
            with raises(dist.DistBackendError, f"room for 4 .*float32, but rank 0 sent {len(sent)} .*{sent.dtype}"):
                dist.recv(x, 0, pair)


def check_bad_arguments(rank, size):
    x = torch.ones(4)
    for kind, message, call in [
        (TypeError, "expected a torch.Tensor", lambda: dist.all_reduce([x])),
        (TypeError, "must be a ReduceOp", lambda: dist.all_reduce(x, "sum")),
        (ValueError, "not part of the group", lambda: dist.broadcast(x, size)),
        (ValueError, "Exactly one of src", lambda: dist.broadcast(x)),
        (ValueError, "a tensor for each", lambda: dist.all_gather([x] * (size + 1), x)),
        (ValueError, "different dtypes", lambda: dist.all_gather([x.double()] * size, x)),
        (ValueError, f"must have {4 * size} elements", lambda: dist.all_gather_into_tensor(torch.ones(3), x)),
        (ValueError, "must be specified", lambda: dist.gather(x, dst=rank)),
        (ValueError, "must share 4 rows", lambda: dist.all_to_all_single(x, x, [5] * size)),
        (ValueError, "cannot send to itself", lambda: dist.send(x, rank)),
        (ValueError, "meta device", lambda: dist.all_reduce(x.to("meta"))),
        (ValueError, "must be distinct", lambda: dist.new_group([0, 0])),
        (ValueError, "twice", lambda: dist.init_process_group("gloo")),
    ]:
        with raises(kind, message):
            call()


def check_waiting_sleeps_and_timeouts_name_the_absent(rank, size):
    if size == 1:
        return
    group = dist.new_group()
    if rank != size - 1:
        cpu_start, start = time.process_time(), time.monotonic()
        with raises(dist.DistBackendError, f"barrier timed out after 1 s waiting for rank.*{size - 1}"):
            dist.monitored_barrier(group, timedelta(seconds=1))
        assert time.process_time() - cpu_start < 0.3 * (time.monotonic() - start)
        with raises(dist.DistBackendError, "after an earlier failure"):
            dist.barrier(group)
    dist.barrier()


def check_data_workers_fork_inside_a_rank(rank, size):
    sampler = torch.utils.data.DistributedSampler(range(6 * size), seed=1)
    seen = torch.zeros(6 * size)
    for batch in torch.utils.data.DataLoader(range(6 * size), 2, sampler=sampler, num_workers=2):
        dist.all_reduce(counts := torch.bincount(batch, minlength=len(seen)))
        seen += counts
    assert seen.eq(1).all()


def check_a_killed_job_would_leave_no_shared_memory(rank, size):
    with open("/proc/self/maps") as mappings:
        assert [line for line in mappings if "/dev/shm/mpich" in line and "(deleted)" not in line] == []


def check_the_default_group_can_be_made_again(rank, size):
    dist.destroy_process_group()
    assert not dist.is_initialized()
    with raises(ValueError, "has not been initialized"):
        dist.get_rank()
    dist.init_process_group("mpi")
    dist.all_reduce(x := torch.ones(1))
    assert (x.item(), dist.get_backend(), dist.get_rank()) == (size, "mpi", int(os.environ.get("RANK", 0)))


if __name__ == "__main__":
    run_all(globals())
