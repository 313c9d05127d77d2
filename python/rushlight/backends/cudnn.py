from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rushlight._absent_device import is_available as is_available

allow_tf32 = True
benchmark = False
deterministic = False
enabled = True


def version() -> None:
    return None


@contextlib.contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Sets the switches for the length of a `with` block."""
    wanted = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    earlier = {name: globals()[name] for name in wanted}
    globals().update(wanted)
    try:
        yield
    finally:
        globals().update(earlier)
