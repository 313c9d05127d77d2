"""What the machine can do at best, measured by machine.cpp."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import Row


@dataclass(frozen=True)
class Machine:
    processor: str
    threads: int
    flops: float  # A second, in float32.
    bandwidth: float  # Bytes a second.

    def __str__(self) -> str:
        rates = f"{self.flops / 1e9:.0f} GFLOP/s, {self.bandwidth / 1e9:.0f} GB/s"
        return f"{self.processor}, {self.threads} threads: {rates}"

    def share(self, row: Row) -> str:
        """How close Rushlight comes to whichever limit binds the row."""
        arithmetic, memory = row.flops / self.flops, row.traffic / self.bandwidth
        if not arithmetic and not memory:
            return ""
        return f"{max(arithmetic, memory) / row.ours:.0%} of {'peak' if arithmetic > memory else 'bandwidth'}"


def processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def measure_machine(threads: int) -> Machine:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/machine"
        flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.check_call([os.environ.get("CXX", "c++"), *flags, Path(__file__).with_suffix(".cpp"), "-o", program])
        flops, bandwidth = map(float, subprocess.check_output([program, str(threads)]).split())
    return Machine(processor_name(), threads, flops, bandwidth)
