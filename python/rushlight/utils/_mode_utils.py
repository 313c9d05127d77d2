"""Helpers for writing modes and tensor subclasses."""

from rushlight._switches import no_dispatch

__all__ = ["no_dispatch"]
