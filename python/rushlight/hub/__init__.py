"""Downloads pretrained weights and repositories of models, and keeps them in the folder that PyTorch uses."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from typing import Any
from urllib.parse import urlparse
from urllib.request import urlopen

import rushlight as torch
from rushlight._lazy import lazy_exports
from rushlight.serialization import MAP_LOCATION
from rushlight.serialization._files import replacing

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # The start of the SHA-256 in a name such as resnet18-f37072fd.pth.
_chosen_folder: str | None = None


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """Where downloads are kept: the folder given to `set_dir`, or else `$TORCH_HOME/hub`."""
    return _chosen_folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Chooses where downloads are kept."""
    global _chosen_folder
    _chosen_folder = os.path.expanduser(d)


class tqdm:
    """Shows on a terminal how far a download has come. torchvision uses it in the place of the library tqdm."""

    def __init__(self, total: int | None = None, disable: bool = False, **style: object) -> None:
        self.total, self.n = total, 0
        self._is_shown = not disable and sys.stderr.isatty()

    def update(self, n: int) -> None:
        self.n += n
        if self._is_shown:
            print(f"\r{self.n / self.total:.0%}" if self.total else f"\r{self.n} bytes", end="", file=sys.stderr)

    def __enter__(self) -> tqdm:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_shown:
            print(file=sys.stderr)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """`dst` appears only once it is complete and, given `hash_prefix`, its SHA-256 starts with that."""
    digest = hashlib.sha256()
    with urlopen(url) as response, replacing(os.path.expanduser(dst)) as file:
        expected = int(response.headers.get("Content-Length", 0))
        with tqdm(expected, disable=not progress) as received:
            while chunk := response.read(1 << 20):
                file.write(chunk)
                digest.update(chunk)
                received.update(len(chunk))
        if received.n < expected:
            raise RuntimeError(f"the download of {url} ended after {received.n} of {expected} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f'invalid hash value (expected "{hash_prefix}", got "{digest.hexdigest()}")')


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: MAP_LOCATION = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Loads a checkpoint, downloading it the first time. `check_hash` checks it against the hash in its name."""
    folder = model_dir or os.path.join(get_dir(), "checkpoints")
    name = file_name or os.path.basename(urlparse(url).path)
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        print(f'Downloading: "{url}" to {path}', file=sys.stderr)
        named_hash = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, named_hash[1] if named_hash else None, progress)
    return torch.load(path, map_location, weights_only=weights_only)


lazy_exports(globals(), {"_repositories": ["help", "list", "load"]})
