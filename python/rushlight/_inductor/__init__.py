"""PyTorch's code generator, of which Rushlight has only the settings, so that programs can assign to them."""

from rushlight._inductor import config as config
