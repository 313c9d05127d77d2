"""Inference with half-precision weights and activations.

GPT-2's prompt is left out: without half-precision instructions, PyTorch takes seconds for it.
"""

from functools import partial

import torch

from harness import Case
from models import INFERENCE, MiniLM, Workload, tokens

WORKLOADS = {
    "GPT-2, the next token": INFERENCE["GPT-2, the next token"],
    "MiniLM, 32 tokens": Workload(MiniLM, lambda: (tokens(30522, 1, 32),)),
    "ResNet-18, a small image": Workload(INFERENCE["ResNet-18, one image"].model, lambda: (torch.randn(1, 3, 64, 64),)),
}
CASES = {
    f"{name}, {dtype}": Case(partial(workload.step, getattr(torch, dtype)), tolerance=tolerance)
    for dtype, tolerance in (("bfloat16", 0.05), ("float16", 0.01))
    for name, workload in WORKLOADS.items()
}
