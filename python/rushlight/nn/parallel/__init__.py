"""Wrappers that train a module on several devices."""

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.nn.parallel.data_parallel import DataParallel  # noqa: F401
    from rushlight.nn.parallel.distributed import DistributedDataParallel  # noqa: F401

lazy_exports(
    globals(),
    {"data_parallel": ["DataParallel"], "distributed": ["DistributedDataParallel"]},
    submodules=["distributed"],
)
