import itertools
import math

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from agreement import assert_agrees, gradients

OPTIONS = [
    (rank, mode, padding, aligned)
    for rank, mode in [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]
    for padding in ("zeros", "border", "reflection")
    for aligned in (False, True)
]


@pytest.mark.parametrize(("rank", "mode", "padding", "aligned"), OPTIONS)
def test_the_identity_grid_gives_back_the_input(rank, mode, padding, aligned):
    torch.manual_seed(0)
    x = torch.randn(2, 5, *(9, 11, 3)[:rank], dtype=torch.float64)
    grid = F.affine_grid(torch.eye(rank, rank + 1, dtype=x.dtype).expand(2, -1, -1), x.shape, aligned)
    np.testing.assert_allclose(F.grid_sample(x, grid, mode, padding, aligned), x, atol=1e-13)


@pytest.mark.parametrize(
    ("padding", "expected"), [("zeros", [0, 2, 0]), ("border", [1, 4, 4]), ("reflection", [4, 3, 1])]
)
def test_points_outside_follow_the_padding(padding, expected):
    grid = torch.tensor([[[[-3.0, 0], [1.5, 0], [3, 0]]]])
    assert (
        F.grid_sample(torch.tensor([[[[1.0, 2, 4]]]]), grid, "bilinear", padding, True).flatten().tolist() == expected
    )


@pytest.mark.parametrize(("rank", "mode", "padding", "aligned"), OPTIONS)
def test_wild_coordinates_read_nothing_outside_the_image(rank, mode, padding, aligned):
    wild = torch.tensor([math.nan, math.inf, -math.inf, 1e30, -1e12])
    grid = wild.view(1, 5, *[1] * rank).expand(1, 5, *[1] * (rank - 1), rank)
    out = F.grid_sample(torch.ones(1, 1, *[3] * rank), grid, mode, padding, aligned)
    assert set(out.round(decimals=5).flatten().tolist()) <= {0, 1}


@pytest.mark.parametrize(("rank", "mode", "padding", "aligned"), OPTIONS[::2])
def test_grid_sampling_has_right_gradients_to_second_order(rank, mode, padding, aligned):
    def sample(x, grid):
        return F.grid_sample(x, grid, mode, padding, aligned)

    torch.manual_seed(0)
    shapes = [(1, 2, *(3, 2, 2)[:rank]), (1, *(2, 3, 1)[:rank], rank)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(sample, inputs)
    assert torch.autograd.gradgradcheck(sample, inputs)


@pytest.mark.parametrize(("rank", "mode", "padding", "aligned"), OPTIONS)
def test_grid_sampling_matches_pytorch(pytorch, rank, mode, padding, aligned):
    def program(t):
        x = t.randn(2, 19, *(4, 5, 3)[:rank], requires_grad=True)
        grid = (2 * t.randn(2, *(9, 8, 2)[:rank], rank)).requires_grad_()
        out = t.nn.functional.grid_sample(x, grid, mode, padding, aligned)
        return out, gradients(t, out, [x, grid])

    assert_agrees(pytorch, program)


@pytest.mark.parametrize("target", [[], [1], [2, 2], [1, 2, 1], [1, 1, 1]])
def test_ctc_sums_over_every_alignment(target):
    torch.manual_seed(0)
    logits = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)

    def loss(x, **options):
        return F.ctc_loss(x.log_softmax(1), torch.tensor(target).long(), [4], [len(target)], reduction="sum", **options)

    probs = logits.detach().softmax(1).numpy()
    paths = itertools.product(range(3), repeat=4)
    total = sum(
        probs[range(4), path].prod() for path in paths if [c for c, _ in itertools.groupby(path) if c] == target
    )
    assert loss(logits).item() == pytest.approx(-math.log(total) if total else math.inf)
    assert torch.autograd.gradcheck(lambda x: loss(x, zero_infinity=True), [logits])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_ctc_takes_labels_in_narrow_integers(dtype):
    log_probs, targets = torch.linspace(-1, 1, 12).view(4, 1, 3).log_softmax(2), torch.tensor([[2, 1]])
    assert F.ctc_loss(log_probs, targets.to(dtype), [4], [2]) == F.ctc_loss(log_probs, targets, [4], [2])


@pytest.mark.parametrize(
    ("targets", "frames", "lengths", "message"),
    [
        ([[3]], [4], [1], "target 3 is out of range"),
        ([[1]], [5], [1], "input_lengths to have value at most 4"),
        ([[1]], [4], [2], "size at least 2"),
        ([1, 2], [4], [1], "size 1 at dimension 0"),
    ],
)
def test_ctc_refuses_what_does_not_fit(targets, frames, lengths, message):
    with pytest.raises(RuntimeError, match=message):
        F.ctc_loss(torch.zeros(4, 1, 3), torch.tensor(targets), frames, lengths)
