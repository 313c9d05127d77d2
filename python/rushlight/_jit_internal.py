"""Code that began as a copy of one of PyTorch's layers imports its annotations and marks from here."""

from typing import Any, Callable, Dict, Final, List, Optional, Tuple, Union  # noqa: F401, UP035

from rushlight.jit import _overload, _overload_method, export, ignore, is_scripting, unused  # noqa: F401
