"""Quantizing a model is out of scope. A model that marks where that would happen runs in floating point."""

from __future__ import annotations

from rushlight.nn import Identity

__all__ = ["DeQuantStub", "QuantStub"]


class QuantStub(Identity):
    """Marks where the quantized part of a model would begin."""


class DeQuantStub(Identity):
    """Marks where the quantized part of a model would end."""
