"""Makes `torch` another name for this package."""

from __future__ import annotations

import os
import sys

__all__ = ["install", "is_installed"]

PROFILED_PROCESS = "RUSHLIGHT_PROFILED_PROCESS"  # Holds a process id, so that children are not profiled too.
_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")


def install() -> None:
    """From now on, `import torch` gives Rushlight, here and in the Python processes that this one starts.

    Call it before anything imports PyTorch. Calling it again does nothing.
    """
    if is_installed():
        return
    if sys.modules.get("torch") is not None:
        raise RuntimeError(
            "rushlight.install() came too late: PyTorch is already imported. Call it before the first `import torch` "
            "(in a notebook, after restarting the kernel), or start the program with `rushlight run`."
        )
    from rushlight.compat import finder

    finder.activate()
    reach_child_processes()
    if os.environ.get(PROFILED_PROCESS) == str(os.getpid()):
        from rushlight.profiler import _whole_program

        _whole_program.start()


def is_installed() -> bool:
    """Whether `torch` names this package."""
    return sys.modules.get("torch") is sys.modules["rushlight"]


def reach_child_processes() -> None:
    """Puts our `sitecustomize` first on the path of every interpreter that inherits this environment."""
    inherited = os.environ.get("PYTHONPATH")
    folders = inherited.split(os.pathsep) if inherited else []
    if folders[:1] != [_STARTUP_FOLDER]:
        others = [folder for folder in folders if folder != _STARTUP_FOLDER]
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *others])
