"""Translates module names between ours and PyTorch's. A name from any other package is left as it is."""

from __future__ import annotations

_ROOTS = (("rushlight.codegen", "torchgen"), ("rushlight", "torch"))


def is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def to_torch(name: str) -> str:
    for ours, theirs in _ROOTS:
        if is_within(name, ours):
            return theirs + name[len(ours) :]
    return name


def to_rushlight(name: str) -> str:
    for ours, theirs in _ROOTS:
        if is_within(name, theirs):
            return ours + name[len(theirs) :]
    return name
