"""Runs one program on Rushlight and on PyTorch from the same seed, and compares what it returns."""

import warnings
from collections.abc import Mapping

import numpy as np

import rushlight


def plain(value):
    if hasattr(value, "requires_grad"):
        tensor = value.detach()
        return np.array(tensor.tolist()).reshape(tuple(tensor.shape)), str(tensor.dtype).split(".")[1]
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value


def assert_same(ours, theirs, tolerance, where="result"):
    if isinstance(theirs, tuple):
        assert (ours[0].shape, ours[1]) == (theirs[0].shape, theirs[1]), where
        np.testing.assert_allclose(ours[0], theirs[0], rtol=tolerance, atol=tolerance, err_msg=where)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, tolerance, f"{where}[{i}]")
    elif isinstance(theirs, float):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        assert ours == theirs, where


def assert_agrees(pytorch, program, tolerance=1e-9):
    """`program` takes the library. It runs in float64, and must also leave both generators in the same state."""
    results = []
    for library in (rushlight, pytorch):
        library.manual_seed(0)
        library.set_default_dtype(library.float64)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results.append(plain([program(library), library.rand(2)]))
        finally:
            library.set_default_dtype(library.float32)
    assert_same(*results, tolerance)


def evaluate(source, library):
    """The value of an expression over `nn`'s names, `F`, and shorthands for random tensors."""
    shorthands = {
        "torch": library,
        "F": library.nn.functional,
        "utils": library.nn.utils,
        "T": library.tensor,
        "x": lambda *shape: library.randn(shape).requires_grad_(),
        "unit": lambda *shape: library.rand(shape).requires_grad_(),
        "ids": lambda below, *shape: library.randint(below, shape),
        "signs": lambda *shape: library.randint(2, shape) * 2.0 - 1,
    }

    class Names(dict):
        def __missing__(self, name):
            if not hasattr(library.nn, name):
                raise KeyError(name)
            return getattr(library.nn, name)

    return eval(source, shorthands, Names())


def tensors_in(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if hasattr(value, "requires_grad") else []


def gradients(library, outputs, inputs, create_graph=False):
    """The gradients of a fixed weighted sum of the outputs."""
    outputs = [y for y in tensors_in(outputs) if y.requires_grad]
    inputs = [x for x in tensors_in(inputs) if x.requires_grad]
    if not outputs or not inputs:
        return []
    total = sum((y * library.linspace(0.5, 2, y.numel()).view(y.shape)).sum() for y in outputs)
    return library.autograd.grad(total, inputs, allow_unused=True, create_graph=create_graph)
