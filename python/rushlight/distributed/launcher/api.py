"""Runs a function on several ranks of this machine, as accelerate's `notebook_launcher` does."""

from __future__ import annotations

import os
import pickle
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rushlight import multiprocessing
from rushlight.distributed import _environment
from rushlight.distributed.elastic.multiprocessing.errors import ChildFailedError

__all__ = ["LaunchConfig", "elastic_launch"]


@dataclass(init=False)
class LaunchConfig:
    """Takes all of PyTorch's settings, of which only these have an effect."""

    nproc_per_node: int
    start_method: str

    def __init__(
        self, min_nodes: int, max_nodes: int, nproc_per_node: int, start_method: str = "spawn", **others: Any
    ) -> None:
        if (min_nodes, max_nodes) != (1, 1):
            raise NotImplementedError("elastic_launch runs on one machine; for several, use torch.distributed.run")
        self.nproc_per_node, self.start_method = nproc_per_node, start_method


def _run_rank(rank: int, size: int, port: int, folder: str, function: Callable[..., Any], args: Any) -> None:
    os.environ.update(_environment.rank_variables(_environment.Place(rank, size, rank, size), 0, 1, "127.0.0.1", port))
    Path(folder, str(rank)).write_bytes(pickle.dumps(function(*args)))


def elastic_launch(config: LaunchConfig, entrypoint: Callable[..., Any]) -> Callable[..., dict[int, Any]]:
    """A function that calls `entrypoint` with its arguments on every rank, and returns the results by rank."""

    def launch(*args: Any) -> dict[int, Any]:
        size = config.nproc_per_node
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with tempfile.TemporaryDirectory() as folder:
            arguments = size, port, folder, entrypoint, args
            try:
                multiprocessing.start_processes(_run_rank, arguments, size, start_method=config.start_method)
            except (multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException) as error:
                raise ChildFailedError(str(error)) from None
            return {rank: pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(size)}

    return launch
