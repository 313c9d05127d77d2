import hashlib
import os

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
