"""Starts and ends MPI, which a process can do only once. Process groups come and go within that."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import importlib.util
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rushlight import _C
from rushlight.distributed import _environment, _roster, _work
from rushlight.distributed._rendezvous import Rendezvous, machine_identity
from rushlight.distributed._store import Store
from rushlight.distributed._types import DistBackendError

_HOW_TO_INSTALL = (
    "torch.distributed runs on MPI, which comes with Rushlight's `distributed` extra: "
    'pip install "rushlight[distributed]", or pip install ".[distributed]" in a clone.'
)

_LOOPBACK = "127.0.0.1"

_current: Job | None = None


def _load_mpi() -> Any:
    if importlib.util.find_spec("mpi4py") is None:
        raise ModuleNotFoundError(f"mpi4py is not installed. {_HOW_TO_INSTALL}", name="mpi4py")
    import mpi4py

    settings = {}
    if "OMPI_COMM_WORLD_SIZE" in os.environ and "MPI4PY_LIBMPI" not in os.environ:
        # Open MPI's mpiexec needs Open MPI's library, and mpi4py would pick the extra's MPICH.
        with contextlib.suppress(OSError):
            ctypes.CDLL("libmpi.so.40")
            settings = {"MPI4PY_LIBMPI": "libmpi.so.40", "MPI4PY_MPIABI": "openmpi"}
    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=False)
    try:
        with _environment_of({**os.environ, **settings}):
            return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise ImportError(f"mpi4py cannot load an MPI library ({error}). {_HOW_TO_INSTALL}") from error


@contextlib.contextmanager
def _environment_of(variables: dict[str, str]) -> Iterator[None]:
    def change_to(wanted: dict[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = dict(os.environ)
    change_to(variables)
    try:
        yield
    finally:
        change_to(before)


def _unlink_shared_memory() -> None:
    """MPICH leaves this to MPI_Finalize, which a failed job never reaches. By now every rank has mapped the files."""
    with open("/proc/self/maps", "rb") as mappings:
        paths = {line.split()[-1] for line in mappings}
    for path in paths:
        if path.startswith(b"/dev/shm/mpich_"):
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)


def _quit(message: str) -> NoReturn:
    """Ends the process from a thread, wherever the main one is."""
    with contextlib.suppress(OSError, ValueError):
        print(f"rushlight: {message}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    os._exit(1)


class Job:
    """This process's part in an MPI job."""

    def __init__(self, rank: int, size: int, open_store: Callable[[], Store], seconds: float) -> None:
        self.rank, self.size, self.pid = rank, size, os.getpid()
        self._rendezvous: Rendezvous | None = None
        master = os.environ.get("MASTER_ADDR")
        self.mpi = mpi = _load_mpi()
        # mpi4py starts and ends MPI while holding the GIL, which the process manager's thread needs.
        self._library = ctypes.CDLL(mpi.__file__)
        self._is_borrowed = mpi.Is_initialized()
        place = _environment.cluster_place()
        is_open_mpi = mpi.get_vendor()[0] == "Open MPI"
        self._is_managed = (
            place is not None
            and (place.rank, place.size) == (rank, size)
            and ("PMIX_RANK" if is_open_mpi else "PMI_RANK") in os.environ
        )
        if self._is_borrowed:
            self._is_managed = mpi.COMM_WORLD.size > 1
        elif place is not None and self._is_managed:
            self._initialize(dict(os.environ), place.local_size == size, seconds)
        elif size == 1:
            self._initialize(_environment.outside_cluster_job(os.environ), True, seconds)
        elif is_open_mpi:
            raise DistBackendError(
                f"Open MPI joins only processes that its own launcher started. Run `mpiexec -n {size} rushlight run "
                "SCRIPT`, or install MPICH (pip install mpich), which works with every launcher."
            )
        else:
            store = open_store()
            master = getattr(store, "host", master)
            rendezvous = self._rendezvous = Rendezvous(store, rank, size, seconds)
            variables = _environment.outside_cluster_job(os.environ) | rendezvous.start_process_manager()
            self._initialize(variables, len(set(rendezvous.machines)) == 1, seconds)

        self.world = mpi.COMM_WORLD if size > 1 else mpi.COMM_SELF
        if (self.world.rank, self.world.size) != (rank, size):
            raise DistBackendError(
                f"This process should be rank {rank} of {size}, but MPI has it as rank {self.world.rank} of "
                f"{self.world.size}. Start the job with the mpiexec that belongs to mpi4py's MPI, or call "
                "init_process_group before anything imports mpi4py.MPI."
            )
        self.world.Set_errhandler(mpi.ERRORS_RETURN)
        machines = self.world.allgather(machine_identity())
        _unlink_shared_memory()
        self._is_on_one_machine = len(set(machines)) == 1
        self._share_cores(machines.count(machines[rank]))
        if self._is_on_one_machine:
            master = _LOOPBACK
        elif master is None or (self._is_managed and master == _LOOPBACK):  # mpiexec does not say where rank 0 is.
            master = os.environ["MASTER_ADDR"] = machines[0].split()[0]
        self._roster = self._join_roster(master, stops_with_others=place is not None) if size > 1 else None
        self.world = self.world.Dup()  # Keeps our messages apart from those of a program that uses MPI itself.
        atexit.register(self._end)

    def _initialize(self, variables: dict[str, str], is_on_one_machine: bool, seconds: float) -> None:
        if is_on_one_machine:
            variables.setdefault("UCX_TLS", "self,sm")  # Starts sooner, and opens no port.
        complaint = f"rank {self.rank} timed out after {seconds:g} s: not every rank has called init_process_group"
        alarm = threading.Timer(max(seconds, 10), _quit, [complaint])  # MPI_Init has no timeout.
        alarm.daemon = True
        alarm.start()
        with _environment_of(variables):
            status = self._library.MPI_Init_thread(None, None, self.mpi.THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
        alarm.cancel()
        if status != 0:
            raise DistBackendError(f"MPI failed to start, with error {status}")

    def _share_cores(self, local_ranks: int) -> None:
        """Our launchers have set the number of threads, but `spawn` has not."""
        cores = len(os.sched_getaffinity(0))
        _work.is_crowded = local_ranks > len(os.sched_getaffinity(0) | os.sched_getaffinity(os.getppid()))
        if "OMP_NUM_THREADS" not in os.environ and _C.get_num_threads() == cores == os.cpu_count():
            _C.set_num_threads(max(cores // local_ranks, 1))

    def _join_roster(self, host: str, stops_with_others: bool) -> _roster.Roster:
        address = self.world.bcast(_roster.open_hub(host, self.size) if self.rank == 0 else None)
        return _roster.Roster(address, self.rank, self.size, self._stop_after if stops_with_others else None)

    def _stop_after(self, failed_rank: int) -> None:
        """By default, `srun` lets the other tasks run on."""
        time.sleep(2 * _work.GRACE_SECONDS)
        _quit(f"rank {self.rank} is stopping because rank {failed_rank} has failed")

    def _end(self) -> None:
        if os.getpid() != self.pid:
            return
        has_failed = hasattr(sys, "last_value")
        _work.stop(patience=0 if has_failed else _work.GRACE_SECONDS)
        if has_failed and self._is_borrowed:
            importlib.import_module("mpi4py.run").set_abort_status(1)  # Or mpi4py would finalize.
        if has_failed or self.mpi.Is_finalized():
            return  # MPI_Finalize would wait for ranks that are waiting for this one.
        if self._roster is not None:
            self._roster.leave()
            if self._is_on_one_machine and not self._is_managed:
                return  # The sooner we exit, the sooner the launcher sees our status.
            # Our last message may still be in a queue that moves only while MPI is polled.
            if not self._roster.wait_for_all(poll=self.world.Iprobe):
                return
        if self._rendezvous is not None:
            self._rendezvous.finish()
        elif not self._is_borrowed:
            # A process manager takes an exit without this for a failure. Nobody else needs it, and it has no timeout:
            # it waits for ever for a rank that dies after its goodbye, or that has stopped polling the network.
            self._library.MPI_Finalize()


def join(rank: int, size: int, open_store: Callable[[], Store], seconds: float) -> Any:
    """A communicator in which this process is rank `rank` of `size`."""
    global _current
    if _current is None:
        _current = Job(rank, size, open_store, seconds)
    if _current.pid != os.getpid():
        raise DistBackendError(
            "A forked process cannot use the MPI that its parent has started. Use the start method 'spawn', "
            "or call init_process_group only in the children."
        )
    if size == 1:
        return _current.mpi.COMM_SELF
    if (_current.rank, _current.size) != (rank, size):
        raise DistBackendError(
            f"This process has been rank {_current.rank} of {_current.size}, and MPI cannot make it rank {rank} of "
            f"{size} now. Use new_group() for a part of the job, or new processes for another job."
        )
    return _current.world
