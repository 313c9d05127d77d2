"""Runs a program's `check_*` functions on every rank, in order. Starting ranks takes longer than any of them."""

import contextlib
import re
import sys
from datetime import timedelta

import torch.distributed as dist


def run_all(namespace, backend="gloo"):
    """Command-line arguments pick checks by a part of their names."""
    dist.init_process_group(backend, timeout=timedelta(seconds=120))
    checks = {name: check for name, check in namespace.items() if name.startswith("check_")}
    chosen = [check for name, check in checks.items() if any(part in name for part in sys.argv[1:] or [""])]
    assert chosen
    for check in chosen:
        check(dist.get_rank(), dist.get_world_size())
    print(f"rank {dist.get_rank()} passed")
    dist.destroy_process_group()


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
