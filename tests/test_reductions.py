import itertools
import math

import numpy as np
import pytest

import rushlight as torch

NAN, INF = float("nan"), float("inf")
SIZES = [1, 2, 3, 5, 8, 17, 33, 70, 257, 2100, 4099]


def random_view(rng, dtype, most=60_000):
    """The same values, permuted, sliced, reversed and broadcast at random, as an array and as a tensor."""
    while True:
        shape = [int(size) for size in rng.choice(SIZES, rng.integers(0, 5))]
        if math.prod(shape) <= most:
            break
    steps = [int(rng.choice([1, 1, 1, 2, -1])) for _ in shape]
    stored = [1 if rng.random() < 0.1 else size * abs(step) for size, step in zip(shape, steps, strict=True)]
    # Small whole numbers make sums exact, and ties common.
    array = np.asarray(rng.integers(-4, 5, stored)).astype(dtype)
    if array.dtype.kind == "c":
        array += 1j * rng.integers(-4, 5, stored)
    index = (*(slice(None, None, step) for step in steps), ...)
    order = [int(d) for d in rng.permutation(len(shape))]
    tensor = torch.from_numpy(array)[index].expand(shape).permute(order)
    return np.broadcast_to(array[index], shape).transpose(order), tensor


def random_dims(rng, rank):
    return tuple(d for d in range(rank) if rng.random() < 0.5) or None


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64", "uint8", "bool", "complex64"])
def test_exact_reductions_match_numpy_for_any_layout(dtype):
    rng = np.random.default_rng(0)
    for _ in range(60):
        array, tensor = random_view(rng, dtype)
        dims, keepdim = random_dims(rng, array.ndim), bool(rng.integers(2))
        results = {
            np.sum: tensor.sum(dims, keepdim),
            np.any: tensor.any(dims, keepdim),
            np.all: tensor.all(dims, keepdim),
        }
        if not tensor.is_complex():
            results |= {np.max: tensor.amax(dims or (), keepdim), np.min: tensor.amin(dims or (), keepdim)}
        for function, result in results.items():
            expected = function(array, axis=dims, keepdims=keepdim)
            assert result.shape == expected.shape
            np.testing.assert_array_equal(result.numpy(), expected)
        np.testing.assert_array_equal(tensor.count_nonzero(dims).numpy(), np.count_nonzero(array, axis=dims))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "uint64"])
def test_extremes_are_the_first_of_equals_for_any_layout(dtype):
    rng = np.random.default_rng(1)
    for _ in range(60):
        array, tensor = random_view(rng, dtype)
        for dim in [None, *range(array.ndim)]:
            np.testing.assert_array_equal(tensor.argmax(dim).numpy(), array.argmax(dim))
            np.testing.assert_array_equal(tensor.argmin(dim).numpy(), array.argmin(dim))
            if dim is not None:
                values, indices = tensor.min(dim)
                np.testing.assert_array_equal(values.numpy(), array.min(dim))
                np.testing.assert_array_equal(indices.numpy(), array.argmin(dim))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_statistics_and_norms_match_numpy_for_any_layout(dtype):
    rng = np.random.default_rng(2)
    tolerance = 1e-6 if dtype == "float32" else 1e-12
    for _ in range(40):
        array, tensor = random_view(rng, dtype)
        array = array.astype(np.result_type(array, np.float64))
        dims = random_dims(rng, array.ndim)
        variance, mean = torch.var_mean(tensor, dims, correction=0)
        magnitudes = np.abs(array)
        for result, expected in [
            (tensor.mean(dims), array.mean(dims)),
            (mean, array.mean(dims)),
            (variance, array.var(dims)),
            (tensor.std(dims, unbiased=False), array.std(dims)),
            (tensor.norm(0, dims), (array != 0).sum(dims)),
            (tensor.norm(1, dims), magnitudes.sum(dims)),
            (tensor.norm(2, dims), np.sqrt((magnitudes**2).sum(dims))),
            (tensor.norm(3, dims), np.cbrt((magnitudes**3).sum(dims))),
            (tensor.norm(INF, dims), magnitudes.max(dims)),
            (tensor.norm(-INF, dims), magnitudes.min(dims)),
        ]:
            np.testing.assert_allclose(result.numpy(), expected, rtol=10 * tolerance, atol=tolerance)


@pytest.mark.parametrize("length", [1, 7, 8, 31, 32, 33, 100, 2048, 2049, 5000])
def test_an_extreme_or_a_nan_is_found_wherever_it_is(length):
    for place in {0, length // 3, length - 2 if length > 1 else 0, length - 1}:
        for special in [5.0, NAN]:
            line = torch.zeros(length)
            line[place] = line[-1] = special
            for x, dim in [(line.repeat(3, 1), 1), (line[:, None].repeat(1, 35), 0)]:
                assert set(x.argmax(dim).tolist()) == set((-x).argmin(dim).tolist()) == {place}
                np.testing.assert_array_equal(x.amax(dim).numpy(), special)
                np.testing.assert_array_equal((-x).amin(dim).numpy(), -special)


@pytest.mark.parametrize(("shape", "dim"), [((1 << 22,), 0), ((1 << 20, 3), 0), ((1 << 15, 130), 0), ((3, 1 << 20), 1)])
def test_long_sums_keep_their_accuracy(shape, dim):
    exact = float(np.float32(0.1)) * shape[dim]
    np.testing.assert_allclose(torch.full(shape, 0.1).sum(dim).numpy(), exact, rtol=2e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_once(dtype):
    ones = torch.ones(4096, 3, dtype=dtype)
    assert ones.sum(0).tolist() == [4096] * 3
    assert (ones * 1024).mean().item() == 1024
    assert (ones[:, 0] * 512).norm().item() == 32768


def test_a_large_mean_does_not_swamp_a_small_variance():
    x = torch.tensor([0.0, 1.0], dtype=torch.float64).repeat(5000) + 1e12
    assert x.var(correction=0).item() == pytest.approx(0.25, rel=1e-9)
    assert torch.full((1000,), 0.1).var().item() == 0
    assert torch.tensor([1e20, -1e20]).std().item() == pytest.approx(2**0.5 * 1e20)


def test_a_bool_argument_of_var_is_not_a_dimension():
    x = torch.tensor([[0.0, 2.0]])
    assert x.var(False).item() == 1
    assert x.var(1, True, True).tolist() == [[2]]


def test_the_hash_is_the_xor_of_the_widened_bits():
    array = np.random.default_rng(4).standard_normal((3, 50), np.float32) * 100
    for narrow, wide in [(array, array.astype(np.float64)), (array.astype(np.int16), array.astype(np.int64))]:
        expected = np.bitwise_xor.reduce(wide.view(np.uint64), 1)
        np.testing.assert_array_equal(torch.from_numpy(narrow).hash_tensor(1).numpy(), expected, strict=True)


def test_slices_are_normalised_apart():
    x = torch.tensor([[3.0, 4.0], [0.0, 1.0]])
    assert torch.norm_except_dim(x).tolist() == [[5], [1]]
    assert torch.norm_except_dim(-x[0]).tolist() == [3, 4]
    assert torch.allclose(x.renorm(2, 0, 2.5), torch.tensor([[1.5, 2], [0, 1]]))


def test_dtype_casts_the_elements_first():
    assert torch.tensor([1.5, 1.5]).sum(dtype=torch.int64).item() == 2
    assert torch.tensor([1.5, NAN, 1.5]).nansum(dtype=torch.int64).item() == 2
    assert torch.tensor([100, 100], dtype=torch.int8).sum().item() == 200
    assert torch.tensor([100, 100]).sum(dtype=torch.int8).item() == -56
    assert torch.tensor([1, -1]).sum(dtype=torch.bool).item() is True
    assert torch.tensor([2**62, 2**62]).sum().item() == -(2**63)
    assert torch.tensor([2, 3, 4], dtype=torch.uint8).prod().dtype == torch.int64


def test_nan_can_be_skipped():
    x = torch.tensor([[1.0, NAN, 3.0], [NAN, NAN, NAN]])
    assert x.nansum(1).tolist() == [4, 0]
    np.testing.assert_array_equal(x.nanmean(1).numpy(), [2, NAN])


def test_logsumexp_survives_large_and_infinite_values():
    x = torch.tensor([[1000.0, 1000.0], [-INF, -INF], [INF, -INF]])
    np.testing.assert_allclose(x.logsumexp(1).numpy(), [1000 + math.log(2), -INF, INF])


def test_empty_reductions_give_the_identity():
    x = torch.empty(0, 2)
    assert x.sum(0).tolist() == x.norm(dim=0).tolist() == x.count_nonzero(0).tolist() == [0, 0]
    assert x.prod(0).tolist() == [1, 1]
    assert x.logsumexp(0).tolist() == [-INF, -INF]
    assert x.all()
    assert not x.any()
    assert x.mean().isnan()
    assert x.amax(1).shape == (0,)
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert x.var().isnan()


def test_an_empty_list_of_dims_means_all_except_to_any_and_all():
    x = torch.tensor([[0.0, 2.0]])
    assert x.sum(()).shape == x.amax(()).shape == ()
    assert x.any(()).tolist() == x.all(()).tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: torch.ones(2).sum(1), IndexError, "Dimension out of range"),
        (lambda: torch.ones(2, 2).sum((0, -2)), RuntimeError, "appears multiple times"),
        (lambda: torch.ones(2, dtype=torch.int64).mean(), RuntimeError, "could not infer output dtype"),
        (lambda: torch.ones(2, dtype=torch.int64).var(), RuntimeError, "only support floating point"),
        (lambda: torch.empty(0).max(), RuntimeError, "Expected reduction dim to be specified"),
        (lambda: torch.empty(0, 2).max(0), IndexError, "non-zero size"),
        (lambda: torch.empty(0).argmin(), IndexError, "Expected reduction dim to be specified"),
        (lambda: torch.ones(2, dtype=torch.complex64).argmax(), RuntimeError, "complex"),
        (lambda: torch.empty(0).norm(INF), RuntimeError, "does not have an identity"),
        (lambda: torch.ones(2).norm(dtype=torch.float16), RuntimeError, "without narrowing"),
        (lambda: torch.linalg.norm(torch.ones(2, 2, 2), 1), RuntimeError, "must be 1D or 2D"),
        (lambda: torch.linalg.matrix_norm(torch.ones(2, 2), 3), RuntimeError, "Order 3 not supported"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_matrix_norms_match_numpy():
    array = np.random.default_rng(3).standard_normal((3, 4, 5))
    for order, dims, keepdim in itertools.product([None, "fro", 1, -1, INF, -INF], [(1, 2), (2, 0)], [False, True]):
        result = torch.linalg.norm(torch.from_numpy(array), order, dims, keepdim)
        np.testing.assert_allclose(result.numpy(), np.linalg.norm(array, order, dims, keepdim), strict=True)


def test_equal_compares_shapes_and_values():
    x = torch.tensor([1.0, 2.0])
    assert torch.equal(x, x.long())
    assert not torch.equal(x, x[None])
    assert not torch.equal(x * NAN, x * NAN)
    assert torch.allclose(x, x + 1e-6)
    assert not torch.allclose(x, x + 1e-3)
    assert torch.allclose(x * NAN, x * NAN, equal_nan=True)


SMOOTH = {
    "sum": lambda x: x.sum((0, 2)),
    "mean": lambda x: x.mean(-1, True) + x.mean(),
    "prod": lambda x: x.prod(1) + x.prod(),
    "var": lambda x: x.var((0, 1), correction=2),
    "std_mean": lambda x: torch.std_mean(x, 1),
    "logsumexp": lambda x: x.logsumexp((1, 2)),
    **{f"norm {order}": lambda x, order=order: x.norm(order, 1) for order in [0.5, 1, 2, 3, -1, INF, -INF]},
}
REAL_ONLY = {
    "nanmean": lambda x: x.nanmean(0),
    "amax": lambda x: x.amax((0, 2)) + x.min(),
    "max": lambda x: x.max(1).values,
    "renorm": lambda x: x.renorm(2, 1, 2.0),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, torch.float64) for name in SMOOTH | REAL_ONLY), *((name, torch.complex128) for name in SMOOTH)],
)
def test_gradients_are_right_to_second_order(name, dtype):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 2, dtype=dtype, requires_grad=True)
    function = (SMOOTH | REAL_ONLY)[name]
    assert torch.autograd.gradcheck(function, (x,))
    assert torch.autograd.gradgradcheck(function, (x,))


def test_the_gradient_of_a_product_is_right_at_zeros():
    x = torch.tensor([[2.0, 3, 4], [2, 0, 4], [0, 3, 0]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(x.prod(1).sum(), x)[0].tolist() == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]
    assert torch.autograd.gradgradcheck(lambda x: x.prod(1), (x,))


@pytest.mark.parametrize("order", [0, 0.5, 1, 2, 3, INF, -1])
def test_the_gradient_of_a_norm_is_zero_at_zero(order):
    x = torch.zeros(3, requires_grad=True)
    assert torch.autograd.grad(x.norm(order), x)[0].tolist() == [0, 0, 0]


def test_the_gradient_of_the_deviation_of_a_constant_is_zero():
    x = torch.ones(3, requires_grad=True)
    assert torch.autograd.grad(x.std(), x)[0].tolist() == [0, 0, 0]


def test_ties_share_a_gradient_unless_an_index_is_chosen():
    x = torch.tensor([1.0, 3.0, 3.0], requires_grad=True)
    assert torch.autograd.grad(x.max(), x)[0].tolist() == [0, 0.5, 0.5]
    assert torch.autograd.grad(x.amax(0), x)[0].tolist() == [0, 0.5, 0.5]
    assert torch.autograd.grad(x.max(0).values, x)[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("place", [0, 50_000, -1])
def test_equal_finds_one_difference_anywhere_in_a_large_tensor(place):
    a, b = torch.zeros(1000, 100), torch.zeros(1000, 100)
    assert torch.equal(a, b)
    b.view(-1)[place] = 1
    assert not torch.equal(a, b)
