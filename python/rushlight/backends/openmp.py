from rushlight._absent_device import is_available as is_available
