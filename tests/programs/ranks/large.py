"""Messages of more bytes than a 32-bit count holds."""

import torch
import torch.distributed as dist
from checks import run_all


def check_messages_over_2_gib(rank, size):
    x = torch.empty((1 << 31) + 4099, dtype=torch.uint8)
    marks = torch.tensor([0, (1 << 30) - 1, 1 << 30, (1 << 31) - 1, 1 << 31, len(x) - 1])
    pattern = torch.arange(1, len(marks) + 1, dtype=torch.uint8)
    x[marks] = pattern * (rank + 1)
    dist.all_reduce(x)
    assert torch.equal(x[marks], 3 * pattern)
    x[marks] = pattern + rank
    dist.broadcast(x, 1)
    assert torch.equal(x[marks], pattern + 1)
    x[marks] = pattern * (rank + 5)
    dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
    assert torch.equal(x[marks], 5 * pattern)


if __name__ == "__main__":
    run_all(globals())
