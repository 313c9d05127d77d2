"""The older home of the hints in `compiler`, and a few more."""

from __future__ import annotations

from types import SimpleNamespace

from rushlight._lazy import lazy_exports
from rushlight.compiler import allow_in_graph, assume_constant_result, disable, is_compiling, reset

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "graph_break",
    "is_compiling",
    "mark_dynamic",
    "mark_static_address",
    "maybe_mark_dynamic",
    "reset",
]

config = SimpleNamespace()  # Programs assign to it.


def graph_break(msg: str = "") -> None:
    pass


def mark_dynamic(t: object, index: object, **bounds: object) -> None:
    pass


def mark_static_address(t: object, guard: bool = False) -> None:
    pass


def maybe_mark_dynamic(t: object, index: object) -> None:
    pass


lazy_exports(globals(), {"eval_frame": ["OptimizedModule"]}, submodules=["eval_frame"])
