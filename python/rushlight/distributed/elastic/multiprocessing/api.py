"""A launcher's interruption."""

from __future__ import annotations

import signal

__all__ = ["SignalException"]


class SignalException(Exception):
    def __init__(self, msg: str, sigval: signal.Signals) -> None:
        super().__init__(msg)
        self.sigval = sigval
