"""Rushlight does not use oneDNN. Its switch can be set, and changes nothing."""

import contextlib

from rushlight._absent_device import is_available as is_available

enabled = True


def flags(*switches: object, **named_switches: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()
