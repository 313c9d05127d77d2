"""The switch for `linear_cross_entropy`'s chunked form."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """Only `batch_chunk_size` has an effect: the graph may always be retained, and sums are always wide."""

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: Any = None
