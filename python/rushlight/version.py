"""What this build is. `__version__` is the release of PyTorch whose API it follows."""

from __future__ import annotations

__all__ = ["__version__", "cuda", "debug", "git_version", "hip", "rocm", "rushlight", "xpu"]

rushlight = "0.1.0"
__version__ = "2.13.0"
debug = False
git_version = "Unknown"
cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
