"""What launchers tell a process through its environment. `rushlight run` imports this, so it stays light."""

from __future__ import annotations

import os

from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

LINE_BUFFERED = "RUSHLIGHT_LINE_BUFFERED"  # Our `sitecustomize` reads it, so that ranks' lines are prompt and whole.
_CHOSEN_THREADS = "RUSHLIGHT_CHOSEN_THREADS"  # Tells our choice of OMP_NUM_THREADS from the user's.
_DEFAULT_PORT = 29500

# Each launcher's names for the rank, the world size, the local rank and the number of local ranks.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""),
)


class Place:
    """Where a cluster's launcher has put this process."""

    def __init__(self, rank: int, size: int, local_rank: int, local_size: int) -> None:
        self.rank, self.size, self.local_rank, self.local_size = rank, size, local_rank, local_size


def cluster_place() -> Place | None:
    """None unless `mpiexec` or `srun` started this process."""
    environ = os.environ
    for rank_name, size_name, local_rank_name, local_size_name in _LAUNCHERS:
        if rank_name not in environ or size_name not in environ:
            continue
        rank, size = int(environ[rank_name]), int(environ[size_name])
        if local_size_name in environ:
            return Place(rank, size, int(environ[local_rank_name]), int(environ[local_size_name]))
        if "SLURM_STEP_TASKS_PER_NODE" not in environ:
            return Place(rank, size, rank, size)
        if size == 1 and "SLURM_PTY_PORT" in environ:
            return None  # An interactive shell.
        local_size = _slurm_task_counts(environ["SLURM_STEP_TASKS_PER_NODE"])[int(environ["SLURM_NODEID"])]
        return Place(rank, size, int(environ["SLURM_LOCALID"]), local_size)
    return None


def _slurm_task_counts(text: str) -> list[int]:
    """[4, 4, 1] for "4(x2),1"."""
    runs = [run.rstrip(")").partition("(x") for run in text.split(",")]
    return [int(count) for count, _, nodes in runs for _ in range(int(nodes or 1))]


def _first_slurm_host(hosts: str) -> str:
    """The host "r1n07" for "r[1-2]n[07-09,12],login"."""
    start, *ranges = hosts.split("[")
    for piece in ranges:
        if "," in start:
            break
        numbers, _, rest = piece.partition("]")
        start += numbers.split(",")[0].split("-")[0] + rest
    return start.split(",")[0]


def cluster_variables(place: Place) -> dict[str, str]:
    """What `torchrun` would have set."""
    environ = os.environ
    address, port = "127.0.0.1", _DEFAULT_PORT
    if place.local_size < place.size and (hosts := environ.get("SLURM_STEP_NODELIST")):
        address = _first_slurm_host(hosts)
    if job := environ.get("SLURM_JOB_ID"):  # Jobs may share a node, and steps a job.
        port = 10000 + (16 * int(job) + int(environ.get("SLURM_STEP_ID", 0))) % 20000
    node = int(environ.get("SLURM_NODEID", place.rank // place.local_size))
    nodes = int(environ.get("SLURM_STEP_NUM_NODES", -(-place.size // place.local_size)))
    return rank_variables(place, node, nodes, address, port)


def rank_variables(place: Place, node: int, nodes: int, address: str, port: int) -> dict[str, str]:
    variables = {
        "RANK": place.rank,
        "WORLD_SIZE": place.size,
        "LOCAL_RANK": place.local_rank,
        "LOCAL_WORLD_SIZE": place.local_size,
        "GROUP_RANK": node,
        "GROUP_WORLD_SIZE": nodes,
        "ROLE_NAME": "default",
        "ROLE_RANK": place.rank,
        "ROLE_WORLD_SIZE": place.size,
        "MASTER_ADDR": address,
        "MASTER_PORT": port,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
        LINE_BUFFERED: 1,
    }
    return {name: str(value) for name, value in variables.items()}


def thread_variables(count: int) -> dict[str, str]:
    """Gives a process `count` threads, unless the user has chosen."""
    if os.environ.get("OMP_NUM_THREADS") not in (None, os.environ.get(_CHOSEN_THREADS)):
        return {}
    return dict.fromkeys(("OMP_NUM_THREADS", _CHOSEN_THREADS), str(max(count, 1)))


def adopt_cluster_job() -> None:
    """Under `mpiexec` or `srun`, prepares the environment for a script that was written for `torchrun`."""
    if (place := cluster_place()) is None:
        return
    for name, value in cluster_variables(place).items():
        os.environ.setdefault(name, value)
    if "MPI_LOCALNRANKS" in os.environ and "PMI_FD" in os.environ:
        os.environ["RUSHLIGHT_MPIEXEC_RANK"] = str(os.getpid())  # For our `sitecustomize`.
    threads, launcher_cores = _C.get_num_threads(), os.sched_getaffinity(os.getppid())
    is_bound = os.sched_getaffinity(0) != launcher_cores
    share = min(threads, (len(launcher_cores) if is_bound else threads) // place.local_size)
    os.environ.update(thread_variables(min(threads, int(os.environ.get("SLURM_CPUS_PER_TASK", share)))))


def _is_process_manager_variable(name: str) -> bool:
    """Whether it tells MPI, or us, which rank of an `mpiexec` or `srun` job this is."""
    return name.startswith(("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI_LOCAL")) or name == "SLURM_STEP_NUM_TASKS"


def outside_cluster_job(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if not _is_process_manager_variable(name)}
