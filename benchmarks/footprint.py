"""What whole processes cost: the time to start, and peak memory. Run as a script, it is such a process."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import PYTORCH, RUSHLIGHT, Options, Row, output_of

FIRST_GRADIENT = (
    "import {} as torch; torch.nn.Linear(3, 2)(torch.ones(3)).sum().backward(); print(open('/proc/self/status').read())"
)


def peak_bytes(status: str) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def start_up(options: Options) -> Iterator[Row]:
    def run(library: str) -> tuple[float, int]:
        start = time.perf_counter()
        status = output_of([sys.executable], "-c", FIRST_GRADIENT.format(library), threads=options.threads)
        return time.perf_counter() - start, peak_bytes(status)

    runs = [run("torch") + run("rushlight") for _ in range(3)]
    peer_time, peer_peak, our_time, our_peak = map(median, zip(*runs, strict=True))
    rows = Row("process start to first gradient", peer_time, our_time), Row("its peak memory", peer_peak, our_peak, "B")
    return (row for row in rows if options.wants(row.name))


def model_memory(options: Options) -> Iterator[Row]:
    for name in filter(options.wants, output_of(RUSHLIGHT, __file__, threads=1).splitlines()):
        peer, ours = (int(output_of(side, __file__, name, threads=options.threads)) for side in (PYTORCH, RUSHLIGHT))
        yield Row(name, peer, ours, "B")


def main(name: str | None = None) -> None:
    """Prints how far a few steps raise the peak above that of a tiny model, which has loaded the library itself."""
    import torch

    from models import WORKLOADS, Workload, perceptron

    if name is None:
        print(*(name for name in WORKLOADS if "small perceptron" not in name), sep="\n")
        return
    Workload(lambda: perceptron(2, 2, 2), lambda: (torch.ones(1, 2),), WORKLOADS[name].trains).step()()
    status = Path("/proc/self/status")
    before = peak_bytes(status.read_text())
    step = WORKLOADS[name].step()
    for _ in range(4):
        step()
    print(peak_bytes(status.read_text()) - before)


if __name__ == "__main__":
    main(*sys.argv[1:])
