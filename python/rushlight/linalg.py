"""Linear algebra. The operator table decides which functions belong here."""

from rushlight._C import _linalg
from rushlight._C import _LinAlgError as LinAlgError  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight._C._linalg_exports import *  # noqa: F403

globals().update(
    {name.removeprefix("linalg_"): function for name, function in vars(_linalg).items() if name.startswith("linalg_")}
)
