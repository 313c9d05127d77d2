from rushlight._absent_device import is_available

__all__ = ["is_available", "is_built", "is_macos13_or_newer", "is_macos_or_newer"]

is_built = is_macos13_or_newer = is_macos_or_newer = is_available
