"""Meta's accelerators, for which Rushlight has no back end."""

from rushlight._absent_device import *  # noqa: F403
