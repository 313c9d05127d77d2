"""Where libraries look for the profiler's parts."""

import rushlight.profiler as _profiler  # noqa: F401 (it is `_C._profiler` too)
from rushlight.profiler import *  # noqa: F403
from rushlight.profiler import _default_schedule_fn  # noqa: F401
