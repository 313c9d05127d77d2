"""Neural networks: layers, losses, parameters and their initial values. Everything loads on first use."""

from rushlight._lazy import lazy_exports
from rushlight.nn import modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.nn.modules import *  # noqa: F403
    from rushlight.nn.parameter import *  # noqa: F403

lazy_exports(
    globals(),
    {
        "modules": vars(modules)["__all__"],
        "modules.linear_cross_entropy_options": ["LinearCrossEntropyOptions"],
        "parallel": ["DataParallel"],
        "parameter": ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"],
    },
    submodules=[
        "attention",
        "common_types",
        "functional",
        "grad",
        "init",
        "parallel",
        "parameter",
        "utils",
        "_reduction",
    ],
)
