"""Softmax, normalisation, pooling, resampling, losses and optimizers, each with its gradients."""

import math

import pytest
from cpu_agreement import assert_agrees, below, normal

import rushlight as torch
import rushlight.nn.functional as F

FORMATS = [torch.contiguous_format, torch.channels_last]
# The longest rows do not fit in registers.
LENGTHS = [1, 7, 32, 129, 768, 8196, 9001]


@pytest.mark.parametrize(("shape", "dim"), [((3, n), 1) for n in LENGTHS] + [((2, 5, 37), 1), ((300, 3), 0)])
@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
def test_softmax_agrees(shape, dim, function):
    assert_agrees(lambda x: function(x * 3, dim), normal(*shape), gradients=True)


def test_softmax_agrees_on_infinities_and_misaligned_rows():
    x = normal(5, 64)
    x[0], x[1, 5], x[2, 63], x[3, ::2] = -math.inf, math.inf, math.nan, -math.inf
    assert_agrees(lambda x: (x.softmax(1), torch._safe_softmax(x, 1), x.flatten()[-129:-1].view(2, 64).softmax(1)), x)


@pytest.mark.parametrize("shape", [(3, n) for n in LENGTHS[1:]] + [(2500, 4)])
def test_row_normalisation_agrees(shape):
    x, weight, bias = normal(*shape) + 2, normal(shape[1]), normal(shape[1], seed=1)
    assert_agrees(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), x, weight, bias, gradients=True)
    assert_agrees(lambda x, w: F.rms_norm(x, shape[1:], w), x, weight, gradients=True)


@pytest.mark.parametrize("shape", [(3, 6, 5, 3), (4, 8, 2, 6), (5, 4, 1, 1), (3, 2, 80, 72), (2, 12, 20, 20)])
@pytest.mark.parametrize("memory_format", FORMATS)
def test_channel_normalisation_agrees(shape, memory_format):
    def batch_norm(x, weight, bias, training):
        mean, variance = x.new_ones(shape[1]), x.new_full(shape[1:2], 2)
        return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance

    inputs = (normal(*shape) + 2).contiguous(memory_format=memory_format), normal(shape[1]), normal(shape[1], seed=1)
    assert_agrees(lambda *inputs: batch_norm(*inputs, True), *inputs, gradients=True)
    assert_agrees(lambda *inputs: batch_norm(*inputs, False), *inputs, gradients=True)
    assert_agrees(lambda x, w, b: F.group_norm(x, 1 + (shape[1] > 4), w, b), *inputs, gradients=True)


@pytest.mark.parametrize("parameter_dtype", [torch.bfloat16, torch.float32])
def test_half_precision_is_normalised_beside_either_dtype_of_parameter(parameter_dtype):
    x, weight = normal(6, 8, 8, dtype=torch.bfloat16), normal(8, dtype=parameter_dtype)
    assert_agrees(lambda x, w: F.layer_norm(x, (8,), w, w), x, weight, gradients=True)
    assert_agrees(lambda x, w: F.batch_norm(x, None, None, w, w, True), x, weight, gradients=True)


def test_a_large_mean_does_not_swamp_the_variance():
    x = normal(2, 2, 3000) + 1000
    expected = F.batch_norm(x.double(), None, None, training=True)
    assert (F.batch_norm(x.cuda(), None, None, training=True).cpu() - expected).abs().max() < 1e-3


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: F.max_pool2d(x, 3, 1, 1, 2, ceil_mode=True),
        lambda x: F.max_pool3d(x, 2),
        lambda x: F.adaptive_max_pool2d(x, (4, 13)),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: F.avg_pool2d(x, 2, 4, 1, count_include_pad=False),
        lambda x: F.adaptive_avg_pool2d(x, (4, 13)),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.interpolate(x, (4, 25), mode="nearest-exact"),
        lambda x: F.interpolate(x, (20, 3), mode="bilinear"),
        lambda x: F.interpolate(x, (9, 30), mode="bilinear", align_corners=True),
        lambda x: F.interpolate(x, scale_factor=1.7, mode="bicubic"),
        lambda x: F.interpolate(x, (4, 14), mode="bicubic", antialias=True),
    ],
)
@pytest.mark.parametrize("memory_format", FORMATS)
def test_pooling_and_resampling_agree(layer, memory_format):
    assert_agrees(layer, normal(2, 3, 9, 11).contiguous(memory_format=memory_format), gradients=True)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(5, 4), (17000, 3), (3, 4, 5, 6)])
def test_likelihood_losses_agree(reduction, shape):
    def loss(scores, target, weight):
        return F.nll_loss(scores, target, weight.detach(), ignore_index=1, reduction=reduction)

    assert_agrees(
        loss, -normal(*shape).abs(), below(shape[1], shape[0], *shape[2:]), normal(shape[1]).abs(), gradients=True
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda p: torch.optim.AdamW(p, 0.1),
        lambda p: torch.optim.Adam(p, 0.1, weight_decay=0.1, amsgrad=True),
        lambda p: torch.optim.SGD(p, 0.1),
        lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True),
    ],
)
def test_optimizers_agree(make):
    def train(values, gradients):
        parameters = [values.clone(), values[1:], values[:1].clone()]
        optimizer = make(parameters)
        for gradient in gradients:
            for parameter in parameters:
                parameter.grad = gradient[: len(parameter)].clone()
            optimizer.step()
        return parameters

    assert_agrees(train, normal(1027), normal(3, 1027))


def test_a_transformer_trains_and_samples_without_the_cpu():
    def run(table, weight, tokens):
        layer = torch.nn.TransformerEncoderLayer(16, 2, 24, 0, "gelu", batch_first=True, device=table.device)
        parameters = {name: weight[: p.numel()].view_as(p) / 4 for name, p in layer.named_parameters()}
        mask = torch.nn.Transformer.generate_square_subsequent_mask(6, table.device)
        hidden = torch.func.functional_call(layer, parameters, (F.embedding(tokens, table), mask))
        logits = F.linear(hidden, table)
        likeliest, candidates = logits[:, -1].topk(5)
        weights = likeliest.softmax(-1).masked_fill(likeliest < likeliest[:, :1], 0)
        extended = torch.cat([tokens, candidates.gather(1, weights.multinomial(1))], 1)
        return F.cross_entropy(logits[:, :-1].transpose(1, 2), tokens[:, 1:], label_smoothing=0.1), extended

    assert_agrees(run, normal(30, 16), normal(768), below(30, 2, 6), gradients=True)
