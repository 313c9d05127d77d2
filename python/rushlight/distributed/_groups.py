"""Making, describing and destroying process groups."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight import distributed
from rushlight.distributed import _environment
from rushlight.distributed._process_group import ProcessGroup
from rushlight.distributed._types import Backend
from rushlight.distributed.constants import default_pg_nccl_timeout, default_pg_timeout

if TYPE_CHECKING:
    from rushlight.distributed._store import Store

__all__ = [
    "GroupMember",
    "destroy_process_group",
    "get_backend",
    "get_backend_config",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
]

_groups: list[ProcessGroup] = []
_world: Any = None  # The MPI communicator that groups are cut from.
_open_store: Any = None


class _HasWorld(type):
    @property
    def WORLD(cls) -> ProcessGroup | None:
        default: ProcessGroup | None = distributed._default_group
        return default


class group(metaclass=_HasWorld):
    """`group.WORLD` is the default group."""


class GroupMember(metaclass=_HasWorld):
    NON_GROUP_MEMBER: Any = -100  # What `new_group` returns to the ranks outside it.


def _get_default_group() -> ProcessGroup:
    if distributed._default_group is None:
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    default: ProcessGroup = distributed._default_group
    return default


def _get_default_store() -> Store:
    _get_default_group()
    store: Store = _open_store()
    return store


def _rank_not_in_group(group: Any) -> bool:
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def resolve(group: Any) -> ProcessGroup:
    if group is None:
        return _get_default_group()
    if not isinstance(group, ProcessGroup):
        raise ValueError(f"Invalid process group specified: {group!r}")
    return group


def is_outsider(group: Any, name: str) -> bool:
    """A rank outside a group may call its operations, which then do nothing."""
    if group is None or not _rank_not_in_group(group):
        return False
    warnings.warn(f"Running {name} on global rank {get_rank()} which does not belong to the given group.", stacklevel=3)
    return True


def member(group: ProcessGroup, role: str, global_rank: int | None, group_rank: int | None) -> int:
    """The rank within `group` that one of two arguments names, such as `src` and `group_src`."""
    if global_rank is not None and group_rank is None:
        return get_group_rank(group, global_rank)
    if group_rank is None or global_rank is not None:
        raise ValueError(f"Exactly one of {role} and group_{role} must be given")
    get_global_rank(group, group_rank)
    return group_rank


def _checked_backend(backend: str | None) -> str:
    if backend is None or Backend(backend) == Backend.UNDEFINED:
        return "cpu:gloo,cuda:nccl" if distributed.is_nccl_available() else Backend.GLOO
    name: str = Backend(backend)
    engines = {part.rpartition(":")[2] for part in name.split(",")}
    if not engines <= {Backend.GLOO, Backend.MPI, Backend.NCCL}:
        raise ValueError(f"Invalid backend {backend!r}: Rushlight has 'gloo' and 'mpi', which are one, and 'nccl'")
    if name == Backend.NCCL and not torch.cuda.is_available():
        raise RuntimeError("The backend 'nccl' needs a CUDA device, and there is none. Use 'gloo' for the CPU.")
    return name


def _checked_timeout(timeout: timedelta | None, backend: str) -> timedelta:
    if timeout is None:
        return default_pg_nccl_timeout if backend == Backend.NCCL else default_pg_timeout
    if not isinstance(timeout, timedelta):
        raise TypeError(f"Expected timeout argument to be of type datetime.timedelta, got {timeout!r}")
    return timeout


def _variable(name: str, defaults: dict[str, str]) -> str:
    if not (value := os.environ.get(name) or defaults.get(name)):
        raise ValueError(
            f"Error initializing torch.distributed using env:// rendezvous: environment variable {name} expected, but "
            "not set. `rushlight run -n 2 SCRIPT` starts two ranks with all that they need."
        )
    return value


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: torch.device | int | None = None,
) -> None:
    """Joins the job, and makes the default group of all its ranks. Without a launcher or a rank, the job is this one.

    Unless `mpiexec` started them, ranks meet in `store`, or where `init_method` says: "env://" (MASTER_ADDR and
    MASTER_PORT), "tcp://HOST:PORT" or "file://PATH".
    """
    global _world, _open_store
    import functools
    from urllib.parse import parse_qsl, unquote, urlsplit

    from rushlight.distributed import _job, _store

    if distributed.is_initialized():
        raise ValueError("trying to initialize the default process group twice!")
    if store is not None and init_method is not None:
        raise ValueError("Cannot specify both init_method and store.")
    backend = _checked_backend(backend)
    limit = _checked_timeout(timeout, backend)
    url = urlsplit(init_method or "env://")
    if url.scheme not in ("env", "tcp", "file"):
        raise ValueError(f"No rendezvous handler for {init_method!r}: use env://, tcp://HOST:PORT or file://PATH")

    place = _environment.cluster_place()
    defaults = {} if place is None else _environment.cluster_variables(place)
    if place is None and rank <= 0 and world_size in (-1, 1) and os.environ.get("WORLD_SIZE", "1") == "1":
        defaults = {"RANK": "0", "WORLD_SIZE": "1"}
    if backend == Backend.MPI and (place is not None or "RANK" in os.environ):
        rank = world_size = -1  # PyTorch ignores them too, and programs pass zeros.
    query = dict(parse_qsl(url.query))
    if world_size == -1:
        world_size = int(query.get("world_size") or _variable("WORLD_SIZE", defaults))
    if rank == -1:
        rank = int(query.get("rank") or _variable("RANK", defaults))
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be from 0 to world_size - 1, but got rank={rank} and world_size={world_size}")

    @functools.cache
    def open_store() -> Store:
        if store is not None or world_size == 1:
            return store or _store.HashStore()
        if url.scheme == "file":
            return _store.FileStore(unquote(url.netloc + url.path), world_size)
        host, port = url.hostname, url.port
        if url.scheme == "env":
            host, port = _variable("MASTER_ADDR", defaults), int(_variable("MASTER_PORT", defaults))
        if host is None or port is None:
            raise ValueError(f"init_method needs a host and a port, as in tcp://10.0.0.1:29500, but is {init_method!r}")
        return _store.TCPStore(host, port, is_master=rank == 0, timeout=limit, multi_tenant=True)

    _world, _open_store = _job.join(rank, world_size, open_store, limit.total_seconds()), open_store
    distributed._default_group = _make_group(range(world_size), backend, limit, "default_pg", device_id)


def _make_group(ranks: Iterable[int], backend: str, timeout: timedelta, description: str, device: Any) -> ProcessGroup:
    made = ProcessGroup(_world, list(ranks), backend, timeout, description)
    made.bound_device_id = None if device is None else torch.device(device)
    _groups.append(made)
    return made


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Destroying the default group destroys them all. `init_process_group` may then be called again."""
    if _rank_not_in_group(group):
        return
    group = resolve(group)
    if group not in _groups:
        raise ValueError("Invalid process group specified: it has already been destroyed")
    is_default = group is distributed._default_group
    for doomed in _groups[::-1] if is_default else [group]:
        _groups.remove(doomed)
        doomed.shutdown()
    if is_default:
        distributed._default_group = None


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: torch.device | None = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of some of the ranks. Its members must make their groups in the same order."""
    default = _get_default_group()
    members = list(range(default.size())) if ranks is None else [int(rank) for rank in ranks]
    if len(set(members)) != len(members) or not all(0 <= rank < default.size() for rank in members):
        raise ValueError(
            f"The new group's ranks must be distinct and from 0 to {default.size() - 1}, but are {members}"
        )
    backend = default.name() if backend is None else _checked_backend(backend)
    limit = timedelta(seconds=default._host_engine.seconds) if timeout is None else _checked_timeout(timeout, backend)
    if default.rank() not in members:
        return GroupMember.NON_GROUP_MEMBER
    return _make_group(sorted(members) if sort_ranks else members, backend, limit, group_desc or "undefined", device_id)


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Makes groups that have no rank in common. Returns this rank's, and all."""
    everyone = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not everyone or len(set(everyone)) != len(everyone):
        raise ValueError(f"Subgroups must have ranks, and none in common, but are {ranks_per_subgroup_list}")
    groups = [new_group(ranks, timeout, backend, group_desc=group_desc) for ranks in ranks_per_subgroup_list]
    return next((made for made in groups if not _rank_not_in_group(made)), None), groups


def new_subgroups(
    group_size: int | None = None,
    group: ProcessGroup | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Cuts a group into runs of `group_size` ranks: by default, of as many as a machine has GPUs."""
    ranks = get_process_group_ranks(group)
    size = torch.cuda.device_count() if group_size is None else group_size
    if size <= 0 or len(ranks) % size != 0:
        raise ValueError(f"The world size ({len(ranks)}) must be divisible by a positive 'group_size', not {size}")
    runs = [ranks[start : start + size] for start in range(0, len(ranks), size)]
    return new_subgroups_by_enumeration(runs, timeout, backend, group_desc=group_desc)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank within the group, or -1 if it is not a member."""
    return -1 if _rank_not_in_group(group) else resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    return -1 if _rank_not_in_group(group) else resolve(group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    return list(resolve(group)._ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    ranks = resolve(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"Global rank {global_rank} is not part of the group, whose ranks are {ranks}")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    ranks = resolve(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"Group rank {group_rank} is not part of a group of {len(ranks)}")
    return ranks[group_rank]


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    rank = os.environ.get("LOCAL_RANK", fallback_rank)
    if rank is None:
        raise RuntimeError("LOCAL_RANK is not in the environment; start the job with a launcher, or pass fallback_rank")
    return int(rank)


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the program asked for, whichever engine answers to it."""
    return resolve(group).name()


def get_backend_config(group: ProcessGroup | None = None) -> str:
    name = get_backend(group)
    return name if ":" in name else "cuda:nccl" if name == Backend.NCCL else f"cpu:{name},cuda:{name}"


def get_default_backend_for_device(device: str | torch.device) -> str:
    kind = torch.device(device).type
    if kind not in Backend.default_device_backend_map:
        raise ValueError(f"Default backend not registered for device : {device}")
    return Backend.default_device_backend_map[kind]
