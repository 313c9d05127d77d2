import math

import numpy as np
import pytest

import rushlight as torch
from agreement import assert_agrees, evaluate, gradients
from rushlight.nn import functional as F

CASES = """
nll_loss | x(4), ids(4)
nll_loss | x(5, 4), ids(4, 5).byte()
nll_loss | x(2, 4, 3, 2, 2), ids(4, 2, 3, 2, 2), torch.rand(4), None, 2
nll_loss | x(4, 5).t(), ids(4, 10)[::2]
nll_loss | x(0, 4), ids(4, 0)
cross_entropy | x(4), ids(4)
cross_entropy | x(3, 4), T([-100, -100, -100])
cross_entropy | x(2, 4, 3), ids(4, 2, 3), torch.rand(4), None, 1
cross_entropy | x(2, 4, 3), unit(2, 4, 3), torch.rand(4)
cross_entropy | x(4), unit(4)
mse_loss | x(3, 1), x(4)
l1_loss | x(3, 4), x(3, 4)
smooth_l1_loss | x(3, 4), x(3, 4)
huber_loss | x(3, 4), x(3, 4)
huber_loss | x(3, 1), x(4)
binary_cross_entropy | unit(3, 4), unit(3, 4), torch.rand(4)
binary_cross_entropy_with_logits | x(3, 4) * 30, unit(3, 4)
soft_margin_loss | x(3, 4), signs(3, 4)
kl_div | x(3, 4), unit(3, 4)
multi_margin_loss | x(4), ids(4)
multilabel_margin_loss | x(4), T([2, 0, -1, 3])
cosine_embedding_loss | x(4), x(4), T(1)
"""


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_loss_and_its_first_two_derivatives_agree_with_pytorch(pytorch, case, reduction):
    name, listed = case.split(" | ")

    def program(torch):
        inputs = evaluate(f"[{listed}]", torch)
        options = {"label_smoothing": 0.1} if name == "cross_entropy" else {}
        loss = getattr(torch.nn.functional, name)(*inputs, reduction=reduction, **options)
        record = [loss, gradients(torch, loss, inputs, create_graph=True)]
        if "margin" not in name and loss.isfinite().all():  # PyTorch differentiates the multi-margin losses only once.
            (slope,) = torch.autograd.grad(loss.square().sum(), inputs[0], create_graph=True)
            record.append(gradients(torch, slope, inputs[0]))
        return record if loss.isfinite().all() else loss

    assert_agrees(pytorch, program)


def test_cross_entropy_matches_its_definition():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(6, 5)), rng.integers(5, size=6)
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    x = torch.tensor(logits, requires_grad=True)
    loss = F.cross_entropy(x, torch.tensor(labels))
    loss.backward()
    assert loss.item() == pytest.approx(-np.log(probabilities[range(6), labels]).mean(), rel=1e-12)
    np.testing.assert_allclose(x.grad.numpy(), (probabilities - np.eye(5)[labels]) / 6, atol=1e-14)


def test_a_half_precision_mean_survives_more_samples_than_the_dtype_can_count():
    x = torch.full((2**17, 2), -0.5, dtype=torch.float16, requires_grad=True)
    loss = F.nll_loss(x, torch.zeros(2**17, dtype=torch.int64))
    loss.backward()
    assert (loss.item(), x.grad[5].tolist()) == (0.5, [-(2**-17), 0])


def test_saturated_predictions_give_finite_and_accurate_losses():
    assert F.binary_cross_entropy(torch.tensor([0.0, 1.0]), torch.tensor([1.0, 1.0])).item() == 50
    tiny = F.binary_cross_entropy_with_logits(torch.tensor([-40.0]), torch.tensor([0.0]))
    assert tiny.item() == pytest.approx(math.exp(-40), rel=1e-6, abs=0)
    assert F.soft_margin_loss(torch.tensor([-200.0]), torch.ones(1)).item() == 200


def test_losses_run_on_meta_tensors():
    x, labels = torch.empty(2, 4, 3, device="meta"), torch.empty(2, 3, dtype=torch.int64, device="meta")
    assert F.cross_entropy(x, labels, reduction="none").shape == (2, 3)
    assert F.binary_cross_entropy(x, x).is_meta


@pytest.mark.parametrize(
    "source, error, message",
    [
        ("F.cross_entropy(x(2, 3), T([0, 3]))", IndexError, "Target 3 is out of bounds"),
        ("F.cross_entropy(x(2, 3), T([0, -1]))", IndexError, "Target -1 is out of bounds"),
        ("F.cross_entropy(x(2, 3), ids(3, 4))", ValueError, r"batch_size \(2\) to match target batch_size \(4\)"),
        ("F.cross_entropy(x(2, 3), x(2))", RuntimeError, "expected scalar type Long"),
        ("F.cross_entropy(x(2, 3), ids(3, 2, 1))", RuntimeError, "multi-target not supported"),
        ("F.cross_entropy(x(2, 3), ids(3, 2), x(2))", RuntimeError, "all 3 classes"),
        ("F.nll_loss(x(2, 3, 4), ids(3, 2, 5))", RuntimeError, "Expected target size"),
        ("F.binary_cross_entropy(T([1.5]), T([1.0]))", RuntimeError, "between 0 and 1"),
        ("F.huber_loss(x(2), x(2), delta=0)", RuntimeError, "non-positive"),
    ],
)
def test_bad_input_is_named(source, error, message):
    with pytest.raises(error, match=message):
        evaluate(source, torch)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("target", ["ids(4, 7)", "T([0, -100, 2, 3, -100, 1, 1])", "unit(7, 4)"])
def test_chunking_does_not_change_a_linear_cross_entropy(target, reduction):
    inputs = [x.double() if x.is_floating_point() else x for x in evaluate(f"x(7, 3), x(4, 3), {target}", torch)]
    weight, results = torch.rand(4).double(), []
    for options in None, torch.nn.LinearCrossEntropyOptions(batch_chunk_size=2):
        loss = F.linear_cross_entropy(*inputs, weight=weight, reduction=reduction, options=options)
        results.append([loss, *gradients(torch, loss, inputs)])
    assert all(torch.allclose(a, b, rtol=1e-12) for a, b in zip(*results, strict=True))


def test_losses_of_narrow_integers_do_not_wrap():
    first, second, sign = torch.tensor([[100], [-100], [-1]], dtype=torch.int8)
    assert torch.nn.functional.margin_ranking_loss(first, second, sign).item() == 200
    vectors = torch.tensor([[16]], dtype=torch.int8)
    assert torch.nn.functional.cosine_embedding_loss(vectors, vectors, -sign).item() == 0
