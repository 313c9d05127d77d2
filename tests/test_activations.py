"""Activation functions against their definitions."""

import math

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.nn import functional as F

erfc = np.vectorize(math.erfc)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


CASES = [
    ("relu", {}, lambda x: np.maximum(x, 0)),
    ("relu6", {}, lambda x: np.clip(x, 0, 6)),
    ("threshold", {"threshold": 0.5, "value": -2}, lambda x: np.where(x > 0.5, x, -2)),
    ("leaky_relu", {"negative_slope": 0.2}, lambda x: np.where(x > 0, x, 0.2 * x)),
    ("hardtanh", {"min_val": -2, "max_val": 1.5}, lambda x: np.clip(x, -2, 1.5)),
    ("sigmoid", {}, sigmoid),
    ("tanh", {}, np.tanh),
    ("silu", {}, lambda x: x * sigmoid(x)),
    ("gelu", {}, lambda x: x * erfc(-x / math.sqrt(2)) / 2),
    (
        "gelu",
        {"approximate": "tanh"},
        lambda x: x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    (
        "softplus",
        {"beta": 2, "threshold": 10},
        lambda x: np.where(x > 5, x, np.logaddexp(0, 2 * x) / 2),
    ),
    ("logsigmoid", {}, lambda x: -np.logaddexp(0, -x)),
    ("mish", {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    ("elu", {"alpha": 0.7}, lambda x: np.where(x > 0, x, 0.7 * np.expm1(x))),
    ("celu", {"alpha": 0.7}, lambda x: np.where(x > 0, x, 0.7 * np.expm1(x / 0.7))),
    (
        "selu",
        {},
        lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    ),
    ("hardsigmoid", {}, lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    ("hardswish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("hardshrink", {"lambd": 1}, lambda x: np.where(abs(x) > 1, x, 0)),
    ("softshrink", {"lambd": 1}, lambda x: np.sign(x) * np.maximum(abs(x) - 1, 0)),
    ("glu", {"dim": 0}, lambda x: x[: len(x) // 2] * sigmoid(x[len(x) // 2 :])),
]
each_case = pytest.mark.parametrize(("name", "options", "definition"), CASES, ids=[case[0] for case in CASES])
KINKS = [-6.0, -3.0, -2.0, -1.0, 0.0, 0.5, 1.0, 1.5, 3.0, 5.0, 6.0, 100.0, -100.0, 7.0]


@each_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activation_matches_its_definition(name, options, definition, dtype):
    x = np.concatenate([np.random.default_rng(0).normal(0, 4, 3000), KINKS]).astype(dtype)
    actual = getattr(F, name)(torch.from_numpy(x), **options).numpy()
    epsilon = np.finfo(dtype).eps
    np.testing.assert_allclose(actual, definition(x.astype(np.float64)), rtol=8 * epsilon, atol=4 * epsilon)


@each_case
def test_activation_keeps_nan(name, options, definition):
    assert all(getattr(F, name)(torch.full((38,), math.nan), **options).isnan().tolist())


@each_case
def test_activation_differentiates_twice(name, options, definition):
    x = torch.tensor(np.random.default_rng(0).normal(0, 3, 12), requires_grad=True)
    assert gradcheck(lambda x: getattr(F, name)(x, **options), (x,))
    assert gradgradcheck(lambda x: getattr(F, name)(x, **options), (x,))


@each_case
def test_gradient_at_kinks_and_far_out_is_that_of_pytorch(name, options, definition, pytorch):
    def gradient(lib):
        x = lib.tensor(KINKS, requires_grad=True)
        y = getattr(lib.nn.functional, name)(x, **options)
        y.backward(lib.ones_like(y))
        return x.grad.numpy()

    np.testing.assert_allclose(gradient(torch), gradient(pytorch), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(
    "name",
    ["relu", "relu6", "leaky_relu", "hardtanh", "silu", "mish", "elu", "selu", "celu"],
)
def test_activation_in_place_has_the_right_gradient(name):
    x = torch.tensor(np.random.default_rng(0).normal(0, 3, 12), requires_grad=True)
    assert gradcheck(lambda x: getattr(F, name)(x * 1, inplace=True), (x,))


def test_prelu_has_a_slope_for_each_channel():
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(2, 3, 4)), random.normal(size=3)
    inputs = (
        torch.tensor(x, requires_grad=True),
        torch.tensor(weight, requires_grad=True),
    )
    np.testing.assert_array_equal(F.prelu(*inputs).detach().numpy(), np.where(x > 0, x, x * weight[:, None]))
    assert gradcheck(F.prelu, inputs)


@pytest.mark.parametrize("training", [False, True])
def test_rrelu_draws_the_slopes_of_pytorch(training, pytorch):
    def run(lib):
        lib.manual_seed(3)
        x = lib.tensor(KINKS, requires_grad=True)
        y = lib.nn.functional.rrelu(x, training=training)
        y.backward(lib.ones_like(y))
        return [y.detach().numpy(), x.grad.numpy()]

    np.testing.assert_allclose(run(torch), run(pytorch), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.gelu(x, approximate="fast"), "none or tanh"),
        (lambda x: F.celu(x, alpha=0), "alpha cannot be 0"),
        (lambda x: F.softshrink(x, -1), "lambda must be"),
        (lambda x: F.glu(x), "must be even"),
        (lambda x: F.prelu(x, torch.ones(4)), "Mismatch of parameter numbers"),
        (lambda x: F.rrelu(x, 0.5, 0.1), "Lower bound"),
        (lambda x: F.silu(x.long()), "not implemented for 'Long'"),
    ],
)
def test_bad_argument_is_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(2, 3))
