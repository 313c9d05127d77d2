import math

import numpy as np
import pytest

import rushlight as torch

NAN, INF = float("nan"), float("inf")
SHAPES = [(1,), (9,), (7, 5), (3, 300), (2, 5, 3), (130, 515), (0, 3)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "bool", "complex64"])
@pytest.mark.parametrize("shape", SHAPES)
def test_running_sums_and_products_match_numpy(shape, dtype):
    array = np.random.default_rng(0).choice([-1, 1, 1, 0], shape, p=[0.33, 0.33, 0.33, 0.01]).astype(dtype)
    for view in [array, array.T]:
        for dim in range(len(shape)):
            np.testing.assert_array_equal(torch.from_numpy(view).cumsum(dim).numpy(), view.cumsum(dim), strict=True)
            np.testing.assert_array_equal(torch.from_numpy(view).cumprod(dim).numpy(), view.cumprod(dim), strict=True)


@pytest.mark.parametrize("shape", [(100_003,), (11, 1003), (16, 64)])
def test_a_running_sum_of_floats_is_that_of_doubles_rounded_once(shape):
    array = np.random.default_rng(1).random(shape, np.float32)
    for dim in range(len(shape)):
        expected = array.cumsum(dim, np.float64).astype(np.float32)
        np.testing.assert_array_equal(torch.from_numpy(array).cumsum(dim).numpy(), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_running_extremes_and_logsumexp_match_numpy(shape):
    array = np.random.default_rng(2).standard_normal(shape) * 500
    x = torch.from_numpy(array)
    for dim in range(len(shape)):
        for (values, indices), function in [(x.cummax(dim), np.maximum), (x.cummin(dim), np.minimum)]:
            np.testing.assert_array_equal(values.numpy(), function.accumulate(array, dim))
            np.testing.assert_array_equal(values.numpy(), np.take_along_axis(array, indices.numpy(), dim))
        np.testing.assert_allclose(x.logcumsumexp(dim).numpy(), np.logaddexp.accumulate(array, dim))


def test_a_running_extreme_is_the_last_of_equals_and_keeps_nan():
    values, indices = torch.tensor([1, 1, 0, NAN, 2, NAN]).cummax(0)
    np.testing.assert_array_equal(values.numpy(), [1, 1, 1, NAN, NAN, NAN])
    assert indices.tolist() == [0, 1, 1, 3, 3, 5]


def test_logcumsumexp_survives_infinities():
    result = torch.tensor([-INF, -INF, 0, 0, INF, INF]).logcumsumexp(0)
    np.testing.assert_allclose(result.numpy(), [-INF, -INF, 0, math.log(2), INF, INF])


def test_a_scan_in_place_keeps_its_dtype():
    x = torch.tensor([1, 2, 3], dtype=torch.int32)
    assert x.cumsum_(0) is x
    assert (x.tolist(), x.dtype) == ([1, 3, 6], torch.int32)


def test_a_number_is_its_own_scan():
    x = torch.tensor(2.0, requires_grad=True)
    results = [x.cumsum(0), x.cumprod(-1), x.logcumsumexp(0), x.cummax(0).values]
    assert [result.item() for result in results] == [2] * 4
    assert torch.autograd.grad(sum(results), x)[0].item() == 4


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, torch.float64) for name in ["cumsum", "cumprod", "logcumsumexp", "cummax", "cummin"]),
        *((name, torch.complex128) for name in ["cumsum", "cumprod", "logcumsumexp"]),
    ],
)
@pytest.mark.parametrize("dim", [0, -1])
def test_gradients_are_right_to_second_order(name, dtype, dim):
    def function(x):
        result = getattr(x, name)(dim)
        return result[0] if isinstance(result, tuple) else result

    torch.manual_seed(0)
    x = torch.randn(2, 5, dtype=dtype, requires_grad=True)
    assert torch.autograd.gradcheck(function, (x,))
    assert torch.autograd.gradgradcheck(function, (x,))


def test_the_gradient_of_a_running_product_is_right_at_zeros():
    rows = [[2, 3, 4, 5, 6], [0, 3, 4, 5, 6], [2, 0, 4, 0, 6], [2, 3, 4, 5, 0]]
    x = torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: x.cumprod(1), (x,))
    assert torch.autograd.gradgradcheck(lambda x: x.cumprod(1), (x,))
