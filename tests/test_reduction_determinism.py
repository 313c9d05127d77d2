import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F


def results_with(threads):
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        x = torch.from_numpy(np.random.default_rng(0).standard_normal((24, 30, 33, 30), np.float32))
        weight = x[0, 0, 0].clone().requires_grad_()
        results = [function(x, dims) for function in (torch.sum, torch.var) for dims in [None, 0, 3, (0, 1, 2), (0, 2)]]
        results += [x.softmax(1), x.cumsum(3), x.norm()]
        for y in [x, x.contiguous(memory_format=torch.channels_last)]:
            layers = [
                F.layer_norm(y, (30,), weight),
                F.batch_norm(y, None, None, weight, training=True),
                F.group_norm(y, 5, weight),
            ]
            results += [*layers, *(torch.autograd.grad(layer, weight, y)[0] for layer in layers)]
        return results
    finally:
        torch.set_num_threads(previous)


def test_results_do_not_depend_on_the_number_of_threads():
    for alone, shared in zip(results_with(1), results_with(3), strict=True):
        assert torch.equal(alone, shared)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_each_instruction_set_passes_the_kernel_tests(isa):
    environment = {**os.environ, "RUSHLIGHT_ISA": isa}
    probe = subprocess.run([sys.executable, "-c", "import rushlight"], env=environment, capture_output=True, text=True)
    if "RUSHLIGHT_ISA" in probe.stderr:
        pytest.skip(f"this processor lacks {isa}")
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ["reductions", "normalization", "scans"]]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not second_order", *files]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
