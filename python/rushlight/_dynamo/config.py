"""Dynamo's settings, which change nothing here."""

import sys

from rushlight.compiler import _Settings

sys.modules[__name__].__class__ = _Settings

# Programs compute with these.
cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
