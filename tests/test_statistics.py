import numpy as np
import pytest

import rushlight as torch


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def assert_close(tensor, expected):
    assert tensor.shape == np.shape(expected)
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("array", [normal(7), normal(3, 7), normal(3, 7) + 1j * normal(3, 7, seed=1)])
def test_covariance_and_correlation_match_numpy(array):
    x, counts, weights = torch.from_numpy(array), np.arange(7), np.abs(normal(7))
    assert_close(x.cov(), np.cov(array))
    assert_close(x.corrcoef(), np.corrcoef(array))
    assert_close(
        x.cov(correction=2, fweights=torch.from_numpy(counts), aweights=torch.from_numpy(weights)),
        np.cov(array, ddof=2, fweights=counts, aweights=weights),
    )


@pytest.mark.parametrize("density", [False, True])
def test_histograms_match_numpy(density):
    points, weights = normal(500, 2), np.abs(normal(500))
    x, options = torch.from_numpy(points), {"weight": torch.from_numpy(weights), "density": density}
    for ours, theirs in zip(
        torch.histogram(x[:, 0], 7, **options),
        np.histogram(points[:, 0], 7, weights=weights, density=density),
        strict=True,
    ):
        assert_close(ours, theirs)
    result = torch.histogramdd(x, [3, 4], range=[-1, 1, 0, 2], **options)
    counts, edges = np.histogramdd(points, [3, 4], [(-1, 1), (0, 2)], density, weights)
    assert_close(result.hist, counts)
    assert_close(result.bin_edges[1], edges[1])
    assert torch.equal(torch.histogramdd(x, result.bin_edges, **options).hist, result.hist)


def test_only_the_last_bin_includes_its_right_edge():
    x = torch.tensor([-1, 0, 1, 3, 3.5, float("nan")])
    assert torch.histogram(x, torch.tensor([0.0, 1, 3])).hist.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        ("sum", [3, 0, 12]),
        ("mean", [1.5, np.nan, 4]),
        ("prod", [2, 1, 60]),
        ("max", [2, -np.inf, 5]),
        ("min", [1, np.inf, 3]),
    ],
)
def test_segments_reduce_apart_and_an_empty_one_gives_the_identity(reduce, expected):
    x = torch.arange(1.0, 6.0)
    assert_close(torch.segment_reduce(x, reduce, lengths=torch.tensor([2, 0, 3])), expected)
    rows = torch.arange(7.0).expand(2, 7)
    assert_close(torch.segment_reduce(rows, reduce, offsets=torch.tensor([[1, 3, 3, 6]] * 2), axis=1), [expected] * 2)


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_matches_numpy(edge_order):
    array, places = normal(3, 6), np.cumsum(np.abs(normal(6)))
    y = torch.from_numpy(array)
    for ours, theirs in zip(
        torch.gradient(y, spacing=[2.0, 0.5], edge_order=edge_order),
        np.gradient(array, 2.0, 0.5, edge_order=edge_order),
        strict=True,
    ):
        assert_close(ours, theirs)
    (uneven,) = torch.gradient(y, spacing=[torch.from_numpy(places)], dim=1, edge_order=edge_order)
    assert_close(uneven, np.gradient(array, places, axis=1, edge_order=edge_order))


def test_trapezoids_are_exact_for_a_line():
    x = torch.tensor([0.0, 1, 3, 6])
    lines = torch.stack([2 * x, 4 * x], 1)
    assert torch.cumulative_trapezoid(lines, x, dim=0).tolist() == [[1, 2], [9, 18], [36, 72]]
    assert torch.trapezoid(lines, x[:, None], dim=0).tolist() == [36, 72]
    assert torch.trapezoid(torch.arange(4), dx=2).item() == 9


@pytest.mark.parametrize(
    "function", [torch.cov, torch.corrcoef, torch.trapezoid, lambda x: torch.gradient(x, edge_order=2)]
)
def test_gradients_are_right_to_second_order(function):
    x = torch.from_numpy(normal(3, 4)).requires_grad_()
    assert torch.autograd.gradcheck(function, (x,))
    assert torch.autograd.gradgradcheck(function, (x,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.cov(aweights=-x[0]), "cannot be negative"),
        (lambda x: x.cov(fweights=x[0]), "integral dtype"),
        (lambda x: x.histogram(0), "bins must be > 0"),
        (lambda x: (x / 0).histogram(2), "is not finite"),
        (lambda x: torch.histogramdd(x, [2]), "innermost dimension"),
        (lambda x: torch.trapezoid(x, x[:, 0]), "one `x` value for each sample point"),
        (lambda x: torch.gradient(x, edge_order=2), "at least edge_order"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(2, 3))


def test_trapezoid_of_narrow_integers_does_not_wrap():
    heights, places = torch.tensor([[100, 100], [-100, 100]], dtype=torch.int8)
    assert torch.trapezoid(heights, places).item() == 20000
