import functools
import hashlib
import http.server
import io
import os
import sys
import threading
import zipfile

import pytest

import rushlight as torch


def publish(folder, name):
    path = folder / "weights.pth"
    torch.save({"weight": torch.ones(2)}, path)
    return path.rename(folder / name.format(hashlib.sha256(path.read_bytes()).hexdigest()[:8]))


def test_weights_are_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    source = publish(tmp_path, "model-{}.pth")
    torch.hub.load_state_dict_from_url(source.as_uri(), check_hash=True)
    source.unlink()

    assert torch.hub.load_state_dict_from_url(source.as_uri())["weight"].tolist() == [1, 1]
    assert os.listdir(tmp_path / "home/hub/checkpoints") == [source.name]


def test_a_download_with_the_wrong_hash_is_not_kept(tmp_path):
    source = publish(tmp_path, "model-0000000000.pth")
    with pytest.raises(RuntimeError, match="invalid hash value"):
        torch.hub.load_state_dict_from_url(source.as_uri(), str(tmp_path / "cache"), check_hash=True)
    assert os.listdir(tmp_path / "cache") == []


HUBCONF = """
dependencies = ["os"]
from widths_for_hub_test import WIDTH

def tiny(scale=1):
    "A tiny model."
    return WIDTH * scale

def _private():
    pass
"""


@pytest.fixture(autouse=True)
def forget_the_repository():
    yield
    sys.modules.pop("widths_for_hub_test", None)


@pytest.fixture
def github(tmp_path, monkeypatch):
    """A server of our own, and a function that publishes a repository's archive there."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr("rushlight.hub._repositories.GITHUB", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))

        def publish(ref, width):
            path = tmp_path / f"site/ann/models/archive/{ref}.zip"
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("models-1/hubconf.py", HUBCONF)
                archive.writestr("models-1/widths_for_hub_test.py", f"WIDTH = {width}")
            return path

        yield publish
        server.shutdown()


def test_a_folder_offers_models_that_import_their_neighbours(tmp_path):
    (tmp_path / "hubconf.py").write_text(HUBCONF)
    (tmp_path / "widths_for_hub_test.py").write_text("WIDTH = 3")
    assert torch.hub.load(tmp_path, "tiny", scale=2, source="local") == 6
    assert str(tmp_path) not in sys.path
    with pytest.raises(RuntimeError, match="Cannot find callable huge"):
        torch.hub.load(tmp_path, "huge", source="local")
    (tmp_path / "hubconf.py").write_text("dependencies = ['os', 'no_such_package']")
    with pytest.raises(RuntimeError, match="Missing dependencies: no_such_package"):
        torch.hub.load(tmp_path, "tiny", source="local")


@pytest.mark.parametrize(("published", "asked"), [("heads/master", ""), ("tags/v1", ":v1"), ("heads/a/b", ":a/b")])
def test_a_repository_is_downloaded_once(github, published, asked):
    archive = github(f"refs/{published}", 3)
    assert torch.hub.list(f"ann/models{asked}", trust_repo=True) == ["tiny"]
    archive.unlink()
    assert torch.hub.help(f"ann/models{asked}", "tiny") == "A tiny model."
    assert torch.hub.load(f"ann/models{asked}", "tiny", 2) == 6


def test_a_failed_reload_keeps_the_earlier_copy(github):
    archive = github("refs/heads/main", 3)
    torch.hub.list("ann/models", trust_repo=True)
    archive.write_text("<html>Try again later</html>")
    with pytest.raises(RuntimeError, match="not a zip file"):
        torch.hub.load("ann/models", "tiny", force_reload=True)
    assert torch.hub.load("ann/models", "tiny") == 3

    github("refs/heads/main", 40)
    del sys.modules["widths_for_hub_test"]
    assert torch.hub.load("ann/models", "tiny", force_reload=True) == 40


@pytest.mark.parametrize("answer", ["", "n\n"])
def test_an_unknown_repository_runs_only_after_a_yes(github, monkeypatch, answer):
    github("refs/heads/main", 3)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    with pytest.raises(RuntimeError, match="Untrusted repository"):
        torch.hub.load("ann/models", "tiny")
    assert "widths_for_hub_test" not in sys.modules
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert torch.hub.load("ann/models", "tiny") == 3


def test_a_commit_is_fetched_only_without_validation(github):
    github("0123abc", 3)
    with pytest.raises(ValueError, match="skip_validation=True"):
        torch.hub.load("ann/models:0123abc", "tiny", trust_repo=True)
    assert torch.hub.load("ann/models:0123abc", "tiny", skip_validation=True) == 3
