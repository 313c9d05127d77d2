"""NVIDIA GPUs. The back end has been tested against a stand-in, and has not run on hardware: see docs/gpu.md."""

from __future__ import annotations

import rushlight as torch
from rushlight._lazy import lazy_exports

from ._backend import IS_BUILT, index_of, native, requested_index

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import amp, nvtx, random  # noqa: F401
    from ._backend import DeviceLike
    from .graphs import *  # noqa: F403
    from .memory import *  # noqa: F403
    from .random import *  # noqa: F403
    from .streams import *  # noqa: F403

__all__ = [
    "OutOfMemoryError",
    "can_device_access_peer",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "is_tf32_supported",
    "set_device",
    "synchronize",
]

OutOfMemoryError = torch.OutOfMemoryError


def device_count() -> int:
    """The number of GPUs, which is 0 without a driver."""
    return int(native.device_count()) if IS_BUILT else 0


def is_available() -> bool:
    """Whether there is a GPU to use. If not, `init()` says why."""
    return device_count() > 0


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return IS_BUILT and bool(native.is_initialized())


def init() -> None:
    """Starts the current GPU now, rather than at its first use."""
    native.set_device(-1)


_lazy_init = init


def current_device() -> int:
    """The index of the GPU that "cuda" stands for on this thread."""
    return index_of(None)


def set_device(device: DeviceLike) -> None:
    """Makes a GPU this thread's current one. A negative index changes nothing."""
    if (index := requested_index(device)) >= 0:
        native.set_device(index)


class device:
    """A context in which a GPU is the current one. None, or a negative index, changes nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = requested_index(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        if self.idx >= 0:
            self.prev_idx = current_device()
            set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self.prev_idx)


class device_of(device):
    """A context in which the GPU of a tensor or a storage, if it is on one, is the current one."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.get_device() if obj.is_cuda else -1)


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all the work on a GPU, and raises any error that a kernel has found, such as a bad index."""
    native.synchronize_device(index_of(device))


class _CudaDeviceProperties:
    is_integrated = is_multi_gpu_board = 0
    regs_per_multiprocessor = 65536
    shared_memory_per_block = 49152
    warp_size = 32

    def __init__(self, index: int) -> None:
        self.name, self.major, self.minor, self.total_memory, self.multi_processor_count, *rest = native.properties(
            index
        )
        self.max_threads_per_multi_processor, self.shared_memory_per_block_optin, self.L2_cache_size = rest

    def __repr__(self) -> str:
        return (
            f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor}, "
            f"total_memory={self.total_memory >> 20}MB, multi_processor_count={self.multi_processor_count})"
        )


def get_device_properties(device: DeviceLike = None) -> _CudaDeviceProperties:
    """A GPU's name, compute capability and sizes."""
    return _CudaDeviceProperties(index_of(device))


def get_device_name(device: DeviceLike = None) -> str:
    return str(get_device_properties(device).name)


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def get_arch_list() -> list[str]:
    """Those of the GPUs that are present, since kernels are compiled for whichever runs them."""
    return sorted({"sm_{}{}".format(*get_device_capability(index)) for index in range(device_count())})


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def is_tf32_supported() -> bool:
    return is_bf16_supported(including_emulation=False)


def can_device_access_peer(device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether copies between two GPUs can bypass the host."""
    return bool(native.can_access_peer(index_of(device), index_of(peer_device)))


def is_current_stream_capturing() -> bool:
    """Whether the current stream's work is going into a CUDA graph."""
    return IS_BUILT and bool(native.is_capturing())


_LEGACY_NAMES = "BFloat16 Bool Byte Char Double Float Half Int Long Short".split()
lazy_exports(
    globals(),
    {
        "_legacy_types": [f"{name}Tensor" for name in _LEGACY_NAMES],
        "graphs": ["CUDAGraph", "graph", "graph_pool_handle"],
        "memory": (
            "empty_cache get_allocator_backend get_per_process_memory_fraction ipc_collect max_memory_allocated "
            "max_memory_reserved mem_get_info memory_allocated memory_reserved memory_stats "
            "memory_stats_as_nested_dict memory_summary reset_accumulated_memory_stats reset_max_memory_allocated "
            "reset_peak_memory_stats set_per_process_memory_fraction"
        ).split(),
        "random": (
            "default_generators get_rng_state get_rng_state_all initial_seed manual_seed manual_seed_all seed seed_all "
            "set_rng_state set_rng_state_all"
        ).split(),
        "streams": "Event ExternalStream Stream StreamContext current_stream default_stream set_stream stream".split(),
    },
    submodules=["amp", "graphs", "memory", "nvtx", "random", "streams"],
)
