"""Reductions, scans and sorts, at sizes that cross the bounds of a warp, a block and a launch."""

import math

import pytest
from cpu_agreement import assert_agrees, below, normal

import rushlight as torch

# A team is one thread, part of a warp, several warps, or several blocks; and lies along memory or across it.
SHAPES = [
    ((3, 1), 1),
    ((70, 5), 1),
    ((9, 33), 1),
    ((5, 132), 1),
    ((2, 1031), 1),
    ((40004,), 0),
    ((2, 20001), 1),
    ((33, 70), 0),
    ((3, 130, 5), 1),
    ((2500, 3), 0),
    ((700, 40), 0),
]


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_reductions_agree(shape, dim):
    assert_agrees(lambda x: (x.sum(dim), *torch.var_mean(x + 3, dim, correction=0)), normal(*shape))
    assert_agrees(lambda x: (*x.max(dim), x.argmin(dim)), below(50, *shape).float(), exactly=True)


@pytest.mark.parametrize("dims", [(0, 2), (0, 2, 3), (1, 3), (1, 2), (0, 1, 2, 3)])
@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.permute(2, 0, 3, 1), lambda x: x[:, 1:, ::2, 1:], lambda x: x[:1].expand(4, -1, -1, -1)],
)
def test_any_dimensions_of_any_layout_reduce(dims, view):
    assert_agrees(lambda x: (view(x).sum(dims), view(x).amax(dims), view(x).argmax()), normal(3, 5, 6, 8))


def test_half_precision_sums_accumulate_in_float32():
    ones = torch.ones(5000, dtype=torch.bfloat16, device="cuda")
    assert ones.sum(dtype=torch.float32).item() == 5000
    assert ones.mean().item() == 1
    assert ones.cumsum(0)[4095].item() == 4096


def test_the_first_nan_wins_across_blocks():
    x = normal(40000)
    x[[25000, 31000]] = math.nan
    assert_agrees(lambda x: (x.argmax(), x.argmin(), x.amax(), x.nansum()), x)


def test_truth_is_counted_across_blocks():
    flags = torch.ones(2, 20000, dtype=torch.bool)
    flags[1, 17001] = False
    assert_agrees(lambda x: (x.all(1), (~x).any(1), x.sum(1)), flags)


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_scans_agree(shape, dim):
    assert_agrees(lambda x: x.cumsum(dim), normal(*shape, dtype=torch.int64))
    assert_agrees(lambda x: x.cummax(dim), below(5000, *shape).float(), exactly=True)


def test_running_products_and_logarithms_agree():
    assert_agrees(lambda x: (x.logcumsumexp(1), (1 + x / 100).cumprod(1), x.cumsum(1)), normal(3, 700))


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((300, 3), 1), ((5, 9), 1), ((3, 700), 1), ((2048,), 0), ((2049,), 0), ((2, 4100), 1), ((3, 50, 4), 1)],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_sorts_are_stable(shape, dim, dtype):
    x = normal(*shape, dtype=torch.int64).to(dtype)
    assert_agrees(lambda x: x.sort(dim=dim, descending=dtype.is_floating_point, stable=True), x, exactly=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_place_nans_and_keep_the_sign_of_zero(dtype, descending):
    x = torch.tensor([0.0, math.nan, -math.inf, -0.0, 1, -math.nan, math.inf, -1, 0.0], dtype=dtype)
    values, order = x.cuda().sort(descending=descending, stable=True)
    assert order.tolist() == x.sort(descending=descending, stable=True).indices.tolist()
    assert values.cpu().signbit().tolist() == x[order.cpu()].signbit().tolist()


@pytest.mark.parametrize(("length", "k"), [(100, 7), (9000, 1), (9000, 50), (11000, 512), (9000, 600), (9000, 2100)])
def test_top_elements_agree(length, k):
    assert_agrees(lambda x: x.topk(k), below(3000, 2, length).float(), exactly=True)


def test_searches_and_groups_agree():
    values, table = below(90, 700), below(80, 60)
    assert_agrees(lambda x, t: (torch.isin(x, t), torch.searchsorted(t.sort().values, x), x.bincount()), values, table)
    assert_agrees(lambda x: x.unique(return_inverse=True, return_counts=True), values)
    assert_agrees(lambda x: x.unique(dim=0, return_inverse=True, return_counts=True), below(3, 90, 3))


@pytest.mark.parametrize(("samples", "replacement"), [(1, False), (2, False), (3, True)])
def test_multinomial_follows_its_weights(samples, replacement):
    torch.manual_seed(0)
    weights = torch.tensor([0, 1, 0, 3, 4, 0], device="cuda") / 8
    chosen = torch.multinomial(weights.expand(1000, -1), samples, replacement).cpu()
    assert set(chosen.flatten().tolist()) == {1, 3, 4}
    assert replacement or (chosen[:, 1:] != chosen[:, :1]).all()
    shares = chosen[:, 0].bincount(minlength=6) / 1000
    assert (shares - weights.cpu()).abs().max() < 4 * math.sqrt(0.25 / 1000)


@pytest.mark.parametrize(
    ("weights", "words"), [([1, -1.0], "element < 0"), ([math.nan, 1], "nan"), ([0.0, 0], "sum of")]
)
def test_multinomial_reports_bad_weights(weights, words):
    with pytest.raises(RuntimeError, match=words):
        torch.multinomial(torch.tensor(weights, device="cuda"), 1).cpu()


def test_randperm_permutes():
    order = torch.randperm(3000, device="cuda").tolist()
    assert sorted(order) == list(range(3000)) != order
