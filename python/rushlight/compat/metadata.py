"""What `importlib.metadata` reports for `torch`. Only programs that ask for metadata import this module."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from typing import Any

from rushlight import version

FILES = {
    "METADATA": (
        f"Metadata-Version: 2.1\nName: torch\nVersion: {version.__version__}\n"
        f"Summary: An alias for Rushlight {version.rushlight}\n"
        "Requires-Dist: jinja2\n"  # PyTorch brings it, so peft and transformers use it without asking for it.
    ),
    "top_level.txt": "torch\ntorchgen\n",
}


class TorchAlias(Distribution):
    def read_text(self, filename: str) -> str | None:
        return FILES.get(filename)

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[2] / path


def find_distributions(context: DistributionFinder.Context) -> Iterator[Distribution]:
    # pip and its like list one folder at a time, and the alias lies in none.
    if (context.name or "torch").lower() == "torch" and context.path == sys.path:
        yield TorchAlias()
