"""Data loading, activation checkpointing and other tools beside the tensor library."""

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.utils import checkpoint, data, dlpack, hooks  # noqa: F401

lazy_exports(
    globals(),
    {"_swapping": ["swap_tensors"]},
    submodules=[
        "_mode_utils",
        "_python_dispatch",
        "_pytree",
        "benchmark",
        "checkpoint",
        "collect_env",
        "data",
        "deterministic",
        "dlpack",
        "flop_counter",
        "hooks",
        "model_zoo",
        "module_tracker",
        "weak",
    ],
)
