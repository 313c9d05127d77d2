import itertools
import random

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.nn import functional as F


def counting(*shape, dtype=torch.float64):
    return torch.arange(int(np.prod(shape))).to(dtype).reshape(shape)


def with_part(array, where, values):
    result = array.copy()
    result[where] = values
    return result


def shuffled_pixels(a):
    return a.reshape(1, 2, 2, 2, 3).transpose(0, 3, 1, 4, 2).reshape(1, 4, 6)


# Each takes a tensor or an array of shape (2, 3, 4).
OPERATIONS = {
    "cat": (lambda x: torch.cat([x, x[:, :1], x[:, :0]], -2), lambda a: np.concatenate([a, a[:, :1]], 1)),
    "stack": (lambda x: torch.stack([x[0], x[1]], 1), lambda a: np.stack([a[0], a[1]], 1)),
    "stack last": (lambda x: torch.stack([x[0], x[1]], -1), lambda a: np.stack([a[0], a[1]], -1)),
    "hstack": (lambda x: torch.hstack([x[0, 0], x[1, 1, 1]]), lambda a: np.hstack([a[0, 0], a[1, 1, 1]])),
    "vstack": (lambda x: torch.vstack([x[0, 0], x[1]]), lambda a: np.vstack([a[0, 0], a[1]])),
    "dstack": (lambda x: torch.dstack([x, x[..., 0]]), lambda a: np.dstack([a, a[..., 0]])),
    "columns": (lambda x: torch.column_stack([x[0], x[1, :, 0]]), lambda a: np.column_stack([a[0], a[1, :, 0]])),
    "block_diag": (
        lambda x: torch.block_diag(x[0], x[1, 0]),
        lambda a: np.block([[a[0], 0 * a[0]], [0 * a[1, 0], a[1, 0]]]),
    ),
    "repeat": (lambda x: x[:1].repeat(2, 2, 1, 2), lambda a: np.tile(a[:1], (2, 2, 1, 2))),
    "tile": (lambda x: x.tile(2), lambda a: np.tile(a, 2)),
    "meshgrid": (
        lambda x: torch.stack(torch.meshgrid(x[0, 0], x[1, :, 0], indexing="xy")),
        lambda a: np.stack(np.meshgrid(a[0, 0], a[1, :, 0])),
    ),
    "cartesian_prod": (
        lambda x: torch.cartesian_prod(x[0, 0], x[:, 1, 1]),
        lambda a: np.array(list(itertools.product(a[0, 0], a[:, 1, 1]))),
    ),
    "sum_to_size": (lambda x: x.sum_to_size(3, 1), lambda a: a.sum((0, 2))[:, None]),
    "flip": (lambda x: x.flip(0, -1), lambda a: a[::-1, :, ::-1]),
    "rot90": (lambda x: x.rot90(1, (2, 1)), lambda a: np.rot90(a, 1, (2, 1))),
    "rot90 back": (lambda x: x.rot90(-1), lambda a: np.rot90(a, -1)),
    "roll": (lambda x: x.roll((7, -1, 2), (2, 1, 0)), lambda a: np.roll(a, (7, -1, 2), (2, 1, 0))),
    "roll flat": (lambda x: x.roll(5), lambda a: np.roll(a, 5)),
    "pixel_shuffle": (lambda x: torch.pixel_shuffle(x.reshape(4, 2, 3), 2), shuffled_pixels),
    "pixel_unshuffle": (
        lambda x: torch.pixel_unshuffle(x.reshape(1, 4, 6), 2),
        lambda a: np.stack([a.reshape(4, 6)[i::2, j::2] for i in (0, 1) for j in (0, 1)]),
    ),
    "channel_shuffle": (
        lambda x: torch.channel_shuffle(x.reshape(2, 6, 2), 2),
        lambda a: a.reshape(2, 6, 2)[:, [0, 3, 1, 4, 2, 5]],
    ),
    "tril": (lambda x: x.tril(-1), lambda a: np.tril(a, -1)),
    "triu": (lambda x: x.clone().triu_(2), lambda a: np.triu(a, 2)),
    "diag of a vector": (lambda x: x[0, 1].diag(-2), lambda a: np.diag(a[0, 1], -2)),
    "diag of a matrix": (lambda x: x[1].diag(1), lambda a: np.diag(a[1], 1)),
    "diag_embed": (lambda x: x[0].diag_embed(1, 2, 0), lambda a: np.stack([np.diag(row, -1) for row in a[0]], 1)),
    "fill_diagonal_": (
        lambda x: x.reshape(8, 3).clone().fill_diagonal_(-1, wrap=True),
        lambda a: with_part(a.reshape(8, 3), ([0, 1, 2, 4, 5, 6], [0, 1, 2] * 2), -1),
    ),
    "trace": (lambda x: x[1].trace(), lambda a: np.asarray(a[1].trace())),
    "diff": (lambda x: x.diff(2, 1, prepend=x[:, 2:]), lambda a: np.diff(a, 2, 1, prepend=a[:, 2:])),
    "constant pad": (
        lambda x: F.pad(x, (2, -1, 0, 1), value=7),
        lambda a: np.pad(a[..., :-1], [(0, 0), (0, 1), (2, 0)], constant_values=7),
    ),
    "reflect": (lambda x: F.pad(x, (3, 1, 0, 2), "reflect"), lambda a: np.pad(a, [(0, 0), (0, 2), (3, 1)], "reflect")),
    "replicate": (lambda x: F.pad(x, (5, 1, 2, 0), "replicate"), lambda a: np.pad(a, [(0, 0), (2, 0), (5, 1)], "edge")),
    "circular": (lambda x: F.pad(x, (4, 1, 0, 2), "circular"), lambda a: np.pad(a, [(0, 0), (0, 2), (4, 1)], "wrap")),
    "select_scatter": (lambda x: x[0].select_scatter(x[1, 0], 0, -1), lambda a: with_part(a[0], -1, a[1, 0])),
    "slice_scatter": (
        lambda x: x[0].slice_scatter(x[1, :2], 0, step=2),
        lambda a: with_part(a[0], slice(None, None, 2), a[1, :2]),
    ),
    "diagonal_scatter": (
        lambda x: x[0].diagonal_scatter(x[1, :, 0], 1),
        lambda a: with_part(a[0], ([0, 1, 2], [1, 2, 3]), a[1, :, 0]),
    ),
    "as_strided_scatter": (
        lambda x: x[1].flatten().clone().as_strided_scatter(x[0, 0], (4,), (3,), 1),
        lambda a: with_part(a[1].ravel(), slice(1, None, 3), a[0, 0]),
    ),
    "transpose_copy": (lambda x: torch.transpose_copy(x, 0, 2), lambda a: a.T),
}
SOURCES = {
    "contiguous": lambda: counting(2, 3, 4),
    "transposed": lambda: counting(4, 3, 2).permute(2, 1, 0),
    "reversed": lambda: counting(2, 3, 8)[::-1, :, ::-2],
    "conjugate": lambda: (counting(2, 3, 4) * (1 + 2j)).conj(),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_result_has_numpys_values_and_its_own_memory(name, source):
    ours, numpys = OPERATIONS[name]
    x = SOURCES[source]()
    expected = numpys(x.resolve_conj().numpy().copy())

    result = ours(x)
    x.zero_()

    np.testing.assert_array_equal(result.resolve_conj().numpy(), expected, strict=True)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_result_differentiates_twice(name):
    x = counting(2, 3, 4).requires_grad_()
    assert gradcheck(OPERATIONS[name][0], (x,))
    assert gradgradcheck(OPERATIONS[name][0], (x,))


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_meta_result_has_the_same_layout(name):
    real, meta = (OPERATIONS[name][0](torch.zeros(2, 3, 4, device=device)) for device in ("cpu", "meta"))
    assert (meta.shape, meta.stride(), meta.device.type) == (real.shape, real.stride(), "meta")


@pytest.mark.parametrize("seed", range(40))
def test_cat_joins_any_mix_of_sizes_layouts_and_dtypes(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 5, 23]) for _ in range(4)]
    dim = rng.randrange(4)
    dtypes = rng.sample([torch.uint8, torch.int16, torch.float64, torch.complex128], rng.choice([1, 1, 2]))
    orders = rng.sample([(0, 1, 2, 3), (0, 2, 3, 1), (3, 1, 0, 2)], rng.choice([1, 1, 2]))
    tensors = []
    for _ in range(rng.randint(1, 10)):
        shape[dim] = rng.choice([0, 1, 2, 40])
        values = np.random.default_rng(rng.getrandbits(32)).integers(256, size=shape)
        tensors.append(torch.empty_permuted(shape, rng.choice(orders), dtype=rng.choice(dtypes)))
        tensors[-1].copy_(torch.tensor(values))

    expected = np.concatenate([x.numpy() for x in tensors], dim)
    np.testing.assert_array_equal(torch.cat(tensors, dim).numpy(), expected, strict=True)


def test_cat_takes_only_the_dtype_from_an_empty_vector():
    nothing, x = (torch.empty(0, dtype=torch.float64, requires_grad=True), torch.ones(2, 2, requires_grad=True))
    joined = torch.cat([nothing, x], 1)
    joined.sum().backward()
    assert (joined.shape, joined.dtype) == ((2, 2), torch.float64)
    assert (nothing.grad.shape, x.grad.dtype) == ((0,), torch.float32)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: torch.cat([x, x], 1),
        lambda x: x.flip(2),
        lambda x: x.roll(1, 3),
        lambda x: F.pad(x, (1, 1)),
        lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
        lambda x: torch.pixel_shuffle(x, 2),
        lambda x: torch.channel_shuffle(x, 2),
    ],
)
def test_channels_last_images_stay_so(operation):
    x = counting(2, 8, 3, 4)
    result = operation(x.contiguous(memory_format=torch.channels_last))
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert result.tolist() == operation(x).tolist()


@pytest.mark.parametrize(("mode", "numpys"), [("reflect", "reflect"), ("replicate", "edge")])
def test_negative_padding_crops_the_padded_result(mode, numpys):
    x = counting(1, 5)
    padded = np.pad(x.numpy()[0], 4, numpys)
    for before, after in itertools.product(range(-7, 5), repeat=2):
        if before + 5 + after > 0:
            assert F.pad(x, (before, after), mode)[0].tolist() == padded[4 - before : 9 + after].tolist()


def test_extreme_diagonals_keep_all_or_nothing():
    x = torch.ones(2, 3)
    assert x.tril(2**63 - 1).tolist() == x.triu(-(2**63)).tolist() == x.tolist()
    assert x.triu(2**63 - 1).tolist() == x.tril(-(2**63)).tolist() == (0 * x).tolist()
    assert x.diagonal(-(2**63)).shape == x.diagonal(2**63 - 1).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: torch.cat([]), ValueError, "non-empty list"),
        (lambda x: torch.cat([x, x.t()]), RuntimeError, "Expected size 3 but got size 2 for tensor number 1"),
        (lambda x: torch.cat([x, x[0]]), RuntimeError, "same number of dimensions"),
        (lambda x: torch.cat([x[0, 0]]), RuntimeError, "zero-dimensional"),
        (lambda x: torch.cat([x], 2), IndexError, "Dimension out of range"),
        (lambda x: torch.stack([x, x[:1]]), RuntimeError, "equal size"),
        (lambda x: x.repeat(2**63 - 1, 1), RuntimeError, "overflowed"),
        (lambda x: x.flip(1, -1), RuntimeError, "multiple times"),
        (lambda x: x.roll((1, 1), 0), RuntimeError, "must align"),
        (lambda x: x.diag_embed(2**63 - 1), RuntimeError, "overflowed"),
        (lambda x: F.pad(x, (-2, -2)), RuntimeError, "negative output size"),
        (lambda x: F.pad(x, (2**63 - 1, 2**63 - 1)), RuntimeError, "overflowed"),
        (lambda x: F.pad(x, (3, 0), "reflect"), RuntimeError, "less than the corresponding input dimension"),
        (lambda x: F.pad(x, (4, 0), "circular"), RuntimeError, "more than once"),
        (lambda x: F.pad(x[:, :0], (1, 1), "replicate"), RuntimeError, "non-zero dimensions"),
        (lambda x: F.pad(x, (1, 1), "mirror"), NotImplementedError, "padding mode mirror"),
        (lambda x: x.select_scatter(x[0, :1], 0, 0), RuntimeError, "size equal to the slice"),
    ],
)
def test_an_impossible_result_raises(call, error, words):
    with pytest.raises(error, match=words):
        call(torch.zeros(2, 3))
