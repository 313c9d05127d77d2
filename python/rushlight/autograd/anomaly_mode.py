"""Anomaly detection: an error in backward, or a NaN that it computes, reports the forward call behind it."""

from __future__ import annotations

import warnings

from rushlight import _C

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Sets the mode at once, for every thread, so it also works as a plain call."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._outer = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
        _C.set_anomaly_enabled(bool(mode), bool(check_nan))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _C.set_anomaly_enabled(*self._outer)


class detect_anomaly:
    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        warnings.warn("Anomaly Detection has been enabled. It is slow, and meant for debugging.", stacklevel=2)

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *exception: object) -> None:
        self._setting.__exit__()
