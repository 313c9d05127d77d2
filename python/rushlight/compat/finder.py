"""The import hook behind `install()`.

Every module is loaded once, under its own name. It is then entered in `sys.modules` under PyTorch's name as well,
so a patch to `torch.nn.init` is a patch to the module that our layers read.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType

from rushlight.compat import placeholders
from rushlight.compat.names import is_within, to_rushlight, to_torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType
    from typing import Any

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_LIGHTNING_MPI = ("lightning.fabric.plugins.environments.mpi", "lightning_fabric.plugins.environments.mpi")


def activate() -> None:
    sys.meta_path.insert(0, Finder())
    for name, module in list(sys.modules.items()):
        if is_within(name, "rushlight") and module is not None:
            _adopt(name, module)


def _adopt(name: str, module: ModuleType) -> None:
    """Gives one of our modules, and the classes and functions in it, the names that libraries and pickles expect."""
    sys.modules[to_torch(name)] = module
    placeholders.attach(module)
    for value in list(vars(module).values()):
        if isinstance(value, FunctionType) or (isinstance(value, type) and not value.__flags__ & _IMMUTABLE_TYPE):
            home = value.__module__
            if isinstance(home, str) and is_within(home, "rushlight"):
                # From Python 3.13, a class forgets where its source starts when its module is set.
                first_line = vars(value).get("__firstlineno__")
                value.__module__ = to_torch(home)
                if first_line is not None:
                    setattr(value, "__firstlineno__", first_line)  # noqa: B010


def _spare_mpi(module: Any) -> None:
    """Wherever mpi4py is installed, Lightning starts MPI to ask if `mpiexec` started the program. That leaves the
    process in a job of its own for good, so when the environment says no, give it that answer."""
    from rushlight.distributed._environment import cluster_place

    if cluster_place() is None:
        module.MPIEnvironment.detect = staticmethod(lambda: False)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        own_name = to_rushlight(name)
        if name in _LIGHTNING_MPI:
            return _with_loader(self._find_own_spec(name, path), _spare_mpi)
        if not is_within(own_name, "rushlight"):
            return placeholders.find_spec(name) if name in placeholders.EMPTIED_MODULES else None
        spec = self._find_own_spec(own_name, path)
        if name != own_name:
            loader: Any = _AliasLoader(own_name)
            if spec is None:
                # Later finders would go on to offer the `torchgen` of an installed PyTorch.
                return ModuleSpec(name, loader) if path is None else None
            return ModuleSpec(name, loader, origin=spec.origin)
        return _with_loader(spec, lambda module: _adopt(name, module))

    def _find_own_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        if path is None and name != "rushlight":
            path = sys.modules["rushlight"].__path__
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path)) is not None:
                return spec
        return placeholders.find_spec(name)

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        from rushlight.compat import metadata

        return metadata.find_distributions(context)


class _AliasLoader:
    """Answers an import of PyTorch's name with our module."""

    def __init__(self, own_name: str) -> None:
        self._own_name = own_name

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = import_module(self._own_name)
        self._own_spec = module.__spec__
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._own_spec  # The import system has just overwritten it.

    def get_code(self, name: str) -> Any:
        """For `python -m torch.something`."""
        from importlib.util import find_spec

        return find_spec(self._own_name).loader.get_code(self._own_name)  # type: ignore[union-attr]


def _with_loader(spec: ModuleSpec | None, afterwards: Callable[[Any], None]) -> ModuleSpec | None:
    if spec is not None:
        spec.loader = _WatchingLoader(spec.loader, afterwards)  # type: ignore[assignment]
    return spec


class _WatchingLoader:
    """Stands in for the real loader until the module has run."""

    def __init__(self, loader: Any, afterwards: Callable[[Any], None]) -> None:
        self._loader, self._afterwards = loader, afterwards

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._afterwards(module)
