"""Of the tools that quantize a model, only what a float model needs in order to run."""

from rushlight._lazy import lazy_exports

lazy_exports(globals(), {}, submodules=["quantization"])
