"""Whole models in float32, run operator by operator."""

from harness import Case
from models import WORKLOADS

CASES = {name: Case(workload.step, tolerance=5e-3) for name, workload in WORKLOADS.items()}
