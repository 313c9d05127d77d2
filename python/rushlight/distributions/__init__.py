"""Probability distributions. So far this holds only the constraints on their parameters."""

from rushlight._lazy import lazy_exports

lazy_exports(globals(), {}, submodules=["constraints"])
