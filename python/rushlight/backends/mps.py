from rushlight._absent_device import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
