"""Collectives that autograd sees through."""

from rushlight.distributed.nn import functional  # noqa: F401
from rushlight.distributed.nn.functional import *  # noqa: F403
