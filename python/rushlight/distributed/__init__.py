"""Training in several processes: on MPI, and on NCCL between GPUs. Neither is loaded before it is needed."""

from __future__ import annotations

import os
import sys

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rushlight.distributed._collectives import *  # noqa: F403
    from rushlight.distributed._groups import *  # noqa: F403
    from rushlight.distributed._objects import *  # noqa: F403
    from rushlight.distributed._point_to_point import *  # noqa: F403
    from rushlight.distributed._types import *  # noqa: F403

__all__ = [
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
]

_default_group: Any = None  # Here, so that asking `is_initialized()` imports nothing.


def is_available() -> bool:
    """True even without the `distributed` extra, which `init_process_group` then asks for."""
    return True


def is_initialized() -> bool:
    return _default_group is not None


def is_torchelastic_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_mpi_available() -> bool:
    return True


def is_gloo_available() -> bool:
    """A program that asks for gloo gets MPI."""
    return True


def is_nccl_available() -> bool:
    if not sys.modules["rushlight"].cuda.is_available():
        return False
    from rushlight.distributed._nccl import is_installed

    return is_installed()


def is_ucc_available() -> bool:
    return False


def is_xccl_available() -> bool:
    return False


def is_backend_available(backend: str) -> bool:
    names = {part.rpartition(":")[2] for part in backend.lower().split(",")}
    return all(name in ("gloo", "mpi") or (name == "nccl" and is_nccl_available()) for name in names)


lazy_exports(
    globals(),
    {
        "_collectives": """all_gather all_gather_into_tensor all_gather_single all_reduce all_reduce_coalesced
            all_to_all all_to_all_single barrier broadcast gather monitored_barrier reduce reduce_scatter
            reduce_scatter_single reduce_scatter_tensor scatter _all_gather_base _reduce_scatter_base""".split(),
        "_groups": """GroupMember destroy_process_group get_backend get_backend_config get_default_backend_for_device
            get_global_rank get_group_rank get_node_local_rank get_process_group_ranks get_rank get_world_size group
            init_process_group new_group new_subgroups new_subgroups_by_enumeration""".split(),
        "_objects": """all_gather_object broadcast_object_list gather_object recv_object_list scatter_object_list
            send_object_list""".split(),
        "_point_to_point": "P2POp batch_isend_irecv irecv isend recv send".split(),
        "_process_group": ["ProcessGroup"],
        "_store": "FileStore HashStore PrefixStore Store TCPStore".split(),
        "_types": "Backend DistBackendError DistError DistNetworkError DistStoreError ReduceOp reduce_op".split(),
        "_work": ["Work"],
        "constants": ["default_pg_timeout"],
        "utils": ["_broadcast_coalesced"],
        "rushlight.nn.parallel._reducer": ["GradBucket"],
    },
    submodules=["algorithms", "constants", "distributed_c10d", "launcher", "nn", "optim", "utils"],
)
