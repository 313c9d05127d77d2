import numpy as np
import pytest

import rushlight as torch

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same(tensor, array):
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def awkward(rng, shape, dtype):
    """Any bit patterns, mixed with ties, near ties and the dtype's special values."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    bits = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if dtype.kind == "f":
        special = [
            0.0,
            -0.0,
            np.inf,
            -np.inf,
            np.nan,
            -np.nan,
            *(1 + np.arange(50) * np.finfo(dtype).eps),
        ]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, *range(50)]
    return np.where(rng.random(shape) < 0.5, bits, rng.choice(np.array(special, dtype), shape))


def stable_order(x, dim, descending):
    if not descending:
        return np.argsort(x, dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable_and_puts_nan_above_every_number(rng, dtype, descending):
    for shape, dim in [
        ((0,), 0),
        ((1,), 0),
        ((9, 32), 1),
        ((33, 4), 0),
        ((2, 700, 3), 1),
        ((3, 9000), -1),
    ]:
        x = awkward(rng, shape, dtype)
        order = stable_order(x, dim, descending)

        values, indices = torch.tensor(x).sort(dim=dim, descending=descending, stable=True)

        assert_same(indices, order)
        assert values.numpy().tobytes() == np.take_along_axis(x, order, dim).tobytes()


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_stable_sort(rng, dtype, largest):
    for length, k in [
        (5, 0),
        (8, 2),
        (100, 7),
        (100, 80),
        (257, 1),
        (1025, 16),
        (20_001, 50),
    ]:
        x = awkward(rng, (4, length), dtype)
        x[1] = np.sort(x[1])
        x[2] = x[2, 0]
        x[3] = np.where(x[3] == x[3], x[3], x.dtype.type(0))
        expected = stable_order(x, 1, largest)[:, :k]

        assert_same(torch.tensor(x).topk(k, largest=largest).indices, expected)
        assert_same(
            torch.tensor(x.T.copy()).topk(k, 0, largest).values,
            np.take_along_axis(x, expected, 1).T,
        )


def test_bfloat16_sorts_as_its_values_do(rng):
    x = torch.tensor(awkward(rng, (3000,), "float32")).bfloat16()
    assert torch.equal(x.argsort(), x.float().argsort())
    assert torch.equal(x.topk(5, largest=False).indices, x.float().argsort()[:5])


def test_tensors_without_dimensions_are_their_own_order_statistics():
    x = torch.tensor(7.0)
    for values, indices in (x.sort(), x.topk(1), x.kthvalue(1), x.median(0), x.mode()):
        assert (values.tolist(), indices.tolist()) == (7, 0)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "float64"])
@pytest.mark.parametrize("length", [1, 2, 9, 5000])
def test_kthvalue_picks_from_a_stable_sort(rng, dtype, length):
    x = awkward(rng, (3, length), dtype)
    for k in (1, (length + 1) // 2, length):
        assert_same(torch.tensor(x).kthvalue(k).indices, stable_order(x, 1, False)[:, k - 1])


def test_a_median_is_the_lower_one_and_only_nanmedian_skips_nan():
    x = torch.tensor([[4, 1, 3, 2], [5, np.nan, 1, np.nan], [np.nan] * 4])
    assert x.median(1).indices.tolist() == [3, 1, 0]
    assert x.nanmedian(1, keepdim=True).indices.tolist() == [[3], [2], [0]]
    assert x.nanmedian() == 2
    assert x.median().isnan()
    assert torch.zeros(0).median().isnan()


def test_mode_is_the_smallest_of_the_most_frequent(rng):
    x = rng.integers(0, 9, (20, 50))
    values, indices = torch.tensor(x).mode()
    assert values.tolist() == [np.bincount(row).argmax() for row in x]
    assert_same(values, x[np.arange(20), indices.numpy()])


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize(("dim", "keepdim"), [(None, False), (None, True), (0, False), (-2, True)])
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_quantiles_agree_with_numpy(rng, name, interpolation, dim, keepdim):
    x, q = rng.normal(size=(4, 7, 3)), np.array([0, 0.3, 0.5, 1])
    x[1, 2, 0] = np.nan
    for ours, theirs in [(torch.tensor(q), q), (0.3, 0.3)]:
        result = getattr(torch, name)(torch.tensor(x), ours, dim, keepdim, interpolation=interpolation)
        expected = getattr(np, name)(x, theirs, dim, method=interpolation, keepdims=keepdim)
        assert result.shape == expected.shape
        np.testing.assert_allclose(result.numpy(), expected, 1e-13)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize(("length", "count"), [(0, 3), (1, 70), (100, 5000), (5000, 3)])
def test_lookups_agree_with_numpy(rng, dtype, length, count):
    table, values = awkward(rng, (length,), dtype), awkward(rng, (count,), dtype)
    ordered, sorter = np.sort(table), torch.tensor(np.argsort(table))
    ours = torch.tensor(values)
    for side in ("left", "right"):
        expected = np.searchsorted(ordered, values, side)
        assert_same(
            torch.searchsorted(torch.tensor(table), ours, side=side, sorter=sorter),
            expected,
        )
        bucket = torch.bucketize(ours, torch.tensor(ordered), right=side == "right", out_int32=True)
        assert_same(bucket, expected.astype(np.int32))
    assert_same(torch.isin(ours, torch.tensor(table)), (values[:, None] == table).any(1))


def test_lookups_promote_and_take_numbers():
    table = torch.tensor([[1, 3, 5], [2, 4, 6]])
    assert torch.searchsorted(table, torch.tensor([[3.5], [1.5]])).tolist() == [
        [2],
        [0],
    ]
    assert torch.searchsorted(table[0], 3.5) == 2
    assert torch.isin(table, 4, invert=True).tolist() == [
        [True] * 3,
        [True, False, True],
    ]
    assert not torch.isin(3.5, table)


@pytest.mark.parametrize(("shape", "dim"), [((0,), None), ((6, 50), None), ((200, 3), 0), ((2, 90, 2), 1)])
def test_unique_agrees_with_numpy(rng, shape, dim):
    x = rng.integers(-1, 2, shape) * 2**40
    values, inverse, counts = torch.tensor(x).unique(return_inverse=True, return_counts=True, dim=dim)
    expected = np.unique(x, return_inverse=True, return_counts=True, axis=dim)
    assert_same(values, expected[0])
    assert_same(inverse, expected[1].reshape(shape if dim is None else -1))
    assert_same(counts, expected[2])


def test_unique_merges_the_zeros_and_no_nans():
    assert_same(
        torch.tensor([np.nan, 0.0, np.nan, -0.0]).unique(),
        np.array([0, np.nan, np.nan], np.float32),
    )


def test_unique_consecutive_only_merges_neighbours():
    results = torch.unique_consecutive(torch.tensor([3, 3, 1, 3]), return_inverse=True, return_counts=True)
    assert [result.tolist() for result in results] == [
        [3, 1, 3],
        [0, 0, 1, 2],
        [2, 1, 1],
    ]
    assert torch.tensor([[1, 2], [1, 2], [1, 3]]).unique_consecutive(dim=0).tolist() == [[1, 2], [1, 3]]


def test_counts_agree_with_numpy(rng):
    bins, x = rng.integers(0, 20, 500), rng.normal(size=500)
    assert_same(torch.tensor(bins).bincount(minlength=30), np.bincount(bins, minlength=30))
    assert_same(torch.tensor(bins).bincount(torch.tensor(x)), np.bincount(bins, x))
    assert torch.tensor(x).histc(7).tolist() == np.histogram(x, 7)[0].tolist()
    assert torch.tensor(x).histc(7, -1, 1).tolist() == np.histogram(x, 7, (-1, 1))[0].tolist()
    assert torch.tensor([-3e38, 1e38, 3e38]).histc(2).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.topk(4), RuntimeError, "selected index k out of range"),
        (lambda x: x.kthvalue(0), RuntimeError, "selected number k out of range"),
        (lambda x: x.sort(1), IndexError, "Dimension out of range"),
        (lambda x: x.to(torch.complex64).sort(), RuntimeError, "complex"),
        (lambda x: x[:0].median(0), IndexError, "non-zero size"),
        (lambda x: x.quantile(1.5), RuntimeError, "must be in the range"),
        (
            lambda x: torch.searchsorted(x, x, sorter=torch.tensor([0, 1, 3])),
            RuntimeError,
            "out of bounds",
        ),
        (lambda x: (x.long() - 1).bincount(), RuntimeError, "non-negative"),
        (lambda x: (x / 0).histc(), RuntimeError, "not finite"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.zeros(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sort(0, descending=True).values,
        lambda x: x.topk(2).values,
        lambda x: x.kthvalue(2, 0).values,
        lambda x: x.median(1, keepdim=True).values,
        lambda x: x.median(),
        lambda x: x.quantile(0.3, 1),
    ],
)
def test_gradients_agree_with_finite_differences(rng, function):
    x = torch.tensor(rng.normal(size=(3, 5)), requires_grad=True)
    assert torch.autograd.gradcheck(function, (x,))
    assert torch.autograd.gradgradcheck(lambda x: function(x).sin(), (x,))
