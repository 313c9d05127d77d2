import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[1] / "programs" / "ranks" / "gpus.py"


def test_two_ranks_communicate_from_a_gpu_each(two_gpus, tmp_path):
    pytest.importorskip("mpi4py")
    command = [sys.executable, "-m", "rushlight", "run", "-n", "2", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert sorted(done.stdout.splitlines()) == ["rank 0 passed", "rank 1 passed"], done.stderr
    assert done.returncode == 0, done.stderr
