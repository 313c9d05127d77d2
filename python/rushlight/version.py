"""What this build is. `__version__` is the release of PyTorch whose API it follows."""

from __future__ import annotations

__all__ = ["__version__", "cuda", "debug", "git_version", "hip", "rocm", "rushlight", "xpu"]

rushlight = "0.1.0"
__version__ = "2.13.0"
debug = False
git_version = "Unknown"
cuda: str | None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None


def __getattr__(name: str) -> str | None:
    """Libraries take a version of CUDA to mean that they can use it."""
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import rushlight

    return "13.0" if rushlight.cuda.is_available() else None
