"""Inductor's settings, which change nothing here."""

import sys

from rushlight.compiler import _Settings

sys.modules[__name__].__class__ = _Settings

aot_inductor, cpp, cuda, trace, triton = map(_Settings, ["aot_inductor", "cpp", "cuda", "trace", "triton"])
