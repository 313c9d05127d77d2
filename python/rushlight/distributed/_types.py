"""Reductions, back-end names and errors."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

__all__ = ["Backend", "DistBackendError", "DistError", "DistNetworkError", "DistStoreError", "ReduceOp"]


class DistError(RuntimeError):
    pass


class DistBackendError(DistError):
    """The ranks disagreed about an operation, or one of them never came to it."""


class DistNetworkError(DistError):
    """A store could not be started or reached."""


class DistStoreError(DistError):
    """A key did not appear in a store in time."""


class ReduceOp(enum.Enum):
    SUM = 0
    AVG = 1
    PRODUCT = 2
    MIN = 3
    MAX = 4
    BAND = 5
    BOR = 6
    BXOR = 7


# PyTorch has one class for the constants and another for their instances.
ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]
reduce_op = ReduceOp  # The name in old tutorials.


class Backend(str):
    """`Backend("GLOO")` is the string "gloo"."""

    UNDEFINED = "undefined"
    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"
    UCC = "ucc"
    XCCL = "xccl"

    backend_list = [UNDEFINED, GLOO, NCCL, MPI]
    default_device_backend_map = {"cpu": GLOO, "cuda": NCCL}

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"A backend is named by a string, not by {type(name).__name__}")
        return name.lower()


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "rank 1" and "ranks 1, 3"."""
    numbers = [str(rank) for rank in sorted(set(ranks))]
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
