"""Packages that import their parts on first use, which keeps start-up short."""

from __future__ import annotations

import sys

from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any


def lazy_exports(
    namespace: dict[str, Any],
    names: Mapping[str, Iterable[str]],
    submodules: Iterable[str] = (),
    overridable: Iterable[str] = (),
) -> None:
    """Gives the package whose globals are `namespace` the `names` of each module, and its `submodules`.

    A module's path is relative to the package, unless it starts with "rushlight". `__torch_function__` sees the
    functions of the modules in `overridable` as a whole. A name that ends with "*" stands for
    all that start so.
    """
    package = namespace["__name__"]
    homes = {name: module for module, exported in names.items() for name in exported}
    prefixes = {name[:-1]: homes.pop(name) for name in [*homes] if name[-1] == "*"}
    children = frozenset(submodules)

    def load(module: str) -> Any:
        path = module if module.partition(".")[0] == "rushlight" else f"{package}.{module}"
        __import__(path)
        return sys.modules[path]

    def module_getattr(name: str) -> Any:
        home = homes.get(name) or next((prefixes[prefix] for prefix in prefixes if name.startswith(prefix)), None)
        if home is not None:
            value = getattr(load(home), name)
            if home in overridable:
                value.__module__ = package
                value = _C._overridable(value)
        elif name in children:
            value = load(name)
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = value
        return value

    namespace["__getattr__"] = module_getattr
    namespace["__dir__"] = lambda: sorted({*namespace, *homes, *children})
    namespace["__all__"] = [
        *namespace.get("__all__", ()),
        *(name for name in homes if not name.startswith("_")),
    ]
