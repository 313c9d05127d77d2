"""Compares every base architecture of the installed transformers on PyTorch and on Rushlight.

Each is shrunk to a tiny random model, and its outputs and gradients are compared. An architecture counts only if the
shrunk model runs on PyTorch. The exit status is 1 if fewer than `--need` percent of those agree.
"""

import argparse
import gc
import inspect
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
from tiny_models import RECIPES, Recipe, candidate_inputs, shrunk

# Text, vision, audio and time series; attention, convolution, experts and state spaces.
QUICK = """bart bert clip convnext deberta-v2 deepseek_v3 gemma3_text gpt2 llama mamba mixtral mobilenet_v2
    patchtst qwen3 resnet swin t5 vit wav2vec2 whisper yolos""".split()
MOST_PARAMETERS = 30_000_000
SECONDS_EACH = 30  # Of processor time.
TOLERANCE = 2e-3  # Of the largest magnitude among a model's outputs, or among its gradients.


def floating_tensors(value):
    import torch

    if isinstance(value, torch.Tensor):
        return [value] if value.is_floating_point() else []
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else ()
    return [tensor for part in parts for tensor in floating_tensors(part)]


def build(name, recipe):
    import torch
    from transformers import AutoConfig, AutoModel

    default = AutoConfig.for_model(name)
    config = type(default).from_dict(shrunk(default.to_dict(), Recipe(*recipe)))
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in AutoModel.from_config(config).parameters())
    if count > MOST_PARAMETERS:
        raise ValueError(f"{count} parameters remain after shrinking")
    torch.manual_seed(0)
    return AutoModel.from_config(config, dtype=torch.float32).eval()


def search(name):
    """The first way to shrink the model and to feed it that works, and the results."""
    faults = []
    for recipe in RECIPES:
        if not recipe.fills_gaps and sum(", inputs 0" in fault for fault in faults) >= 3:
            continue  # It is probably the inputs that do not fit.
        try:
            model = build(name, recipe)
            candidates = len(candidate_inputs(model, None))
        except Exception as error:
            faults.append(f"{tuple(recipe)}: {error!r:.300}")
            continue
        if not candidates:
            raise ValueError(f"there are no inputs for {list(inspect.signature(model.forward).parameters)}")
        randomise(model)
        for choice in range(candidates):
            try:
                return (tuple(recipe), choice), evaluate(model, choice)
            except Exception as error:
                faults.append(f"{tuple(recipe)}, inputs {choice}: {error!r:.300}")
    raise ValueError("\n".join(faults))


def repeat(name, way):
    return way, evaluate(randomise(build(name, way[0])), way[1])


def randomise(model):
    """Default initial values hide faults behind zeros and ones."""
    import torch

    random = np.random.default_rng(0)
    for parameter in model.parameters():
        if parameter.is_floating_point() and parameter.numel():
            noise = torch.from_numpy(np.asarray(random.standard_normal(tuple(parameter.shape), np.float32)))
            parameter.data = noise / parameter[0].numel() ** 0.5 if parameter.dim() > 1 else 0.5 + 0.1 * noise
    return model


def evaluate(model, choice):
    import torch

    random = np.random.default_rng(1)
    inputs = {name: torch.from_numpy(value) for name, value in candidate_inputs(model, random)[choice]().items()}
    model.zero_grad()
    torch.manual_seed(0)
    outputs = floating_tensors(model(**inputs))
    weights = [torch.from_numpy(np.asarray(random.standard_normal(tuple(o.shape), np.float32))) for o in outputs]
    sum((output * weight)[output.isfinite()].sum() for output, weight in zip(outputs, weights, strict=True)).backward()
    gradients = [torch.zeros(0) if p.grad is None else p.grad.to_dense() for p in model.parameters()]
    groups = {"outputs": outputs, "gradients": gradients}
    # A sample of each tensor keeps the files small.
    return {
        group: [(tuple(t.shape), t.detach().float().flatten()[:: t.numel() // 2000 + 1].numpy()) for t in tensors]
        for group, tensors in groups.items()
    }


def record(names, folder, oracle):
    """Runs each architecture in a process of its own, so that a crash or a hang costs only that one."""
    import torch
    import transformers

    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    torch.set_num_threads(1)
    search("llama")  # So that the forks find most modules imported.
    gc.freeze()
    for name in names:
        if (folder / name).exists() or (oracle is not None and read(oracle, name)[0] is None):
            continue
        if os.fork() == 0:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH * (1 if oracle is None else 2))
            try:
                result = search(name) if oracle is None else repeat(name, read(oracle, name)[0])
            except Exception:
                result = None, traceback.format_exc()
            (folder / name).write_bytes(pickle.dumps(result))
            os._exit(0)
        if status := os.wait()[1]:
            (folder / name).write_bytes(pickle.dumps((None, f"ended by signal {os.WTERMSIG(status)}")))


def read(folder, name):
    return pickle.loads((folder / name).read_bytes())


def difference(ours, theirs):
    if isinstance(ours, str):
        return ours.strip().splitlines()[-1][:200]
    for group, expected in theirs.items():
        if [shape for shape, _ in ours[group]] != [shape for shape, _ in expected]:
            return f"{group} have other shapes"
        got, wanted = (np.concatenate([values for _, values in side]) for side in (ours[group], expected))
        scale = np.abs(wanted[np.abs(wanted) < 1e30]).max(initial=0)
        if not np.allclose(got, wanted, rtol=0, atol=TOLERANCE * scale, equal_nan=True):
            return f"{group} differ by {np.nanmax(np.abs(got - wanted)):.2g}, on a scale of {scale:.2g}"
    return None


def compare(names, folder, need, is_quick):
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    names = QUICK if is_quick else names or sorted(MODEL_MAPPING_NAMES)
    for library, launcher in ("pytorch", []), ("rushlight", ["-m", "rushlight", "run"]):
        (folder / library).mkdir(parents=True, exist_ok=True)
        command = [sys.executable, *launcher, __file__, "--folder", folder, "--record", library, *names]
        subprocess.run(command, check=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    running = [name for name in names if read(folder / "pytorch", name)[0] is not None]
    agreeing = 0
    for name in running:
        fault = difference(read(folder / "rushlight", name)[1], read(folder / "pytorch", name)[1])
        agreeing += fault is None
        if fault:
            print(f"{name}: {fault}")
    print(f"{len(names)} architectures, {len(running)} run on PyTorch, {agreeing} agree")
    return agreeing == len(names) if is_quick else bool(running) and 100 * agreeing >= need * len(running)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="model types; the default is all")
    parser.add_argument("--quick", action="store_true", help="only a few, of many kinds; each must run and agree")
    parser.add_argument("--folder", type=Path, help="keeps results here, and reuses those that are there")
    parser.add_argument("--need", type=float, default=95, metavar="PERCENT")
    parser.add_argument("--record", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        oracle = None if options.record == "pytorch" else options.folder / "pytorch"
        return record(options.names, options.folder / options.record, oracle)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(options.names, options.folder or Path(scratch), options.need, options.quick))


if __name__ == "__main__":
    main()
