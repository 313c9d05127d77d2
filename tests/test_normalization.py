import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual

NAN, INF = float("nan"), float("inf")
TOLERANCES = {"float32": 2e-5, "float64": 1e-12}


def normal(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def standardized(x, axes, eps=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def assert_near(tensor, expected, dtype):
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(1,), (3, 10), (33, 5, 7), (2, 5000), (130, 300)])
def test_softmax_and_its_gradient_match_numpy_along_any_dim(shape, dtype):
    scores, grad = normal(*shape, dtype=dtype) * 5 + 100, normal(*shape, dtype=dtype, seed=1)
    x = torch.from_numpy(scores).requires_grad_()
    for dim in range(len(shape)):
        logs = scores - np.logaddexp.reduce(scores.astype(np.float64), dim, keepdims=True)
        shares = np.exp(logs)
        for result, expected, expected_grad in [
            (x.softmax(dim), shares, shares * (grad - (grad * shares).sum(dim, keepdims=True))),
            (x.log_softmax(dim), logs, grad - shares * grad.sum(dim, np.float64, keepdims=True)),
        ]:
            assert_near(result, expected, dtype)
            assert_near(torch.autograd.grad(result, x, torch.from_numpy(grad))[0], expected_grad, dtype)


@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_of_masked_and_nan_scores(dim):
    def along(function):
        rows = torch.tensor([[0, -INF], [-INF, -INF], [NAN, -INF], [0, NAN], [INF, 0]])
        return function(rows, 1).numpy() if dim == 1 else function(rows.t().contiguous(), 0).t().numpy()

    lost = [[NAN, NAN]]
    np.testing.assert_array_equal(along(torch.softmax), [[1, 0]] + lost * 4)
    np.testing.assert_array_equal(along(torch.log_softmax), [[0, -INF]] + lost * 4)
    np.testing.assert_array_equal(along(torch._safe_softmax), [[1, 0], [0, 0]] + lost * 3)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("shape", "rank"), [((5,), 1), ((4, 3, 7), 2), ((70, 768), 1), ((2, 5000), 1)])
def test_layer_and_rms_norm_match_numpy(shape, rank, dtype):
    x, weight, bias = (normal(*s, dtype=dtype, seed=i) for i, s in enumerate([shape, shape[-rank:], shape[-rank:]]))
    tx, tweight, tbias = map(torch.from_numpy, (x, weight, bias))
    axes = tuple(range(-rank, 0))
    assert_near(F.layer_norm(tx, shape[-rank:]), standardized(x, axes), dtype)
    assert_near(F.layer_norm(tx, shape[-rank:], tweight, tbias), standardized(x, axes) * weight + bias, dtype)
    expected = x / np.sqrt((x.astype(np.float64) ** 2).mean(axes, keepdims=True) + 0.5) * weight
    assert_near(F.rms_norm(tx, shape[-rank:], tweight, 0.5), expected, dtype)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(2, 4, 1, 3), (9, 6, 1, 1), (3, 34, 25, 27), (2, 2, 50, 70)])
def test_channel_norms_match_numpy_and_keep_the_memory_format(shape, dtype, memory_format):
    x, weight, bias = normal(*shape, dtype=dtype) + 3, *normal(2, shape[1], dtype=dtype)
    tx = torch.from_numpy(x).contiguous(memory_format=memory_format)
    parameters = {"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)}
    mean, variance = torch.zeros(shape[1], dtype=tx.dtype), torch.ones(shape[1], dtype=tx.dtype)

    def assert_normalized(result, expected):
        assert result.is_contiguous(memory_format=memory_format)
        assert_near(result, expected * weight[:, None, None] + bias[:, None, None], dtype)

    assert_normalized(F.batch_norm(tx, mean, variance, training=True, **parameters), standardized(x, (0, 2, 3)))
    assert_near(mean, 0.1 * x.mean((0, 2, 3), np.float64), dtype)
    assert_near(variance, 0.9 + 0.1 * x.var((0, 2, 3), np.float64, ddof=1), dtype)
    expected = (x - mean.numpy()[:, None, None]) / np.sqrt(variance.numpy()[:, None, None] + 1e-5)
    assert_normalized(F.batch_norm(tx, mean, variance, **parameters), expected)
    assert_normalized(F.group_norm(tx, 2, **parameters), standardized(x.reshape(shape[0], 2, -1), 2).reshape(shape))


def test_instance_norm_averages_its_statistics_over_the_batch():
    x = normal(3, 4, 9)
    mean, variance = torch.zeros(4, dtype=torch.float64), torch.zeros(4, dtype=torch.float64)
    assert_near(F.instance_norm(torch.from_numpy(x), mean, variance, momentum=1), standardized(x, 2), "float64")
    assert_near(mean, x.mean((0, 2)), "float64")
    assert_near(variance, x.var(2, ddof=1).mean(0), "float64")


def test_a_constant_normalises_to_zero():
    x = torch.full((50, 6, 7), 1234.567)
    assert not F.layer_norm(x, (6, 7)).any()
    assert not F.batch_norm(x, None, None, training=True).any()
    assert not F.group_norm(x, 3).any()


def fixed_batch_norm(x, weight, bias):
    mean, variance = torch.full((4,), 0.5, dtype=x.dtype), torch.full((4,), 2.0, dtype=x.dtype)
    return F.batch_norm(x, mean, variance, weight, bias)


LAYERS = {
    "softmax": lambda x, weight, bias: (x * weight + bias).softmax(1),
    "log_softmax": lambda x, weight, bias: (x * weight + bias).log_softmax(-1),
    "layer": lambda x, weight, bias: F.layer_norm(x, (4,), weight, bias),
    "rms": lambda x, weight, bias: F.rms_norm(x, (4,), weight) + bias,
    "batch": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    "fixed batch": fixed_batch_norm,
    "group": lambda x, weight, bias: F.group_norm(x, 2, weight, bias),
    "instance": lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias),
}


def layer_inputs(shape, memory_format=torch.contiguous_format):
    x = torch.from_numpy(normal(*shape)).contiguous(memory_format=memory_format)
    return [tensor.requires_grad_() for tensor in (x, *(torch.from_numpy(normal(4, seed=seed)) for seed in (1, 2)))]


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_are_right_to_second_order(name):
    inputs = layer_inputs((2, 4, 1, 4))
    assert torch.autograd.gradcheck(LAYERS[name], inputs)
    assert torch.autograd.gradgradcheck(LAYERS[name], inputs)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(3, 4, 5, 4), (5, 4, 1301, 4)])
@pytest.mark.parametrize("name", LAYERS)
def test_fused_gradients_equal_the_recorded_ones(name, shape, memory_format):
    inputs = layer_inputs(shape, memory_format)
    result, grad = LAYERS[name](*inputs), torch.from_numpy(normal(*shape, seed=3))
    recorded = torch.autograd.grad(result, inputs, grad, create_graph=True)
    for fused, expected in zip(torch.autograd.grad(result, inputs, grad), recorded, strict=True):
        np.testing.assert_allclose(fused.numpy(), expected.detach().numpy(), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", LAYERS)
def test_forward_mode_follows_a_backward_pass_that_is_not_recorded(name):
    x, weight, bias = layer_inputs((2, 4, 1, 4))
    direction, step = torch.from_numpy(normal(2, 4, 1, 4, seed=3)), 1e-6

    def gradient_at(point):
        return torch.autograd.grad(LAYERS[name](point, weight, bias).pow(3).sum(), point)[0]

    expected = (gradient_at(x + step * direction) - gradient_at(x - step * direction)) / (2 * step)
    with dual_level():
        tangent = unpack_dual(gradient_at(make_dual(x, direction))).tangent
    np.testing.assert_allclose(tangent.detach().numpy(), expected.numpy(), rtol=1e-5, atol=1e-6)


def test_batch_norm_can_run_twice_before_backward():
    x = torch.from_numpy(normal(5, 3)).requires_grad_()
    mean, variance = torch.zeros(3, dtype=x.dtype), torch.ones(3, dtype=x.dtype)
    first, second = (F.batch_norm(x, mean, variance, training=True)[0].sum() for _ in range(2))
    assert torch.equal(torch.autograd.grad(first, x)[0], torch.autograd.grad(second, x)[0])


@pytest.mark.parametrize("name", ["layer", "rms", "batch", "group"])
def test_an_empty_batch_gives_the_parameters_zero_gradients(name):
    inputs = layer_inputs((0, 4, 2, 4))
    grads = torch.autograd.grad(LAYERS[name](*inputs).sum(), inputs)
    assert [grad.tolist() for grad in grads] == [[], [0] * 4, [0] * 4]


@pytest.mark.parametrize("parameter_dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["layer", "batch", "group"])
def test_half_precision_rounds_once(name, parameter_dtype):
    x, weight, bias = (tensor.detach().bfloat16() for tensor in layer_inputs((3, 4, 5, 4)))
    result = LAYERS[name](x, weight.to(parameter_dtype), bias.to(parameter_dtype))
    assert result.dtype == torch.bfloat16
    assert torch.equal(result, LAYERS[name](x.float(), weight.float(), bias.float()).bfloat16())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.long().softmax(0), NotImplementedError, "not implemented for 'Long'"),
        (lambda x: x.softmax(2), IndexError, "Dimension out of range"),
        (lambda x: F.layer_norm(x, (2,)), RuntimeError, r"expected input with shape \[\*, 2\]"),
        (lambda x: F.layer_norm(x, (3,), torch.ones(2)), RuntimeError, "same shape as normalized_shape"),
        (lambda x: F.layer_norm(x, (3,), x[0].double()), RuntimeError, "mixed dtype"),
        (lambda x: F.batch_norm(x, None, None), RuntimeError, "must be defined in evaluation mode"),
        (lambda x: F.batch_norm(x, torch.ones(2), torch.ones(2)), RuntimeError, "should contain 3 elements not 2"),
        (lambda x: F.group_norm(x, 2), RuntimeError, "divisible by num_groups"),
        (lambda x: torch.native_group_norm(x, None, None, 2, 3, 5, 1, 0.1), RuntimeError, "N \\* C \\* HxW"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 3))


def test_batch_norm_update_stats_moves_the_running_statistics():
    mean, variance = torch.zeros(2), torch.ones(2)
    torch.batch_norm_update_stats(torch.arange(6.0).view(3, 2), mean, variance, 0.5)
    assert (mean.tolist(), variance.tolist()) == ([1, 1.5], [2.5, 2.5])
