"""`rushlight alias`: a tiny distribution named `torch`, which satisfies pip, loads Rushlight and has `torchrun`."""

from __future__ import annotations

import base64
import hashlib
import os
import shlex
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from rushlight import version
from rushlight.compat.metadata import FILES

_MODULE = '''\
"""Written by `rushlight alias`. `pip uninstall torch` removes it."""

import sys

import rushlight

del sys.modules[__name__]
rushlight.install()
'''
_TORCHRUN = """\
#!/bin/sh
exec {python} -m rushlight run -m torch.distributed.run "$@"
"""


def _record(name: str, text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(text.encode())}\n"


def main() -> int:
    folder = Path(sysconfig.get_path("purelib"))
    found = PathFinder.find_spec("torch", [*sys.path, str(folder)])
    if found is not None and found.origin is not None and b"`rushlight alias`" not in Path(found.origin).read_bytes():
        print(
            f"rushlight: PyTorch is installed here ({found.origin}). "
            "Remove it with `pip uninstall torch`, or keep it and use `rushlight run`.",
            file=sys.stderr,
        )
        return 1

    info = f"torch-{version.__version__}.dist-info"
    files = {f"{info}/{name}": text for name, text in {**FILES, "INSTALLER": "rushlight\n"}.items()}
    files["torch/__init__.py"] = _MODULE
    torchrun = os.path.relpath(Path(sysconfig.get_path("scripts"), "torchrun"), folder)
    files[torchrun] = _TORCHRUN.format(python=shlex.quote(sys.executable))
    record = "".join(_record(name, text) for name, text in files.items()) + f"{info}/RECORD,,\n"
    try:
        for name, text in {f"{info}/RECORD": record, **files}.items():  # The record first, so that pip can undo it all.
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        (folder / torchrun).chmod(0o755)
    except OSError as error:
        print(f"rushlight: cannot write the alias: {error}", file=sys.stderr)
        return 1
    print(f"`import torch` now gives Rushlight in {sys.prefix}. `pip uninstall torch` undoes this.")
    return 0
