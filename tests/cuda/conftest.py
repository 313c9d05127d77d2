"""The device tests, which `./dev cuda` runs against the stand-in and `./dev gpu` on a GPU."""

import importlib
import os
import subprocess
import sys
import textwrap

import pytest

import rushlight as torch

collect_ignore_glob = [] if torch.cuda.is_available() else ["test_*.py"]
IS_STANDIN = torch.cuda.is_available() and torch.cuda.get_device_name().startswith("Stand-in")


def pytest_addoption(parser):
    parser.addoption("--every-dtype", action="store_true", help="on the stand-in, try as many dtypes as on a GPU")


def pytest_configure(config):
    # Elsewhere this is a warning, and a slower kernel gives the right answer.
    config.addinivalue_line("filterwarnings", "error:(cuBLASLt|cuDNN) failed")
    if IS_STANDIN and not hasattr(config, "workerinput"):
        importlib.import_module("compile_kernels").prepare_standin()


@pytest.fixture(autouse=True)
def finished_work():
    """A kernel's fault belongs to the test that launched it."""
    yield
    for device in range(torch.cuda.device_count()):
        torch.cuda.synchronize(device)
    if IS_STANDIN:  # Each of its waits takes time for all the memory that is in use.
        torch.cuda.empty_cache()


@pytest.fixture
def two_gpus():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")


@pytest.fixture
def standin():
    if not IS_STANDIN:
        pytest.skip("needs the stand-in")


@pytest.fixture
def hardware():
    if IS_STANDIN:
        pytest.skip("too slow for the stand-in")


@pytest.fixture
def every_dtype(request):
    """The stand-in is slow, so there the checks of machinery that all dtypes share use one."""
    return not IS_STANDIN or request.config.getoption("--every-dtype")


@pytest.fixture
def full_precision():
    """By default cuDNN rounds float32 to TF32, which no comparison with the CPU could pass."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def run_python():
    """Runs a program in a new process, with some variables changed or, for None, removed. Returns its errors."""

    def run(program, fails=False, **changes):
        variables = {name: value for name, value in (os.environ | changes).items() if value is not None}
        command = [sys.executable, "-c", "import rushlight as torch\n" + textwrap.dedent(program)]
        process = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120, check=False)
        assert (process.returncode != 0) == fails, process.stderr
        return process.stderr

    return run
