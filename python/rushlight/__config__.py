"""What this build is, and how it runs on this machine."""

from __future__ import annotations

import os
import platform
import sys

import rushlight as torch
from rushlight import _C, version


def show() -> str:
    """What a bug report needs, as `rushlight info` prints it."""
    import numpy

    facts = {
        "Rushlight": f"{version.rushlight} (PyTorch API {version.__version__}), in {os.path.dirname(torch.__file__)}",
        "Python": f"{platform.python_version()} ({platform.python_implementation()}), at {sys.executable}",
        "NumPy": numpy.__version__,
        "System": platform.platform(),
        "Processor": _processor(),
        "Instruction set": _C._instruction_set(),
        "Threads": parallel_info(),
        "Back ends": ", ".join(["cpu", "meta", *_gpus()]),
        "Environment": " ".join(f"{name}={value}" for name, value in _settings()) or "nothing set",
    }
    return "\n".join(f"{name + ':':17}{value}" for name, value in facts.items())


def parallel_info() -> str:
    """How many threads an operator may use."""
    return f"{torch.get_num_threads()}, on {len(os.sched_getaffinity(0))} of {os.cpu_count()} processors"


def _processor() -> str:
    with open("/proc/cpuinfo", encoding="utf-8") as lines:
        return next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())


def _gpus() -> list[str]:
    return [f"cuda:{i} ({torch.cuda.get_device_name(i)})" for i in range(torch.cuda.device_count())]


def _settings() -> list[tuple[str, str]]:
    read = ("RUSHLIGHT_", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
    return sorted(item for item in os.environ.items() if item[0].startswith(read))
