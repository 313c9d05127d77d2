"""Two ranks with a GPU each: on NCCL, and on MPI through main memory."""

import os

import torch
import torch.distributed as dist
from checks import raises, run_all
from torch import nn
from torch.distributed import ReduceOp
from torch.testing import assert_close

DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))


def on_gpu(values):
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


def check_collectives(rank, size):
    rows = [[1, 2, 3, 4], [8, 7, 1, 5]]
    for group in (None, dist.new_group(backend="gloo")):
        for op, expected in {
            ReduceOp.SUM: [9, 9, 4, 9],
            ReduceOp.AVG: [4.5, 4.5, 2, 4.5],
            ReduceOp.PRODUCT: [8, 14, 3, 20],
            ReduceOp.MIN: [1, 2, 1, 4],
            ReduceOp.MAX: [8, 7, 3, 5],
        }.items():
            dist.all_reduce(x := on_gpu(rows[rank]), op, group)
            assert x.tolist() == expected
        dist.all_reduce(x := on_gpu(rows[rank]).view(2, 2).T, group=group, async_op=True).wait()
        assert x.tolist() == [[9, 4], [9, 9]]
        dist.reduce(x := on_gpu(rows[rank]), 1, group=group)
        assert x.tolist() == [rows[0], [9, 9, 4, 9]][rank]
        dist.reduce_scatter_tensor(x := on_gpu([0, 0]), on_gpu(rows[rank]), group=group)
        assert x.tolist() == [[9, 9], [4, 9]][rank]
        dist.broadcast(x := on_gpu(rows[rank]), 1, group)
        assert x.tolist() == rows[1]
        dist.all_gather_into_tensor(x := on_gpu([[0] * 4] * 2), on_gpu(rows[rank]), group)
        assert x.tolist() == rows
        dist.all_gather(list(x := on_gpu([[0] * 4] * 2)), on_gpu(rows[rank]), group)
        assert x.tolist() == rows
        dist.all_to_all_single(x := on_gpu([0] * 4), on_gpu(rows[rank]), group=group)
        assert x.tolist() == [[1, 2, 8, 7], [3, 4, 1, 5]][rank]
        x = on_gpu(rows[rank])
        dist.send(x, 1, group) if rank == 0 else dist.recv(x, 0, group)
        assert x.tolist() == rows[0]
        swap = [dist.P2POp(dist.irecv, x, 1 - rank, group), dist.P2POp(dist.isend, on_gpu(rows[rank]), 1 - rank, group)]
        for work in dist.batch_isend_irecv(swap):
            work.wait()
        assert x.tolist() == rows[1 - rank]
        dist.barrier(group)
    dist.all_gather_object(ranks := [None, None], rank)
    assert ranks == [0, 1]
    with raises(ValueError, "BXOR.*with NCCL"):
        dist.all_reduce(torch.tensor([1], device=DEVICE), ReduceOp.BXOR)


def check_data_parallel_gradients(rank, size):
    torch.manual_seed(0)
    single, x = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)), torch.randn(2, 5, 3)
    model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    if rank == 0:
        model.load_state_dict(single.state_dict())
    wrapped = nn.parallel.DistributedDataParallel(model.to(DEVICE), [DEVICE.index], bucket_cap_mb=0)
    for _ in range(2):
        single(x).mean().backward()
        wrapped(x[rank]).mean().backward()
        assert_close([p.grad.cpu() for p in model.parameters()], [p.grad for p in single.parameters()])


if __name__ == "__main__":
    torch.cuda.set_device(DEVICE)
    run_all(globals(), "nccl")
