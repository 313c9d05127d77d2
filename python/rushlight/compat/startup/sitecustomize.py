"""Run by every interpreter under `rushlight run`, because this folder comes first on PYTHONPATH.

Rushlight is not imported until the program asks for `torch`. So other programs start as quickly as ever, and
a variable such as OMP_NUM_THREADS can still be set on a script's first line. Any Python 3.7 or later can run this.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class InstallOnFirstUse:
    """A finder and loader that `rushlight.install()` supersedes."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in ("torch", "torchgen"):
            return None
        return ModuleSpec(name, self, origin=os.path.join(_PACKAGE, "__init__.py"), is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        import_module("rushlight.compat").install()
        module = import_module("rushlight" if spec.name == "torch" else "rushlight.codegen")
        spec.loader_state = module.__spec__
        return module

    def exec_module(self, module: Any) -> None:
        module.__spec__ = module.__spec__.loader_state

    def find_distributions(self, context: Any) -> Any:
        if "torch" in sys.modules or (context.name or "torch").lower() != "torch":
            return ()
        try:
            return import_module("rushlight.compat.metadata").find_distributions(context)
        except ImportError:  # This interpreter belongs to another environment.
            return ()


def _run_shadowed_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _end_job_after_exception() -> None:
    """MPICH's mpiexec overlooks a rank that fails before it has started MPI, and leaves the others waiting for it."""
    if hasattr(sys, "last_value") and os.environ["RUSHLIGHT_MPIEXEC_RANK"] == str(os.getpid()):
        import_module("time").sleep(0.2)  # For the traceback to be passed on.
        os.write(int(os.environ["PMI_FD"]), b"cmd=abort exitcode=1\n")


_FOLDER = os.path.dirname(__file__)
_PACKAGE = os.path.dirname(os.path.dirname(_FOLDER))

if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    sys.meta_path.insert(0, InstallOnFirstUse())
    if "RUSHLIGHT_LINE_BUFFERED" in os.environ:  # Ranks share one output.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]
    if os.environ.get("RUSHLIGHT_MPIEXEC_RANK") == str(os.getpid()):
        import_module("atexit").register(_end_job_after_exception)
    _run_shadowed_sitecustomize()
