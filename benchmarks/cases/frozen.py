"""Models without their Python: traced and frozen on Rushlight, and exported from PyTorch to ONNX Runtime."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from harness import Case
from models import INFERENCE, Workload


def frozen(workload: Workload) -> Callable[[], Tensor]:
    model, inputs = workload.build()
    with torch.no_grad():
        graph = torch.jit.freeze(torch.jit.trace(model, inputs))
    return lambda: graph(*inputs)


def exported(workload: Workload) -> Callable[[], Tensor]:
    """The shapes are fixed, and the runtime makes all its optimisations, as it does by default."""
    import onnxruntime

    model, inputs = workload.build()
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, inputs, file, opset_version=20, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, providers=["CPUExecutionProvider"])
    feed = {place.name: tensor.numpy() for place, tensor in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: torch.from_numpy(session.run(None, feed)[0])


prepare = frozen if "rushlight" in sys.modules else exported
CASES = {name: Case(partial(prepare, workload)) for name, workload in INFERENCE.items()}
