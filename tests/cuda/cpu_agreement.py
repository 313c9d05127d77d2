"""Runs a function on both devices and compares what comes out."""

import contextlib
import warnings

import rushlight as torch

# Of the largest expected magnitude: a sum's error does not shrink where its terms happen to cancel.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float32: 1e-5, torch.float64: 1e-12}


def normal(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    wide = torch.complex128 if dtype.is_complex else torch.float64
    values = torch.randn(shape, dtype=wide, generator=generator)
    return values.to(dtype) if dtype.is_floating_point or dtype.is_complex else (values * 20).long().to(dtype)


def below(bound, *shape, dtype=torch.int64):
    return torch.randint(bound, shape, generator=torch.Generator().manual_seed(bound), dtype=dtype)


def results(function, inputs, device, gradients):
    leaves = [x.to(device, copy=True).requires_grad_(gradients and x.is_floating_point()) for x in inputs]
    outputs = function(*leaves)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    if gradients:
        incoming = normal(*outputs[0].shape, dtype=outputs[0].dtype, seed=1).to(device)
        found = torch.autograd.grad(outputs[0], [x for x in leaves if x.requires_grad], incoming, allow_unused=True)
        outputs += [gradient for gradient in found if gradient is not None]
    assert all(output.device.type == device for output in outputs)
    return [output.detach().cpu() for output in outputs]


def assert_agrees(function, *inputs, gradients=False, exactly=False):
    """With `gradients`, those of the first result are compared too. Going through the CPU is a failure."""
    expected = results(function, inputs, "cpu", gradients)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        actual = results(function, inputs, "cuda", gradients)
    for got, wanted in zip(actual, expected, strict=True):
        tolerance = 0 if exactly else TOLERANCES.get(wanted.real.dtype, 0)
        if tolerance and wanted.numel():
            tolerance *= wanted.abs().nan_to_num(0, 0, 0).max().item()
        torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance, equal_nan=True)


@contextlib.contextmanager
def switched(owner, name, value):
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


@contextlib.contextmanager
def deterministic_algorithms():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
