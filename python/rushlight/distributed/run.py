"""Starts the ranks of a job on this machine, and takes the options of PyTorch's `torchrun`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

import rushlight as torch
from rushlight.distributed import _launcher

# These tune parts of PyTorch's launcher that this one does not have. Ranks write straight to our own output.
_IGNORED = """rdzv-conf monitor-interval start-method local-addr log-dir redirects tee local-ranks-filter logs-specs
    event-log-handler numa-binding""".split()
_SHORT = {"module": "-m", "redirects": "-r", "tee": "-t"}


def get_args_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rushlight run -m torch.distributed.run", description=__doc__)

    def option(name: str, help: str, default: object = None, **settings: object) -> None:
        spellings = dict.fromkeys(filter(None, [f"--{name}", f"--{name.replace('-', '_')}", _SHORT.get(name)]))
        default = os.environ.get(f"PET_{name.replace('-', '_').upper()}", default)  # As Kubeflow sets them.
        parser.add_argument(*spellings, help=help, default=default, **settings)  # type: ignore[arg-type]

    option("nproc-per-node", "ranks on this machine: a number, or gpu, cpu or auto for one on each", "1")
    option("nnodes", "machines, on each of which this command runs", "1")
    option("node-rank", "this machine's number, from 0", 0, type=int)
    option("master-addr", "where node 0 is", "127.0.0.1")
    option("master-port", "its port: by default any free one on one machine, and 29500 on several", type=int)
    option("rdzv-endpoint", "HOST[:PORT], instead of the last two", "")
    option("rdzv-backend", "with c10d, machines get their numbers as they arrive", "static", choices=["static", "c10d"])
    option("rdzv-id", "the job's name, for TORCHELASTIC_RUN_ID", "none")
    option("role", "for ROLE_NAME", "default")
    option("max-restarts", "how often to start all ranks again after a failure", 0, type=int)
    option("shutdown-timeout", "seconds between asking a rank to stop and killing it", 5, type=float)
    option("standalone", "run on this machine alone, on a free port", False, action="store_true")
    option("module", "the script is a module, as for python -m", False, action="store_true")
    option("no-python", "the script is a program of its own", False, action="store_true")
    option("run-path", argparse.SUPPRESS, False, action="store_true")
    for name in _IGNORED:
        option(name, argparse.SUPPRESS)
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _local_size(wanted: str) -> int:
    gpus = torch.cuda.device_count() if wanted in ("gpu", "auto") else 0
    cores = len(os.sched_getaffinity(0))
    size = int(wanted) if wanted.isdecimal() else {"gpu": gpus, "cpu": cores, "auto": gpus or cores}.get(wanted, 0)
    if size < 1:
        raise ValueError(f"--nproc-per-node={wanted} gives no ranks; it takes a positive number, gpu, cpu or auto")
    return size


def _node_count(wanted: str) -> int:
    counts = set(wanted.split(":"))
    if len(counts) > 1 or not (count := counts.pop()).isdecimal() or int(count) < 1:
        raise ValueError(f"--nnodes={wanted} must be one positive number: a job cannot grow or shrink")
    return int(count)


def _plan(args: argparse.Namespace) -> _launcher.Launch:
    nodes = 1 if args.standalone else _node_count(str(args.nnodes))
    is_numbered = args.rdzv_backend == "static"
    host, port = args.master_addr, int(args.master_port or (0 if nodes == 1 else 29500))
    if args.standalone:
        host, port = "127.0.0.1", 0
    elif args.rdzv_endpoint:
        endpoint = urlsplit(f"//{args.rdzv_endpoint}")
        host, port = endpoint.hostname, 29400 if endpoint.port is None else endpoint.port
    if not 0 <= int(args.node_rank) < nodes:
        raise ValueError(f"--node-rank={args.node_rank} must be from 0 to {nodes - 1}")
    program = [*([] if args.no_python else [sys.executable]), *(["-m"] if args.module else []), args.training_script]

    def command(local_rank: int) -> list[str]:
        own = [] if getattr(args, "use_env", True) else [f"--local-rank={local_rank}"]
        return [*program, *own, *(word.replace("${local_rank}", str(local_rank)) for word in args.training_script_args)]

    return _launcher.Launch(
        command,
        _local_size(str(args.nproc_per_node)),
        nodes,
        int(args.node_rank) if is_numbered or nodes == 1 else None,
        host,
        port,
        args.rdzv_id,
        args.role,
        args.max_restarts,
        shutdown_seconds=args.shutdown_timeout,
    )


def run(args: argparse.Namespace) -> None:
    """Raises ChildFailedError if a rank fails."""
    _launcher.run(_plan(args))


def main(args: Sequence[str] | None = None, parser: argparse.ArgumentParser | None = None) -> None:
    parser = parser or get_args_parser()
    try:
        launch = _plan(parser.parse_args(args))
    except ValueError as error:
        parser.error(str(error))
    if status := _launcher.exit_status(lambda: _launcher.run(launch)):
        sys.exit(status)


if __name__ == "__main__":
    main()
