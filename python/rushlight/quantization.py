"""The older name of `ao.quantization`."""

from rushlight.ao.quantization import *  # noqa: F403
