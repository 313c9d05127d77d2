"""Discrete Fourier transforms."""

from rushlight._C import _fft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight._C._fft_exports import *  # noqa: F403

_PREFIX = "fft_"
_functions = {name[len(_PREFIX) :]: value for name, value in vars(_fft).items() if name.startswith(_PREFIX)}
globals().update(_functions)
__all__ = sorted(_functions)
