import itertools

import numpy as np
import pytest

import rushlight as torch

DTYPES = [
    getattr(torch, name)
    for name in (
        "bool",
        "uint8",
        "int16",
        "int32",
        "uint32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    )
]
REDUCERS = {
    "sum": np.sum,
    "prod": np.prod,
    "mean": np.mean,
    "amax": np.max,
    "amin": np.min,
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same(tensor, array):
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def coordinates(index, dim):
    return tuple(index if d == dim else axis for d, axis in enumerate(np.indices(index.shape)))


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float8_e5m2], ids=str)
def test_elements_of_every_dtype_move(dtype):
    x = torch.tensor([[0, 1, 0], [1, 1, 0]]).to(dtype)
    index = torch.tensor([1, 0])

    def listed(tensor):
        return tensor.to(torch.complex128).tolist()

    assert listed(x[index]) == listed(x.index_select(0, index)) == [[1, 1, 0], [0, 1, 0]]
    assert listed(x.gather(1, index[:, None])) == [[1], [1]]
    assert listed(x.take(index)) == [1, 0]
    assert listed(x.scatter(1, index[:, None] + 1, 1)) == [[0, 1, 1], [1, 1, 0]]
    assert listed(x.masked_select(torch.tensor([True, False, True]))) == [0, 0, 1, 0]
    assert x.nonzero().tolist() == [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("rows", [2, 100])
def test_elements_of_every_dtype_accumulate(dtype, rows):
    x = torch.ones(rows, 5, dtype=dtype)
    expected = torch.ones(rows, 5)
    expected[1] = 4
    x.index_add_(0, torch.tensor([1, 1, 1]), torch.ones(3, 5, dtype=dtype))
    assert x.tolist() == expected.to(dtype).tolist()


@pytest.mark.parametrize("shape", [(7,), (5, 3, 4), (300, 70, 3), (3, 40000)])
def test_slices_agree_with_numpy_along_each_dimension(rng, shape):
    x = rng.integers(0, 100, shape).astype(np.float32)
    for dim, size in enumerate(shape):
        index = rng.integers(0, size, size + 3)
        at = (slice(None),) * dim + (index,)
        source = rng.integers(0, 100, x[at].shape).astype(np.float32)
        added, copied, filled = x.copy(), x.copy(), x.copy()
        np.add.at(added, at, 2 * source)
        copied[at] = source
        filled[at] = -1
        ours, index, source = torch.tensor(x), torch.tensor(index), torch.tensor(source)

        assert_same(ours.index_select(dim, index), x[at])
        assert_same(ours.index_add(dim, index, source, alpha=2), added)
        assert_same(ours.index_copy(dim, index, source), copied)
        assert_same(ours.index_fill(dim, index - size, -1), filled)


@pytest.mark.parametrize("shape", [(7,), (5, 3, 4), (300, 70, 4)])
def test_gather_and_scatter_agree_with_numpy(rng, shape):
    x = rng.integers(0, 100, shape)
    for dim, size in enumerate(shape):
        index = rng.integers(0, size, [n - 1 for n in shape])
        src = rng.integers(0, 100, shape)
        at, corner = coordinates(index, dim), src[tuple(map(slice, index.shape))]
        written, added = x.copy(), x.copy()
        written[at] = corner
        np.add.at(added, at, corner)
        ours, index, src = torch.tensor(x), torch.tensor(index), torch.tensor(src)

        assert_same(ours.gather(dim, index), x[at])
        assert_same(ours.scatter(dim, index.int(), src), written)
        assert_same(ours.scatter_add(dim, index, src), added)


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize("include_self", [True, False])
def test_scatter_reduce_reduces_what_reaches_each_element(rng, reduce, include_self):
    x, src, index = rng.normal(size=6), rng.normal(size=12), rng.integers(0, 5, 12)
    src[3] = np.nan
    terms = [[*src[index == i], *([x[i]] if include_self or i not in index else [])] for i in range(6)]
    expected = [REDUCERS[reduce](group) for group in terms]
    arguments = torch.tensor(x), 0, torch.tensor(index), torch.tensor(src), reduce

    np.testing.assert_allclose(
        torch.scatter_reduce(*arguments, include_self=include_self).numpy(),
        expected,
        1e-14,
    )
    if reduce != "sum":
        np.testing.assert_allclose(
            torch.index_reduce(*arguments, include_self=include_self).numpy(),
            expected,
            1e-14,
        )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("size", [2, 100_000])
def test_half_precision_sums_are_rounded_once(dtype, size):
    index, ones = torch.ones(8192, dtype=torch.int64), torch.ones(8192, dtype=dtype)
    x = torch.zeros(size, dtype=dtype)
    for result in (
        x.index_add(0, index, ones),
        x.scatter_add(0, index, ones),
        x.index_put((index,), ones, accumulate=True),
        x.put(index, ones, accumulate=True),
    ):
        assert result[1] == result.sum() == 8192


@pytest.mark.parametrize("size", [2, 3_000_000])
def test_long_float32_sums_keep_their_accuracy(size):
    count = 300_000
    index, terms = torch.ones(1, dtype=torch.int64).expand(count), torch.full((count, 2), 0.1)
    x = torch.zeros(size, 2)
    exact = float(np.float32(count * float(np.float32(0.1))))
    assert x.index_add(0, index.clone(), terms)[1].tolist() == [exact, exact]
    assert x.scatter_add(0, index[:, None].expand(-1, 2), terms)[1].tolist() == [exact, exact]
    assert x.scatter_add(0, torch.stack([torch.arange(count) % size, index], 1), terms)[1, 1] == exact


def test_sums_are_taken_in_order_whatever_the_threads(rng):
    index, source = (
        rng.integers(0, 10, 2000),
        rng.normal(size=(2000, 200)).astype(np.float32),
    )
    expected = np.zeros((10, 200), np.float32)
    np.add.at(expected, index, source)
    assert_same(
        torch.zeros(10, 200).index_add_(0, torch.tensor(index), torch.tensor(source)),
        expected,
    )


WRITERS = {
    "index_add_": lambda x, index: x.index_add_(0, index, torch.ones(len(index))),
    "index_copy_": lambda x, index: x.index_copy_(0, index, torch.ones(len(index))),
    "index_fill_": lambda x, index: x.index_fill_(0, index, 1),
    "index_put_": lambda x, index: x.index_put_((index,), torch.ones(()), accumulate=True),
    "put_": lambda x, index: x.put_(index, torch.ones(len(index))),
    "scatter_": lambda x, index: x.scatter_(0, index, 1),
    "scatter_reduce_": lambda x, index: x.scatter_reduce_(0, index, torch.ones(len(index)), "prod", include_self=False),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("bad", [3, -4, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("count", [2, 70_000])
def test_an_index_out_of_range_raises_before_anything_is_written(name, bad, count):
    x, index = torch.zeros(3), torch.zeros(count, dtype=torch.int64)
    index[-1] = bad
    with pytest.raises(
        (IndexError, RuntimeError),
        match=f"out of (bounds|range).*{bad}|{bad} is out of bounds",
    ):
        WRITERS[name](x, index)
    assert not x.any()


def test_take_and_put_count_in_row_major_order_whatever_the_layout():
    x = torch.arange(6).view(2, 3).t()
    index = torch.tensor([[1, -1], [2, 0]])
    assert x.take(index).tolist() == [[3, 5], [1, 0]]
    assert x.put_(index, torch.tensor([10, 20, 30, 40])).tolist() == [
        [40, 10],
        [30, 4],
        [2, 20],
    ]


def test_take_along_dim_broadcasts(rng):
    x, index = rng.normal(size=(3, 1, 5)), rng.integers(-5, 5, (1, 4, 2))
    assert_same(
        torch.tensor(x).take_along_dim(torch.tensor(index), 2),
        np.take_along_axis(x, index, 2),
    )


@pytest.mark.parametrize("shape", [(), (0, 3), (63,), (64,), (5, 13), (3, 129, 500)])
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 1])
def test_masks_agree_with_numpy(rng, shape, density):
    x, mask = (
        np.asarray(rng.normal(size=shape)),
        np.asarray(rng.random(shape) < density),
    )
    source = rng.normal(size=x.size + 1)
    scattered = x.copy()
    scattered[mask] = source[: mask.sum()]
    ours, our_mask = torch.tensor(x), torch.tensor(mask)

    assert_same(ours.masked_select(our_mask), x[mask])
    assert_same(ours.masked_scatter(our_mask, torch.tensor(source)), scattered)
    assert_same((ours * our_mask).nonzero(), np.argwhere(mask))
    for columns in (torch.where(our_mask), our_mask.nonzero(as_tuple=True)):
        assert [column.tolist() for column in columns] == [c.tolist() for c in np.atleast_1d(mask).nonzero()]


def test_masked_scatter_needs_enough_values():
    with pytest.raises(RuntimeError, match="Number of elements of source < number of ones in mask"):
        torch.zeros(3).masked_scatter_(torch.ones(3, dtype=torch.bool), torch.ones(2))


def test_nonzero_static_cuts_or_pads():
    x = torch.tensor([0, 5, 7])
    assert x.nonzero_static(size=1).tolist() == [[1]]
    assert x.nonzero_static(size=3, fill_value=9).tolist() == [[1], [2], [9]]


@pytest.mark.parametrize(
    ("repeats", "dim"),
    [(2, None), (0, 0), (3, -1), ([2], 1), ([2, 0, 1], 1), ([1, 3], 0)],
)
def test_repeat_interleave_agrees_with_numpy(repeats, dim):
    x = np.arange(6).reshape(2, 3)
    ours = repeats if isinstance(repeats, int) else torch.tensor(repeats)
    assert_same(torch.tensor(x).repeat_interleave(ours, dim), x.repeat(repeats, dim))


def test_repeats_that_are_negative_or_overflow_are_refused():
    with pytest.raises(RuntimeError, match="can not be negative"):
        torch.repeat_interleave(torch.tensor([1, -1]))
    with pytest.raises(RuntimeError, match="overflows"):
        torch.repeat_interleave(torch.tensor([2**62] * 4))


@pytest.mark.parametrize(("n", "r"), [(0, 1), (1, 3), (4, 1), (5, 3), (6, 6), (40, 38)])
def test_combinations_come_in_the_order_of_itertools(n, r):
    assert torch.combinations(torch.arange(n), r).tolist() == [[*c] for c in itertools.combinations(range(n), r)]
    n = min(n, 3)
    expected = [[*c] for c in itertools.combinations_with_replacement(range(n), r)]
    assert torch.combinations(torch.arange(n), r, with_replacement=True).tolist() == expected


def test_too_many_combinations_are_refused():
    with pytest.raises(RuntimeError, match="too many combinations"):
        torch.combinations(torch.arange(200), 100)


def test_unravel_index_agrees_with_numpy(rng):
    numbers = rng.integers(0, 60, (4, 2))
    coordinates = torch.unravel_index(torch.tensor(numbers), (3, 4, 5))
    assert_same(torch.stack(coordinates), np.stack(np.unravel_index(numbers, (3, 4, 5))))


def test_one_hot_marks_each_class():
    one_hot = torch.nn.functional.one_hot
    assert one_hot(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        one_hot(torch.tensor([2]), 2)


def test_embedding_gradients_skip_padding_and_can_scale_by_frequency():
    weight = torch.zeros(4, 1, requires_grad=True)
    indices = torch.tensor([[0, 1, 1], [1, 2, 2]])
    assert torch.autograd.grad(torch.embedding(weight, indices, 2).sum(), weight)[0].tolist() == [[1], [3], [0], [0]]
    scaled = torch.embedding(weight, indices, -1, True)
    assert torch.autograd.grad(scaled.sum(), weight)[0].tolist() == [[1], [1], [1], [0]]
    with pytest.raises(IndexError, match="index out of range in self"):
        torch.embedding(weight, torch.tensor([4]))


def test_embedding_renorm_shrinks_only_the_long_rows_that_are_named():
    weight = torch.tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]])
    torch.embedding_renorm_(weight, torch.tensor([0, 0, 1]), 1.0, 2.0)
    np.testing.assert_allclose(weight.numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], 1e-6)


@pytest.mark.parametrize(("mode", "reducer"), [(0, np.sum), (1, np.mean), (2, np.max)])
def test_embedding_bag_reduces_each_bag_without_its_padding(rng, mode, reducer):
    weight = rng.normal(size=(5, 3))
    indices, offsets = torch.tensor([0, 1, 4, 4, 2, 3, 2]), torch.tensor([0, 3, 3, 4])
    result = torch.embedding_bag(torch.tensor(weight), indices, offsets, False, mode, False, None, False, -1)[0]
    expected = [reducer(weight[bag], 0) if bag else np.zeros(3) for bag in ([0, 1], [], [], [2, 3, 2])]
    np.testing.assert_allclose(result.numpy(), expected, 1e-14)


@pytest.mark.parametrize("width", [3, 67])
def test_many_weighted_bags_agree_with_numpy(rng, width):
    weight, indices, factors = rng.integers(-9, 9, (50, width)), rng.integers(0, 50, 9000), rng.integers(-9, 9, 9000)
    offsets = np.sort(np.r_[0, rng.integers(0, 9001, 300)])
    expected = [bag.sum(0) for bag in np.split(weight[indices] * factors[:, None], offsets[1:])]
    arguments = torch.tensor(weight).float(), torch.tensor(indices).int(), torch.tensor(offsets).int()
    assert_same(
        torch.embedding_bag(*arguments, per_sample_weights=torch.tensor(factors).float())[0], np.float32(expected)
    )


ROWS = torch.tensor([2, 0, 2])
ALONG = torch.tensor([[0, 2], [2, 2], [0, 1]])
MASK = torch.tensor([True, False, True])
DIFFERENTIABLE = {
    "index": lambda x, y: x[ROWS, 1:] * y[ROWS, ROWS, None],
    "index_put": lambda x, y: x.index_put((ROWS,), y[0], accumulate=True),
    "index_select": lambda x, y: x.index_select(1, ROWS) * y,
    "index_add": lambda x, y: x.index_add(1, ROWS, y, alpha=-2),
    "index_copy": lambda x, y: x.index_copy(0, ROWS[:2], y[:2]),
    "index_fill": lambda x, y: x.index_fill(0, ROWS, y[0, 0]),
    "index_reduce": lambda x, y: x.index_reduce(0, ROWS, y, "prod"),
    "gather": lambda x, y: x.gather(0, ALONG) * y.gather(1, ALONG),
    "scatter": lambda x, y: x.scatter(1, ALONG[:1], y),
    "scatter_add": lambda x, y: x.scatter_add(0, ALONG, y),
    "take and put": lambda x, y: x.put(ALONG, y.take(ALONG + 3), accumulate=True),
    "masks": lambda x, y: x.masked_scatter(MASK, y).masked_select(MASK[:, None]),
    "repeat_interleave": lambda x, y: x.repeat_interleave(ROWS, 0) * y.repeat_interleave(4, 0)[:4],
    "embedding": lambda x, y: torch.embedding(x, ALONG) * y[0],
    "embedding_bag": lambda x, y: torch.embedding_bag(x, ROWS, torch.tensor([0, 2]), per_sample_weights=y[0])[0],
    "embedding_bag max": lambda x, y: torch.embedding_bag(x * y, ROWS, torch.tensor([0, 3]), mode=2)[0],
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_agree_with_finite_differences(rng, name):
    inputs = tuple(torch.tensor(rng.normal(size=(3, 3)), requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(DIFFERENTIABLE[name], inputs)
    assert torch.autograd.gradgradcheck(lambda x, y: DIFFERENTIABLE[name](x, y).sin(), inputs)


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize("include_self", [True, False])
def test_scatter_reduce_gradients_agree_with_finite_differences(rng, reduce, include_self):
    x, src = rng.normal(size=5), rng.normal(size=9)
    if reduce == "prod":
        x[0] = src[2] = src[4] = src[5] = 0
    index = torch.tensor([0, 0, 1, 1, 2, 2, 2, 3])
    inputs = torch.tensor(x, requires_grad=True), torch.tensor(src, requires_grad=True)

    def reduced(x, src):
        return x.scatter_reduce(0, index, src, reduce, include_self=include_self).exp()

    assert torch.autograd.gradcheck(reduced, inputs)
    assert torch.autograd.gradgradcheck(reduced, inputs)


def test_a_lookup_reads_a_misaligned_table_without_copying_it():
    def misaligned(tensor):
        memory = bytearray(b"\0" + tensor.numpy().tobytes())
        return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)

    rows, index = torch.arange(12.0).view(3, 4), torch.tensor([2, 0])
    table = misaligned(rows)
    assert torch.equal(torch.embedding(table, misaligned(index)), rows[index])
    assert torch.equal(table.index_select(0, misaligned(index)), rows[index])
    too_large_to_copy = table[:1].expand(2**50, 4)
    assert torch.equal(torch.embedding(too_large_to_copy, index), rows[[0, 0]])
