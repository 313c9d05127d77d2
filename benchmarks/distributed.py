"""All-reduce and data-parallel training on two ranks of this machine, beside PyTorch on gloo.

Run as a script, this file is a rank. Both jobs stay up and take turns, and a turn lasts as long as its slowest rank.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from harness import PYTORCH, RUSHLIGHT, Options, Row

RANKS = 2
SECONDS_PER_TURN = 0.1
SIZES = {f"all-reduce {kib} KiB": kib << 10 for kib in (4, 64)}
SIZES |= {f"all-reduce {mib} MiB": mib << 20 for mib in (1, 16, 64)}


def build(name: str) -> Callable[[], Any]:
    import torch

    from models import TRAINING

    if name in TRAINING:
        return TRAINING[name].step(prepare=torch.nn.parallel.DistributedDataParallel)
    data = torch.randn(SIZES[name] // 4)

    def all_reduce() -> Any:
        torch.distributed.all_reduce(data)
        return data

    return all_reduce


def serve(store: str, rank: int) -> None:
    """Answers a name with its second result, and a number with the seconds for each of that many calls."""
    import torch

    from models import TRAINING

    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    print(*SIZES, *TRAINING, sep="\t", flush=True)
    for request in map(str.strip, sys.stdin):
        if not request.isdecimal():
            torch.manual_seed(rank)
            call = build(request)
            call()
            print(call().detach().abs().mean().item(), flush=True)
            continue
        call()
        torch.distributed.barrier()
        start = time.perf_counter()
        for _ in range(int(request)):
            call()
        print((time.perf_counter() - start) / int(request), flush=True)
    torch.distributed.destroy_process_group()


class Job:
    def __init__(self, launcher: list[str], threads: int, stack: contextlib.ExitStack) -> None:
        command = [*launcher, __file__, f"{stack.enter_context(tempfile.TemporaryDirectory())}/store"]
        variables = os.environ | {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.ranks: list[Any] = [
            stack.enter_context(subprocess.Popen([*command, str(rank)], env=variables, **pipes))
            for rank in range(RANKS)
        ]
        for rank in self.ranks:
            stack.callback(rank.stdin.close)
        self.names = self.answers()[0].split("\t")

    def answers(self) -> list[str]:
        return [rank.stdout.readline().strip() or sys.exit("a rank has failed") for rank in self.ranks]

    def ask(self, request: object) -> float:
        for rank in self.ranks:
            print(request, file=rank.stdin, flush=True)
        return max(map(float, self.answers()))


def distributed(options: Options) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        jobs = [Job(launcher, max(options.threads // RANKS, 1), stack) for launcher in (PYTORCH, RUSHLIGHT)]
        for name in filter(options.wants, jobs[0].names):
            expected, actual = (job.ask(name) for job in jobs)
            if not abs(actual - expected) <= 1e-3 * abs(expected):
                sys.exit(f"{name}: the two sides' results differ")
            calls = [max(round(SECONDS_PER_TURN / job.ask(1)), 1) for job in jobs]
            turns = [[job.ask(count) for job, count in zip(jobs, calls, strict=True)] for _ in range(options.turns)]
            peer_time, our_time = map(median, zip(*turns, strict=True))
            yield Row(name, peer_time, our_time)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
