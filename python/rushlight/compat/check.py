"""`rushlight check`: reads a project without running it, and lists the `torch` names it uses that Rushlight lacks."""

from __future__ import annotations

import ast
import functools
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from rushlight import compat
from rushlight.compat.names import is_within
from rushlight.compat.placeholders import Placeholder


def python_files(root: Path) -> Iterator[Path]:
    """Leaves out hidden folders and virtual environments."""
    if not root.is_dir():
        yield root
    for folder, children, names in os.walk(root):
        children[:] = sorted(c for c in children if c[0] != "." and not Path(folder, c, "pyvenv.cfg").exists())
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def names_used(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and the full dotted name of each import, and of each attribute that is read from an imported name."""
    bound: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                bound[alias.asname or root] = alias.name if alias.asname else root
                yield alias.lineno, alias.name
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            for alias in node.names:
                bound[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                yield alias.lineno, f"{node.module}.{alias.name}".removesuffix(".*")
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            path, base = [node.attr], node.value
            while isinstance(base, ast.Attribute):
                path.insert(0, base.attr)
                base = base.value
            if isinstance(base, ast.Name) and base.id in bound:
                yield node.lineno, ".".join([bound[base.id], *path])


@functools.cache
def fault(dotted: str) -> str | None:
    """What is wrong with the first part of the name that we lack."""
    name, *parts = dotted.split(".")
    value: object = sys.modules[name]
    for part in parts:
        if not isinstance(value, (ModuleType, type)):
            break
        name = f"{name}.{part}"
        try:
            is_submodule = isinstance(value, ModuleType) and not hasattr(value, part)
            value = importlib.import_module(name) if is_submodule else getattr(value, part)
        except (AttributeError, ImportError):
            return f"{name} is missing"
        if isinstance(value, type) and issubclass(value, Placeholder):
            return f"{name} can be imported, but not used"
    return None


def main(paths: Sequence[str]) -> int:
    """Returns 1 if anything is lacking, and 2 if a file could not be read."""
    compat.install()
    status = 0
    for path in (file for root in paths for file in python_files(Path(root))):
        try:
            tree = ast.parse(path.read_bytes(), path)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            print(f"{path}: cannot be read: {error}", file=sys.stderr)
            status = 2
            continue
        faults = {(line, fault(name)) for line, name in names_used(tree) if is_within(name, "torch")}
        for line, text in sorted((line, text) for line, text in faults if text):
            print(f"{path}:{line}: {text}")
            status = status or 1
    return status
