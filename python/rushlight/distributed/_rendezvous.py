"""Makes one MPI job of processes that `mpiexec` did not start.

MPI learns about its job from a process manager, which is a table of strings with a barrier. MPICH and its relatives
speak to it in the PMI-1 protocol. Here a thread of each rank answers them from the store that the ranks share.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import sys
import threading
import time
from typing import Any

from rushlight.distributed._store import PrefixStore, Store
from rushlight.distributed._types import DistError, DistStoreError, name_ranks

ENDED_RANK = "ended"  # Our launcher sets this key to a rank that has exited.
_CHECK_SECONDS = 0.5
_FINISH_SECONDS = 2.0


def job_part(store: Store, attempt: int | str) -> Store:
    """The keys of one attempt at a job. A restart must not see those of the last."""
    return PrefixStore(f"rushlight/attempt {attempt}", store)


def machine_identity() -> str:
    """The host's name, and then what tells apart cloned machines, and containers, that have the same one."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        return f"{socket.gethostname()} {boot.read().strip()} {os.readlink('/proc/self/ns/net')}"


class Rendezvous:
    """Returns once all ranks have come, and then knows their `machines`."""

    def __init__(self, store: Store, rank: int, size: int, seconds: float) -> None:
        self._store = job_part(store, os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
        self._rank, self._size, self._seconds = rank, size, seconds
        self._rounds = itertools.count()
        if self._store.add(f"rank {rank}", 1) > 1:
            raise DistStoreError(
                f"Rank {rank} has already joined through this store. Either two processes have the same rank, "
                "or the store is left from an earlier job: delete its file, or use another port."
            )
        self._store.compare_set("size", "", str(size))
        if (agreed := int(self._store.get("size"))) != size:
            raise DistStoreError(f"Rank {rank} was given world_size={size}, but another rank world_size={agreed}")
        self.machines: list[str] = self._gather(machine_identity())

    def _gather(self, value: Any) -> list[Any]:
        turn = next(self._rounds)
        keys = [f"round {turn}/{rank}" for rank in range(self._size)]
        self._store.set(keys[self._rank], json.dumps(value))
        deadline = time.monotonic() + self._seconds
        while None in (values := self._store._peek(keys, _CHECK_SECONDS)):
            missing = name_ranks(rank for rank, found in enumerate(values) if found is None)
            ended = self._store._peek([ENDED_RANK])[0]
            if ended is not None and int(ended) < self._size and not self._store.check([keys[int(ended)]]):
                raise DistStoreError(f"init_process_group cannot finish: rank {ended} has exited without joining")
            if time.monotonic() > deadline:
                raise DistStoreError(f"init_process_group timed out after {self._seconds:g} s waiting for {missing}")
        return [json.loads(found) for found in values if found is not None]

    def start_process_manager(self) -> dict[str, str]:
        """Returns the variables that lead MPI to it."""
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._serve, args=(ours,), name="rushlight PMI", daemon=True).start()
        return {"PMI_FD": str(theirs.detach()), "PMI_RANK": str(self._rank), "PMI_SIZE": str(self._size)}

    def finish(self) -> None:
        """Waits briefly until every rank has stopped polling MPI, to which a closed connection is an error."""
        self._seconds = _FINISH_SECONDS
        with contextlib.suppress(DistError):
            self._gather(None)

    def _serve(self, connection: socket.socket) -> None:
        table = {"PMI_process_mapping": process_mapping(self.machines)}
        unshared: dict[str, str] = {}
        with connection, connection.makefile("r", encoding="latin-1") as lines, contextlib.suppress(ConnectionError):
            for line in lines:
                request = dict(word.partition("=")[::2] for word in line.split())
                try:
                    answer = self._answer(request, table, unshared)
                except DistError as error:
                    # The main thread is inside MPI, which has no way to give up.
                    print(f"rushlight: rank {self._rank}: {error}", file=sys.stderr, flush=True)
                    os._exit(1)
                connection.sendall(f"cmd={answer}\n".encode("latin-1"))

    def _answer(self, request: dict[str, str], table: dict[str, str], unshared: dict[str, str]) -> str:
        match request["cmd"]:
            case "init":
                return "response_to_init pmi_version=1 pmi_subversion=1 rc=0"
            case "get_maxes":
                return "maxes kvsname_max=256 keylen_max=64 vallen_max=1024"
            case "get_appnum":
                return "appnum appnum=0"
            case "get_universe_size":
                return f"universe_size size={self._size}"
            case "get_my_kvsname":
                return f"my_kvsname kvsname=rushlight-{self._gather(os.urandom(8).hex())[0]}"
            case "put":
                unshared[request["key"]] = request["value"]
                return "put_result rc=0 msg=success"
            case "barrier_in":
                for entries in self._gather(unshared):
                    table.update(entries)
                unshared.clear()
                return "barrier_out"
            case "get" if request["key"] in table:
                return f"get_result rc=0 msg=success value={table[request['key']]}"
            case "get":
                return "get_result rc=-1 msg=key_not_found"
            case "finalize":
                return "finalize_ack"
            case "abort":
                os._exit(int(request.get("exitcode", 1)) or 1)
        raise DistError(f"this MPI asked its process manager for {request['cmd']!r}; start the job with mpiexec")


def process_mapping(hosts: list[str]) -> str:
    """Which ranks share a machine, as PMI's blocks of (first node, nodes, ranks on each)."""
    nodes = {host: node for node, host in enumerate(dict.fromkeys(hosts))}
    blocks: list[list[int]] = []
    for host, run in itertools.groupby(hosts):
        count = len(list(run))
        if blocks and blocks[-1][2] == count and blocks[-1][0] + blocks[-1][1] == nodes[host]:
            blocks[-1][1] += 1
        else:
            blocks.append([nodes[host], 1, count])
    return "(vector" + "".join(f",({first},{span},{count})" for first, span, count in blocks) + ")"
