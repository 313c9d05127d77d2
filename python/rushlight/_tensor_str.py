"""Where libraries look for the options of a tensor's `repr`."""

from rushlight._printing import printoptions, set_printoptions

__all__ = ["printoptions", "set_printoptions"]
