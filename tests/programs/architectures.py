"""Compares every base architecture of the installed transformers on PyTorch and on Rushlight.

Each is shrunk to a tiny random model, and its outputs and gradients are compared. An architecture counts only if the
shrunk model runs on PyTorch. The exit status is 1 if fewer than `--need` percent of those agree.
"""

import argparse
import contextlib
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

WIDTH, IMAGE, VOCABULARY = 32, 32, 128
SMALL = {
    2: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers depth
        num_encoder_layers num_experts_per_tok num_conv_pos_embedding_groups num_attention_heads num_key_value_heads
        n_head n_heads num_heads encoder_attention_heads decoder_attention_heads""",
    1: "n_group topk_group",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts",
    8: "patch_size",
    WIDTH // 2: "head_dim d_kv d_head kv_channels kv_lora_rank q_lora_rank",
    WIDTH: "hidden_size d_model n_embd dim embed_dim embedding_size word_embed_proj_dim projection_dim emb_dim",
    48: """intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size ffn_hidden_size d_inner
        shared_expert_intermediate_size""",
    VOCABULARY: "vocab_size",
}
MOST_PARAMETERS = 30_000_000
SECONDS_EACH = 60
TOLERANCE = 2e-3  # Of the largest magnitude among a model's outputs, or among its gradients.


def shrunk(settings):
    """A configuration's dictionary, with small sizes."""
    result = {key: shrunk(value) if isinstance(value, dict) else value for key, value in settings.items()}
    for value, names in SMALL.items() if "depths" not in settings else ():  # Stages have widths of their own.
        result.update({name: value for name in names.split() if type(settings.get(name)) is int and settings[name] > 0})
    for key, value in settings.items():
        if str(key).endswith(("_token_id", "_token_index")) and isinstance(value, int):
            result[key] = min(value, VOCABULARY - 1)
        elif key in ("layer_types", "mlp_layer_types", "layers_block_type") and isinstance(value, list):
            result[key] = [value[0], value[-1]]
        elif key == "mrope_section" and isinstance(value, list) and len(value) == 3:
            result[key] = [2, 3, 3]
        elif key == "depths" and isinstance(value, (list, tuple)):
            result[key] = [1] * len(value)
        elif key == "image_size" and isinstance(value, int):
            result[key] = IMAGE if type(settings.get("patch_size")) is int and "depths" not in settings else value
    return result


def candidate_inputs(model, random):
    """Sets of inputs to try, from the fullest down."""
    config, accepted = model.config, inspect.signature(model.forward).parameters
    vision = getattr(config, "vision_config", None) or config
    side = vision.image_size if isinstance(getattr(vision, "image_size", None), int) else 64
    frames = 2 * getattr(config, "max_source_positions", 20)
    offered = {
        "input_ids": random.integers(3, 100, (2, 12)),
        "decoder_input_ids": random.integers(3, 100, (2, 5)),
        "pixel_values": random.standard_normal((2, getattr(vision, "num_channels", 3), side, side), np.float32),
        "input_values": random.standard_normal((2, 4000), np.float32),
        "input_features": random.standard_normal((2, getattr(config, "num_mel_bins", 80), frames), np.float32),
    }
    everything = {name: value for name, value in offered.items() if name in accepted}
    needed = (model.main_input_name, "decoder_input_ids")
    return [everything, {name: value for name, value in everything.items() if name in needed}]


def floating_tensors(value):
    import torch

    if isinstance(value, torch.Tensor):
        return [value] if value.is_floating_point() else []
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else ()
    return [tensor for part in parts for tensor in floating_tensors(part)]


def evaluate(name, choices):
    import torch
    from transformers import AutoConfig, AutoModel

    default = AutoConfig.for_model(name)
    config = type(default).from_dict(shrunk(default.to_dict()))
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in AutoModel.from_config(config).parameters())
    if count > MOST_PARAMETERS:
        raise ValueError(f"{count} parameters remain after shrinking")
    torch.manual_seed(0)
    model = AutoModel.from_config(config, dtype=torch.float32).eval()
    random = np.random.default_rng(0)
    for parameter in model.parameters():  # Default initial values hide faults behind zeros and ones.
        if parameter.is_floating_point() and parameter.numel():
            noise = torch.from_numpy(np.asarray(random.standard_normal(tuple(parameter.shape), np.float32)))
            parameter.data = noise / parameter[0].numel() ** 0.5 if parameter.dim() > 1 else 0.5 + 0.1 * noise

    candidates = candidate_inputs(model, random)
    for choice in choices:
        with contextlib.suppress(Exception) if choice != choices[-1] else contextlib.nullcontext():
            torch.manual_seed(0)
            outputs = floating_tensors(model(**{k: torch.from_numpy(v) for k, v in candidates[choice].items()}))
            break
    weights = [torch.from_numpy(np.asarray(random.standard_normal(tuple(o.shape), np.float32))) for o in outputs]
    sum((output * weight)[output.isfinite()].sum() for output, weight in zip(outputs, weights, strict=True)).backward()
    gradients = [torch.zeros(0) if p.grad is None else p.grad.to_dense() for p in model.parameters()]
    groups = {"outputs": outputs, "gradients": gradients}
    # A sample of each tensor keeps the files small.
    return choice, {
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
    evaluate("llama", [0])  # So that the forks find most modules imported.
    for name in names:
        choices = [0, 1] if oracle is None else [read(oracle, name)[0]]
        if (folder / name).exists() or choices == [None]:
            continue
        if os.fork() == 0:
            signal.alarm(SECONDS_EACH)
            try:
                result = evaluate(name, choices)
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


def compare(names, folder, need):
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    names = names or sorted(MODEL_MAPPING_NAMES)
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
    return bool(running) and 100 * agreeing >= need * len(running)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="model types; the default is all")
    parser.add_argument("--folder", type=Path, help="keeps results here, and reuses those that are there")
    parser.add_argument("--need", type=float, default=95, metavar="PERCENT")
    parser.add_argument("--record", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        oracle = None if options.record == "pytorch" else options.folder / "pytorch"
        return record(options.names, options.folder / options.record, oracle)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(options.names, options.folder or Path(scratch), options.need))


if __name__ == "__main__":
    main()
