"""Times the same program on PyTorch and on Rushlight, each in a process of its own, in short alternating turns.

A module of `cases/` is a plain PyTorch program that fills a dict `CASES`. Run as a script, this file is the worker that
imports one, with `torch` standing for whichever library it was started on.
"""

from __future__ import annotations

import importlib
import os
import re
import signal
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import numpy as np

PYTORCH, RUSHLIGHT = [sys.executable], [sys.executable, "-m", "rushlight", "run"]
SECONDS_PER_TURN = 0.02


@dataclass(frozen=True)
class Options:
    only: str  # A regular expression that picks rows.
    threads: int
    turns: int

    def wants(self, name: str) -> bool:
        return re.search(self.only, name) is not None


@dataclass(frozen=True)
class Row:
    """One measurement on both sides. Less is better."""

    name: str
    peer: float
    ours: float
    unit: str = "s"  # Or "B", for bytes.
    # The work that cannot be avoided, for a share of the machine's limits: float32 operations, and bytes of memory.
    flops: float = 0
    traffic: float = 0

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


@dataclass(frozen=True)
class Case:
    """`build` makes the inputs, after the generator has been seeded, and returns the call to time."""

    build: Callable[[], Callable[[], Any]]
    flops: float = 0
    traffic: float = 0
    # How far the two sides' results may be apart, as a share of the largest element.
    tolerance: float = 1e-3


class Timing:
    """What a worker does."""

    def __init__(self, module: str, threads: int) -> None:
        self.torch = importlib.import_module("torch")
        self.torch.set_num_threads(threads)
        self.cases: dict[str, Case] = importlib.import_module(f"cases.{module}").CASES

    def describe(self) -> dict[str, tuple[float, float, float]]:
        return {name: (case.flops, case.traffic, case.tolerance) for name, case in self.cases.items()}

    def prepare(self, name: str) -> np.ndarray:
        """Returns elements from all over the second result, which in training depends on the first step's gradients."""
        self.torch.manual_seed(0)
        call = self.cases[name].build()
        call()
        elements = call().detach().reshape(-1)
        self.timer = timeit.Timer(call)
        self.calls = 1
        while (seconds := self.timer.timeit(self.calls)) < SECONDS_PER_TURN / 4:
            self.calls *= 4
        self.calls = max(1, round(self.calls * SECONDS_PER_TURN / seconds))
        sample = elements[:: len(elements) // 10_000 | 1]
        return np.array(sample.tolist())

    def turn(self) -> float:
        if self.calls > 1:
            self.timer.timeit(1)  # Wakes the threads, and refills the caches that the other side used.
        return self.timer.timeit(self.calls) / self.calls


def serve(pipe: Connection) -> None:
    timing = Timing(*pipe.recv())
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(timing, method)(*arguments))


class Worker:
    """It is stopped between requests, so that its spinning threads take nothing from the other side."""

    def __init__(self, launcher: list[str], module: str, threads: int) -> None:
        self.pipe, far_end = Pipe()
        self.process = subprocess.Popen([*launcher, __file__, str(far_end.fileno())], pass_fds=[far_end.fileno()])
        far_end.close()
        self.pipe.send((module, threads))

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, *request: str) -> Any:
        self.process.send_signal(signal.SIGCONT)
        self.pipe.send(request)
        try:
            return self.pipe.recv()
        except EOFError:
            sys.exit(f"a worker failed at: {' '.join(request)}")
        finally:
            self.process.send_signal(signal.SIGSTOP)


def race(module: str, options: Options, threads: int | None = None) -> Iterator[Row]:
    """A row for each case of `cases/MODULE.py`, with each side's median turn. Ends the run if the results differ."""
    threads = threads or options.threads
    with Worker(PYTORCH, module, threads) as peer, Worker(RUSHLIGHT, module, threads) as ours:
        for name, (flops, traffic, tolerance) in ours.ask("describe").items():
            if not options.wants(name):
                continue
            expected, actual = peer.ask("prepare", name), ours.ask("prepare", name)
            allowed = tolerance * abs(expected).max()
            if actual.shape != expected.shape or not abs(actual - expected).max() <= allowed:
                sys.exit(f"{name}: the two sides' results differ")
            turns = [(peer.ask("turn"), ours.ask("turn")) for _ in range(options.turns)]
            peer_time, our_time = map(median, zip(*turns, strict=True))
            yield Row(name, peer_time, our_time, flops=flops, traffic=traffic)


def output_of(launcher: list[str], *arguments: str, threads: int) -> str:
    """Runs a program in a fresh process."""
    return subprocess.check_output(
        [*launcher, *arguments], env=os.environ | {"OMP_NUM_THREADS": str(threads)}, text=True
    )


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
