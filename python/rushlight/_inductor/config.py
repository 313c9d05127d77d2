"""None of these settings has an effect."""

from types import SimpleNamespace

cpp, cuda, trace, triton = (SimpleNamespace() for _ in range(4))
