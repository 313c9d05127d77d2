"""The older home of the hints in `compiler`, and a few more."""

from __future__ import annotations

from rushlight._dynamo import config
from rushlight._lazy import lazy_exports
from rushlight.compiler import allow_in_graph, assume_constant_result, disable, is_compiling, list_backends, reset

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "graph_break",
    "is_compiling",
    "list_backends",
    "mark_dynamic",
    "mark_static",
    "mark_static_address",
    "maybe_mark_dynamic",
    "reset",
]


def graph_break(msg: str = "") -> None:
    pass


def mark_dynamic(t: object, index: object, **bounds: object) -> None:
    pass


def mark_static(t: object, index: object = None) -> None:
    pass


def mark_static_address(t: object, guard: bool = False) -> None:
    pass


def maybe_mark_dynamic(t: object, index: object) -> None:
    pass


lazy_exports(globals(), {"eval_frame": ["OptimizedModule"]}, submodules=["eval_frame"])
