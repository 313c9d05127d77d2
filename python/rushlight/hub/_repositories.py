"""Models that a folder or a GitHub repository offers through its `hubconf.py`."""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote

from rushlight import hub

GITHUB = "https://github.com"
_TRUSTED_OWNERS = ("facebookincubator", "facebookresearch", "fairinternal", "pytorch")  # As PyTorch has them.


def load(
    repo_or_dir: str | os.PathLike[str],
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: bool | str | None = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Calls the function `model` of a `hubconf.py`, with the remaining arguments.

    `repo_or_dir` is "owner/name" or "owner/name:ref", or a folder with `source="local"`. This runs the repository's
    code, so an unknown one needs `trust_repo=True` or a yes at the prompt. A ref that is no branch or tag, and so could
    be a commit in a stranger's fork, needs `skip_validation=True`.
    """
    if source.lower() not in ("github", "local"):
        raise ValueError(f'Unknown source: "{source}". Allowed values: "github" | "local".')
    if source.lower() == "github":
        repo_or_dir = _fetch(str(repo_or_dir), force_reload, skip_validation, trust_repo, verbose)
    with _configuration(repo_or_dir) as hubconf:
        return _entry(hubconf, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str | None = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names that `load` takes for a repository."""
    with _configuration(_fetch(github, force_reload, skip_validation, trust_repo, verbose)) as hubconf:
        return [name for name in dir(hubconf) if callable(getattr(hubconf, name)) and not name.startswith("_")]


def help(
    github: str,
    model: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str | None = "check",
) -> str | None:
    """The docstring of one of a repository's models."""
    with _configuration(_fetch(github, force_reload, skip_validation, trust_repo, verbose=True)) as hubconf:
        docstring: str | None = _entry(hubconf, model).__doc__
        return docstring


@contextlib.contextmanager
def _configuration(folder: str | os.PathLike[str]) -> Iterator[ModuleType]:
    """The folder's `hubconf.py`. Meanwhile the modules beside it can be imported."""
    spec: Any = importlib.util.spec_from_file_location("hubconf", os.path.join(folder, "hubconf.py"))
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.fspath(folder))
    try:
        spec.loader.exec_module(module)
        yield module
    finally:
        sys.path.remove(os.fspath(folder))


def _entry(hubconf: ModuleType, name: str) -> Any:
    needed = getattr(hubconf, "dependencies", None) or ()
    if missing := [each for each in needed if each not in sys.modules and importlib.util.find_spec(each) is None]:
        raise RuntimeError(f"Missing dependencies: {', '.join(missing)}")
    if not callable(entry := getattr(hubconf, name, None)):
        raise RuntimeError(f"Cannot find callable {name} in hubconf")
    return entry


def _fetch(github: str, force_reload: bool, skip_validation: bool, trust: bool | str | None, verbose: bool) -> Path:
    if not (match := re.fullmatch(r"([\w-]+)/([\w.-]+)(?::(.+))?", github)):
        raise ValueError(
            f'Expected "owner/name" or "owner/name:ref", but got {github!r}. A folder needs source="local"'
        )
    owner, name, ref = match.groups()
    home = Path(hub.get_dir())
    home.mkdir(parents=True, exist_ok=True)
    folders = {
        each: home / f"{owner}_{name}_{each.replace('/', '_')}" for each in ([ref] if ref else ["main", "master"])
    }
    cached = next((folder for folder in folders.values() if folder.is_dir()), None)
    _check_trust(home / "trusted_list", owner, name, trust, was_accepted=cached is not None)
    if cached is not None and not force_reload:
        if verbose:
            print(f"Using cache found in {cached}", file=sys.stderr)
        return cached
    for each, folder in folders.items():
        for kind in ("",) if skip_validation else ("refs/heads/", "refs/tags/"):
            if _download(f"{GITHUB}/{owner}/{name}/archive/{kind}{quote(each)}.zip", folder, verbose):
                return folder
    raise ValueError(
        f"Cannot find {' or '.join(folders)} in {GITHUB}/{owner}/{name}. A commit's hash needs skip_validation=True."
    )


def _check_trust(record: Path, owner: str, name: str, trust: bool | str | None, was_accepted: bool) -> None:
    entry = f"{owner}_{name}"
    is_listed = record.exists() and entry in record.read_text(encoding="utf-8").split()
    if trust is not False and (is_listed or owner in _TRUSTED_OWNERS):
        return
    if trust is False or (trust is not True and not was_accepted):
        try:
            answer = input(f"Loading {owner}/{name} runs its code. Do you trust this repository (y/N)? ")
        except EOFError:
            answer = "no"
        if answer.strip().lower() not in ("y", "yes"):
            raise RuntimeError(f"Untrusted repository. Pass trust_repo=True to run the code in {owner}/{name}.")
    if not is_listed:
        with record.open("a", encoding="utf-8") as file:
            print(entry, file=file)


def _download(url: str, folder: Path, verbose: bool) -> bool:
    """False if the server has no such archive. An earlier copy stays until the new one is unpacked."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, unpacked = os.path.join(scratch, "archive.zip"), Path(scratch, "unpacked")
        try:
            hub.download_url_to_file(url, archive, progress=False)
            with zipfile.ZipFile(archive) as files:
                files.extractall(unpacked)
        except (URLError, zipfile.BadZipFile) as error:
            if isinstance(error, HTTPError) and error.code == 404:
                return False
            raise RuntimeError(f"Cannot download the repository at {url}: {error}") from error
        if (hubconf := next(unpacked.glob("*/hubconf.py"), None)) is None:
            raise FileNotFoundError(f"The repository at {url} has no hubconf.py")
        if verbose:
            print(f'Downloading: "{url}" to {folder}', file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        hubconf.parent.rename(folder)
    return True
