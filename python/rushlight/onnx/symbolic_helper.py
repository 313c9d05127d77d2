from __future__ import annotations

from collections.abc import Callable
from typing import Any


def parse_args(*arg_descriptors: str) -> Callable[[Any], Any]:
    """Libraries decorate their export rules with this as they are imported."""
    return lambda rule: rule
