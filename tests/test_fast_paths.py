"""Each shortcut gives what the general path does, bit for bit."""

import itertools
import operator

import numpy as np
import pytest

import rushlight as torch

ARITHMETIC = [torch.add, torch.sub, torch.mul, torch.maximum, torch.minimum, torch.gt, torch.eq]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


def any_bits(dtype, *shape):
    generator = torch.Generator().manual_seed(sum(shape))
    data = torch.randint(256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8, generator=generator)
    return data.view(dtype)


def spaced(tensor):
    """The same values with gaps between them, which no shortcut takes."""
    return torch.stack([tensor, tensor], -1)[..., 0] if isinstance(tensor, torch.Tensor) else tensor


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(actual.contiguous().view(torch.uint8), expected.contiguous().view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.float16, torch.bfloat16])
def test_narrow_types_compute_as_their_compute_type_does(dtype):
    a, b = any_bits(dtype, 9, 333), any_bits(dtype, 10, 333)[1:]
    functions = ARITHMETIC + ([torch.div, torch.copysign] if dtype.is_floating_point else BITWISE)
    if dtype.is_floating_point:
        a, b = a.nan_to_num(3.0, float("inf"), float("-inf")), b.nan_to_num(-0.0, float("inf"), float("-inf"))
    for function, other in itertools.product(functions, [b, b[0], b[:, :1], b[0, 0], torch.tensor(3)]):
        assert_same_bits(function(a, other), function(spaced(a), spaced(other)))
    for function in (torch.neg, torch.abs, torch.relu, torch.square, lambda x: x.clamp(3, 90)):
        assert_same_bits(function(a), function(spaced(a)))
    assert_same_bits(a.clone().add_(b, alpha=3), spaced(a).add_(b, alpha=3))


@pytest.mark.parametrize("number", [-1, 127, 128, 255, 256, 1000])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
def test_a_byte_is_compared_with_a_number_that_it_cannot_hold(dtype, number):
    a = any_bits(dtype, 500)
    np.testing.assert_array_equal((a < number).numpy(), a.numpy().astype(int) < number)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_number_is_not_rounded_to_a_half_type_before_it_is_used(dtype):
    a = torch.linspace(-9, 9, 500).to(dtype)
    assert_same_bits(a * 0.1003, (a.float() * 0.1003).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_small_calls_agree_with_planned_ones(dtype):
    a, b = torch.randn(2, 2, 3, 5, dtype=dtype)
    others = [b, b[0], b[0, 0], b[0, 0, 0], b[0, 0, :1], b[:, :1], b[0, 0, 0].half(), 3, 0.1, 2**60 + 1, True]
    for function, other in itertools.product([torch.add, torch.mul, torch.div, torch.lt], others):
        assert_same_bits(function(a, other), function(spaced(a), other))


def test_results_too_large_for_the_caches_are_whole_at_any_offset():
    array = np.arange((1 << 23) + 1001, dtype=np.float32)
    x, out = torch.from_numpy(array), torch.empty(len(array) + 1)
    assert np.array_equal((x * 2).numpy(), array * 2)
    assert np.array_equal(x.int().numpy(), array.astype(np.int32))
    assert np.array_equal(torch.neg(x, out=out[1:]).numpy(), -array)


@pytest.mark.parametrize("shape", [(), (7,), (4, 5), (1, 9, 1), (16, 3, 5), (17, 40)])
def test_small_reductions_over_every_set_of_dimensions(shape):
    x = torch.randn(shape)
    for count, function in itertools.product(range(1, len(shape) + 1), [torch.sum, torch.amax]):
        for dims in itertools.combinations(range(len(shape)), count):
            expected = getattr(np, function.__name__)(x.double().numpy(), dims)
            np.testing.assert_allclose(function(x, dims).numpy(), expected, atol=1e-5)
    assert x.argmax() == x.numpy().argmax()


def test_copies_with_several_short_dimensions():
    array = np.arange(700 * 2 * 3 * 4, dtype=np.float32).reshape(700, 2, 3, 4)
    for order in itertools.permutations(range(4)):
        permuted = torch.from_numpy(array).permute(order)
        np.testing.assert_array_equal(permuted.contiguous().numpy(), array.transpose(order))
        np.testing.assert_array_equal(
            (permuted[..., :1] + permuted).numpy(), (t := array.transpose(order))[..., :1] + t
        )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_flipping_rows_of_each_item_size(dtype):
    array = np.arange(3 * 77).astype(dtype).reshape(3, 77)
    np.testing.assert_array_equal(torch.from_numpy(array).flip(1).numpy(), array[:, ::-1])


@pytest.mark.parametrize("rows", [1500, 20000])
def test_updates_of_short_rows_keep_their_order(rows):
    values, index = torch.randn(rows, 4), torch.tensor([2, 0, 2, 2])
    added = torch.zeros(rows, 3).index_add(1, index, values)
    assert_same_bits(added[:, 2], values[:, 0] + values[:, 2] + values[:, 3])
    assert_same_bits(torch.zeros(rows, 3).index_copy(1, index, values)[:, 2], values[:, 3])


def test_a_subscript_taken_in_one_step_is_the_view_that_operators_give():
    plain, recorded = (torch.arange(60.0).view(3, 4, 5).requires_grad_(each) for each in (False, True))
    items = [0, -1, slice(None), slice(1, None), slice(None, -1, 2), slice(7, 2), slice(-9, 9, 3)]
    for index in itertools.chain(*(itertools.product(items, repeat=count) for count in range(4))):
        view, expected = plain[index], recorded[index]
        assert (view.shape, view.stride()) == (expected.shape, expected.stride())
        assert view.storage_offset() == expected.storage_offset()
        assert view._base is plain._base


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (5, 2), (2, 5), (10, 10)])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_small_qr_follows_lapack(shape, scale):
    matrices = np.random.default_rng(0).standard_normal((4, *shape)) * scale
    matrices[1], matrices[2, :, 0] = np.triu(matrices[1]), 0
    for mode in ("reduced", "complete"):
        q, r = torch.linalg.qr(torch.from_numpy(matrices), mode)
        expected = np.linalg.qr(matrices, mode)
        np.testing.assert_allclose(q.numpy(), expected[0], atol=1e-13)
        np.testing.assert_allclose(r.numpy() / scale, expected[1] / scale, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_to_any_number_of_decimals(dtype):
    for decimals in range(-20, 21):
        x = (np.random.default_rng(0).uniform(-99, 99, 50) * 10.0**-decimals).astype(dtype)
        scale = dtype(10.0 ** abs(decimals))
        expected = np.round(x * scale) / scale if decimals >= 0 else np.round(x / scale) * scale
        np.testing.assert_array_equal(torch.from_numpy(x).round(decimals=decimals).numpy(), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nextafter_at_the_edges(dtype):
    limits = np.finfo(dtype)
    edges = np.array([0, 1, limits.smallest_subnormal, limits.tiny, limits.max, np.inf], dtype)
    x, target = np.meshgrid(*[np.concatenate([edges, -edges])] * 2)
    with np.errstate(all="ignore"):
        assert_same_bits(torch.nextafter(torch.tensor(x), torch.tensor(target)), torch.tensor(np.nextafter(x, target)))
