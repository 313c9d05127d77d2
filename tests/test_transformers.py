"""transformers and safetensors, unmodified, on tiny random models. The programs are in tests/programs."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight

PROGRAMS = Path(__file__).parent / "programs"


def needs(*packages):
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def run(program, folder, *arguments, launcher=("-m", "rushlight", "run")):
    folder.mkdir(exist_ok=True)
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(Path(rushlight.__file__).parents[1])}
    command = [sys.executable, *launcher, PROGRAMS / program, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs("safetensors")
def test_safetensors_saves_and_loads(tmp_path):
    run("safetensors_files.py", tmp_path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return json.loads(run("language_models.py", tmp_path_factory.mktemp("rushlight")))


@needs("transformers")
@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_a_model_generates_the_same_after_saving_and_with_padding(results, model):
    built, *reloaded = results[model].values()
    assert len(reloaded) == 2
    for result in reloaded:
        assert result["padded"] == built["padded"]
        np.testing.assert_allclose(result["logits"], built["logits"], atol=1e-5)
    assert built["padded"][0] == built["uncached"]
    assert built["padded"][1][2:] == built["unpadded"]


@needs("transformers", "torch")
def test_models_built_from_a_seed_give_pytorchs_results(results, tmp_path):
    for model, stages in json.loads(run("language_models.py", tmp_path, launcher=())).items():
        assert results[model]["built"]["padded"] == stages["built"]["padded"]
        np.testing.assert_allclose(results[model]["built"]["logits"], stages["built"]["logits"], atol=1e-4)
