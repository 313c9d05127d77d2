"""Switches of the libraries that PyTorch calls. Rushlight calls none of them, so setting one changes nothing."""

from rushlight._lazy import lazy_exports

lazy_exports(globals(), {}, submodules=["cuda", "cudnn", "mkl", "mkldnn", "mps"])
