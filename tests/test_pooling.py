import itertools
import math
import random

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F


def random_input(rng, rank, smallest):
    sizes = [n + rng.randrange(rng.choice([2, (70, 22, 5)[rank - 1]])) for n in smallest]
    x = torch.randint(-4, 5, (rng.choice([1, 2]), rng.choice([1, 3, 18]), *sizes))
    x = x.to(rng.choice([torch.float32, torch.float64]))
    if rank > 1 and rng.random() < 0.3:
        return x.contiguous(memory_format=torch.channels_last if rank == 2 else torch.channels_last_3d)
    return rng.choice([x, x, x[0], x.mT.contiguous().mT])


def sliding_windows(size, taps, stride, padding, dilation, ceil_mode):
    """The positions that each output reads, counting the padding but not what lies beyond it."""
    count = (math.ceil if ceil_mode else math.floor)((size + 2 * padding - dilation * (taps - 1) - 1) / stride) + 1
    starts = [start for start in range(-padding, count * stride - padding, stride) if start < size]
    return [range(start, min(start + taps * dilation, size + padding), dilation) for start in starts]


def adaptive_windows(size, count):
    return [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def random_case(seed, may_dilate):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([1, 2, 2, 3])
    if seed % 4 == 0:
        x = random_input(rng, rank, [1] * rank)
        counts = [rng.randint(1, 7) for _ in range(rank)]
        return (
            x,
            "adaptive_",
            [counts],
            list(map(adaptive_windows, x.shape[-rank:], counts)),
        )
    taps, stride = ([rng.randint(1, 4) for _ in range(rank)] for _ in range(2))
    padding = [rng.randint(0, k // 2) for k in taps]
    dilation = [rng.choice([1, 1, 2]) if may_dilate else 1 for _ in taps]
    ceil_mode = rng.random() < 0.5
    x = random_input(rng, rank, [k * d for k, d in zip(taps, dilation, strict=True)])
    windows = list(
        map(
            sliding_windows,
            x.shape[-rank:],
            taps,
            stride,
            padding,
            dilation,
            [ceil_mode] * rank,
        )
    )
    return x, "", [taps, stride, padding, *[dilation] * may_dilate, ceil_mode], windows


def flat_indices(sizes, window):
    inside = [[i for i in positions if 0 <= i < size] for size, positions in zip(sizes, window, strict=True)]
    return np.ravel_multi_index(np.ix_(*inside), tuple(sizes)).ravel()


def as_planes(tensor, rank):
    return tensor.detach().double().numpy().reshape(-1, math.prod(tensor.shape[-rank:]))


@pytest.mark.parametrize("seed", range(100))
def test_max_pooling_finds_the_first_maximum_and_sends_the_gradient_there(seed):
    x, prefix, arguments, windows = random_case(seed, may_dilate=True)
    rank = len(windows)
    pool = getattr(F, f"{prefix}max_pool{rank}d")
    planes = as_planes(x, rank)
    places = [flat_indices(x.shape[-rank:], window) for window in itertools.product(*windows)]
    expected = np.stack([flat[planes[:, flat].argmax(1)] for flat in places], 1)

    np.testing.assert_array_equal(as_planes(pool(x, *arguments), rank), np.take_along_axis(planes, expected, 1))
    out, indices = pool(x.requires_grad_(), *arguments, return_indices=True)
    assert out.shape[-rank:] == tuple(map(len, windows))
    np.testing.assert_array_equal(as_planes(indices, rank), expected)
    np.testing.assert_array_equal(as_planes(out, rank), np.take_along_axis(planes, expected, 1))

    out.backward(out.detach())
    wins = np.stack([np.bincount(row, minlength=planes.shape[1]) for row in expected])
    np.testing.assert_array_equal(as_planes(x.grad, rank), wins * planes)


@pytest.mark.parametrize("seed", range(100))
def test_average_pooling_and_its_gradient_match_a_matrix(seed):
    x, prefix, arguments, windows = random_case(seed, may_dilate=False)
    rank = len(windows)
    counts_padding = seed % 2 == 1
    out = getattr(F, f"{prefix}avg_pool{rank}d")(x.requires_grad_(), *arguments, *[counts_padding] * (not prefix))
    out.backward(out.detach())

    matrix = np.zeros((math.prod(map(len, windows)), math.prod(x.shape[-rank:])))
    for row, window in zip(matrix, itertools.product(*windows), strict=True):
        flat = flat_indices(x.shape[-rank:], window)
        row[flat] = 1 / (math.prod(map(len, window)) if counts_padding else len(flat))
    tolerance = 50 * torch.finfo(x.dtype).eps
    expected = as_planes(x, rank) @ matrix.T
    np.testing.assert_allclose(as_planes(out, rank), expected, tolerance, tolerance)
    np.testing.assert_allclose(as_planes(x.grad, rank), expected @ matrix, tolerance, tolerance)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x, **more: F.max_pool1d(x, 2, **more),
        lambda x, **more: F.adaptive_max_pool1d(x, 3, **more),
    ],
)
def test_nan_wins_and_minus_infinity_still_has_an_index(pool):
    x = torch.tensor([[math.nan, 1, -math.inf, -math.inf, math.nan, math.nan]])
    out, indices = pool(x, return_indices=True)
    assert indices.tolist() == [[0, 2, 5]]
    for result in (out, pool(x)):
        np.testing.assert_array_equal(result.numpy(), [[math.nan, -math.inf, math.nan]])


def test_integers_pool_in_their_own_dtype():
    assert F.max_pool2d(torch.tensor([[[2**62 + 1, 2**62]]]), (1, 2)).tolist() == [[[2**62 + 1]]]
    assert F.max_pool2d(torch.tensor([[[-5, -7]]], dtype=torch.int8), 3, 1, 1).tolist() == [[[-5, -5]]]
    assert F.avg_pool2d(torch.tensor([[[-3, -4, 3, 4]]]), (1, 2)).tolist() == [[[-3, 3]]]


def test_a_divisor_overrides_the_count():
    assert F.avg_pool2d(torch.ones(1, 2, 2), 2, divisor_override=8).tolist() == [[[0.5]]]


def test_unpooling_puts_the_maxima_back():
    x = torch.tensor([[[1.0, 2, 8, 4], [5, 6, 7, 3]]])
    assert F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2).tolist() == [[[0, 0, 8, 0], [0, 6, 0, 0]]]


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.adaptive_max_pool3d(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(4, 5)),
        lambda x: F.avg_pool2d(x, 3, 2, 1, True, False),
        lambda x: F.adaptive_avg_pool2d(x, (3, 2)),
    ],
)
def test_gradients_are_right_to_second_order(pool):
    torch.manual_seed(0)
    x = torch.randn(1, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(pool, [x])
    assert torch.autograd.gradgradcheck(pool, [x])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.max_pool2d(x, 6), "Output size is too small"),
        (lambda x: F.max_pool2d(x, 2, 0), "stride should not be zero"),
        (lambda x: F.max_pool2d(x, 2, 1, 2), "pad should be at most half"),
        (
            lambda x: F.max_pool2d(x, (2, 2, 2)),
            "kernel_size must either be a single int",
        ),
        (lambda x: F.max_pool2d(x[0, 0], 2), "3D or 4D"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), "divisor must be not zero"),
        (lambda x: F.adaptive_avg_pool2d(x, (-1, 2)), "greater than or equal to 0"),
        (lambda x: F.adaptive_max_pool2d(x[..., :0], 2), "non-zero size"),
        (lambda x: F.max_unpool2d(x, x.long() * 100, 2), "invalid max index: 100"),
        (lambda x: F.max_unpool2d(x, -x.long(), 2), "invalid max index: -1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(2, 4, 5, 5))
