"""Special functions, under SciPy's names."""

from rushlight._C import _special

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight._C._special_exports import *  # noqa: F403

_PREFIX = "special_"
_functions = {name[len(_PREFIX) :]: value for name, value in vars(_special).items() if name.startswith(_PREFIX)}
globals().update(_functions)
__all__ = sorted(_functions)
