"""Models under torch.compile."""

from __future__ import annotations

from functools import partial

import torch

from harness import Case
from models import WORKLOADS

CASES = {
    name: Case(partial(workload.step, prepare=torch.compile), tolerance=5e-3) for name, workload in WORKLOADS.items()
}
