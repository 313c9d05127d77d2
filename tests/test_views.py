import itertools
import random

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck


def counting(*shape, dtype=torch.float64):
    return torch.arange(int(np.prod(shape))).to(dtype).reshape(shape).clone()


def windows(array, dim, size, step):
    every = np.lib.stride_tricks.sliding_window_view(array, size, dim)
    return every[(slice(None),) * dim + (slice(None, None, step),)]


# Each takes a tensor or an array of shape (2, 3, 4).
VIEWS = {
    "view": (lambda x: x.view(-1, 2, 3), lambda a: a.reshape(-1, 2, 3)),
    "flatten": (lambda x: x.flatten(1), lambda a: a.reshape(2, 12)),
    "unflatten": (lambda x: x.transpose(0, 2).unflatten(0, (2, -1)), lambda a: a.T.reshape(2, 2, 3, 2)),
    "ravel": (torch.ravel, np.ravel),
    "squeeze": (lambda x: x[:1, :, :1].squeeze(), lambda a: a[0, :, 0]),
    "squeeze some": (lambda x: x[:1, :, :1].squeeze((1, -1)), lambda a: a[:1, :, 0]),
    "unsqueeze": (lambda x: x.unsqueeze(-2), lambda a: a[:, :, None]),
    "atleast_3d": (lambda x: torch.atleast_3d(x[0, 1]), lambda a: np.atleast_3d(a[0, 1])),
    "permute": (lambda x: x.permute(2, 0, -2), lambda a: a.transpose(2, 0, 1)),
    "movedim": (lambda x: x.movedim((0, 2), (1, 0)), lambda a: np.moveaxis(a, (0, 2), (1, 0))),
    "mT": (lambda x: x.mT, lambda a: a.swapaxes(1, 2)),
    "expand": (lambda x: x[:, :1].expand(2, -1, 5, 4), lambda a: np.broadcast_to(a[:, :1], (2, 2, 5, 4))),
    "select": (lambda x: x.select(1, -1), lambda a: a[:, -1]),
    "narrow": (lambda x: x.narrow(2, -3, 2), lambda a: a[..., 1:3]),
    "reversed": (lambda x: x[::-1, :, 3:0:-2], lambda a: a[::-1, :, 3:0:-2]),
    "diagonal above": (lambda x: x.diagonal(1, 1, 2), lambda a: a.diagonal(1, 1, 2)),
    "diagonal below": (lambda x: x.diagonal(-1, 2, 0), lambda a: a.diagonal(-1, 2, 0)),
    "overlapping windows": (lambda x: x.unfold(2, 3, 1), lambda a: windows(a, 2, 3, 1)),
    "separate windows": (lambda x: x.unfold(1, 1, 2), lambda a: windows(a, 1, 1, 2)),
    "split": (lambda x: x.split(3, 2)[1], lambda a: a[..., 3:]),
    "split by sizes": (lambda x: torch.split(x, [1, 0, 2], 1)[2], lambda a: a[:, 1:]),
    "chunk": (lambda x: x.chunk(2, 1)[0], lambda a: a[:, :2]),
    "unbind": (lambda x: x.unbind(-1)[2], lambda a: a[..., 2]),
    "tensor_split": (lambda x: x.tensor_split(3, 2)[1], lambda a: np.array_split(a, 3, 2)[1]),
    "dsplit": (lambda x: x.dsplit([1, -1])[1], lambda a: np.dsplit(a, [1, -1])[1]),
    "view_as_complex": (lambda x: torch.view_as_complex(x.view(12, 2)), lambda a: a.reshape(-1).view(np.complex128)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_has_numpys_values_and_shares_memory(name):
    ours, numpys = VIEWS[name]
    base = counting(2, 3, 4)
    view = ours(base)

    base.add_(100)

    np.testing.assert_array_equal(view.numpy(), numpys(base.numpy()), strict=True)
    assert view._base is base


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_differentiates_twice(name):
    x = counting(2, 3, 4).requires_grad_()
    assert gradcheck(VIEWS[name][0], (x,))
    assert gradgradcheck(VIEWS[name][0], (x,))


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_of_a_meta_tensor_has_the_same_layout(name):
    real, meta = (VIEWS[name][0](torch.zeros(2, 3, 4, device=device)) for device in ("cpu", "meta"))
    assert (meta.shape, meta.stride(), meta.storage_offset()) == (real.shape, real.stride(), real.storage_offset())


def test_slices_are_pythons_for_any_bounds_and_step():
    bounds = [None, -(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1]
    for start, stop, step in itertools.product(bounds, bounds, [1, 2, -1, -3, 2**62, -(2**63)]):
        part = slice(start, stop, step)
        assert torch.arange(10)[::2][part].tolist() == list(range(0, 10, 2))[part]
        assert torch.arange(5)[::-1][part].tolist() == list(range(5))[::-1][part]


def test_reshape_copies_only_when_no_strides_will_do():
    x = counting(4, 6)[:, :4]
    assert x.reshape(2, 2, 2, 2).data_ptr() == x.data_ptr()
    assert x.reshape(16)._base is None
    assert x.reshape(16).tolist() == x.numpy().reshape(16).tolist()


def test_in_place_views_change_the_layout_and_keep_the_gradient():
    x = counting(2, 3).requires_grad_()
    y = x * 1
    assert y.unsqueeze_(0).transpose_(0, 2).squeeze_(-1).t_().swapaxes_(0, 1) is y
    assert (y.shape, y.stride()) == ((3, 2), (1, 3))

    y.backward(counting(3, 2))

    assert x.grad.tolist() == counting(3, 2).t().tolist()


def test_unsafe_chunks_can_each_be_written_in_place():
    def gated(x):
        gate, value = (x * 1).unsafe_chunk(2)
        return gate.sigmoid_() * value.tanh_()

    assert gradcheck(gated, ((counting(4) / 4).requires_grad_(),))


def test_viewing_as_another_dtype_rescales_the_last_dimension():
    x = counting(3, 8, dtype=torch.int32)[1:, 2:6]
    for ours, numpys in [(torch.uint8, np.uint8), (torch.float32, np.float32), (torch.int64, np.int64)]:
        np.testing.assert_array_equal(x.view(ours).numpy(), x.numpy().view(numpys), strict=True)


def test_the_parts_of_a_conjugate_view_write_through():
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert z.conj().imag.tolist() == [-2, 4]
    assert not z.conj().conj().is_conj()

    z.conj().imag.fill_(5)
    z.conj().real.neg_()

    assert z.tolist() == [-1 - 5j, -3 - 5j]


@pytest.mark.parametrize(
    "view", [torch.real, torch.imag, torch.view_as_real, torch._neg_view, torch.adjoint, lambda z: z.conj().imag]
)
def test_complex_views_differentiate_twice(view):
    z = (counting(2, 2) * (1 + 2j)).requires_grad_()
    assert gradcheck(view, (z,))
    assert gradgradcheck(view, (z,))


@pytest.mark.parametrize(
    "source",
    [lambda x: x, lambda x: x[5:9], lambda x: x[::-2], lambda x: x[2:6].expand(3, 4), lambda x: x.unfold(0, 4, 2)],
    ids=["whole", "part", "reversed", "expanded", "overlapping"],
)
@pytest.mark.parametrize(
    "layout",
    [((3, 2), (1, 4), 1), ((3, 3), (2, 1), 2), ((2, 3), (0, 1), 3), ((2, 3), (-3, -1), 8), ((3, 3), (-1, 1), 4)],
    ids=["separate", "overlapping", "repeated", "reversed", "reversed and overlapping"],
)
def test_as_strided_passes_gradients_through_the_storage(source, layout):
    x = counting(12).requires_grad_()
    sizes, strides, offset = layout
    weights = counting(*sizes) + 1
    places = (offset + np.tensordot(strides, np.indices(sizes), 1)).ravel()
    # An element that the source does not reach is a constant to it.
    expected = np.bincount(places, weights.numpy().ravel(), 12) * np.isin(np.arange(12), source(x).detach().numpy())

    result = source(x).as_strided(*layout)
    result.backward(weights)

    assert result.flatten().tolist() == places.tolist()
    np.testing.assert_allclose(x.grad.numpy(), expected)
    assert gradgradcheck(lambda x: source(x).as_strided(*layout), (x,))


def random_view(rng, shape):
    """A view that is valid for `shape` and has no overlap, as a function of a tensor and a function of an array."""
    rank = len(shape)
    if rank == 0 or rng.random() < 0.1:
        new = rng.randint(0, rank)
        return lambda x: x.unsqueeze(new), lambda a: np.expand_dims(a, new)
    dim, other = rng.randrange(rank), rng.randrange(rank)
    size, lead = shape[dim], (slice(None),) * dim
    start, step = rng.randrange(size), rng.choice([1, 2, -1, -2])
    part = (*lead, slice(rng.choice([start, None]), None, step))
    order = rng.sample(range(rank), rank)
    factor = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    width = size // factor
    unflattened = (*shape[:dim], factor, width, *shape[dim + 1 :])
    choices = [
        (lambda x: x[part], lambda a: a[part]),
        (lambda x: x[part], lambda a: a[part]),
        (lambda x: x.select(dim, start), lambda a: a[(*lead, start, ...)]),
        (lambda x: x.permute(order), lambda a: a.transpose(order)),
        (lambda x: x.unflatten(dim, (factor, -1)), lambda a: a.reshape(unflattened)),
        (lambda x: x.unfold(dim, width, width), lambda a: np.moveaxis(a.reshape(unflattened), dim + 1, -1)),
        (torch.squeeze, np.squeeze),
    ]
    if dim != other:
        choices.append((lambda x: x.diagonal(-start, dim, other), lambda a: a.diagonal(-start, dim, other)))
    return rng.choice(choices)


@pytest.mark.parametrize("seed", range(60))
def test_writes_through_chains_of_views_match_the_out_of_place_program(seed):
    rng = random.Random(seed)
    leaves = [(counting(4, 3, 4) / 48 + 1).requires_grad_(), torch.tensor(0.5, dtype=torch.float64, requires_grad=True)]
    base, number = leaves[0] * 1, leaves[1]
    # Each view is paired with the same view of an array that holds positions in the base.
    views = [(base, np.arange(48).reshape(4, 3, 4))]
    model = leaves[0].flatten()
    for _ in range(12):
        view, positions = rng.choice(views)
        ours, numpys = random_view(rng, positions.shape)
        view, positions = ours(view), numpys(positions)
        views.append((view, positions))
        if rng.random() < 0.5:
            continue
        inside = torch.tensor(np.isin(np.arange(48), positions))
        write, written = rng.choice(
            [
                (lambda v: v.mul_(number), lambda m: m * number),
                (lambda v: v.add_(number), lambda m: m + number),
                (lambda v: v.sin_(), torch.sin),
                (lambda v: v.copy_(number), lambda m: number),
            ]
        )
        write(view)
        model = torch.where(inside, written(model), model)

    loss = expected_loss = 0 * number
    for view, positions in views:
        np.testing.assert_allclose(view.detach().numpy(), model.detach().numpy()[positions], strict=True)
        weights = np.random.default_rng(seed).normal(size=positions.shape)
        loss = loss + (view * torch.tensor(weights)).sum()
        expected_loss = (
            expected_loss + (model * torch.tensor(np.bincount(positions.ravel(), weights.ravel(), 48))).sum()
        )
    actual = torch.autograd.grad(loss, leaves, retain_graph=True)
    for ours, expected in zip(actual, torch.autograd.grad(expected_loss, leaves), strict=True):
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), atol=1e-12)


def test_broadcast_shapes_agrees_with_numpy():
    shapes = [(), (1,), (0,), (3, 1), (2, 1, 1), 1]
    for group in itertools.product(shapes, repeat=3):
        assert torch.broadcast_shapes(*group) == np.broadcast_shapes(*group)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.view(4, -1), RuntimeError, r"shape '\[4, -1\]' is invalid for input of size 6"),
        (lambda x: x.view(-1, -1), RuntimeError, "only one dimension can be inferred"),
        (lambda x: x[:0].view(2**32, 2**32), RuntimeError, "is invalid for input of size 0"),
        (lambda x: x.t().view(6), RuntimeError, "view size is not compatible"),
        (lambda x: x.view(torch.float64), RuntimeError, r"self.size\(-1\) must be divisible by 2"),
        (lambda x: x.view([1] * 64 + [6]), RuntimeError, "at most 64 dimensions"),
        (lambda x: x.as_strided((7,), (1,)), RuntimeError, "out of bounds for storage"),
        (lambda x: x.as_strided((2,), (-1,)), RuntimeError, "out of bounds for storage"),
        (lambda x: x.as_strided((5,), (2**62,)), RuntimeError, "overflowed"),
        (lambda x: x.expand(3, 3), RuntimeError, r"must match the existing size \(2\)"),
        (lambda x: x.expand(2**62, 2, 3), RuntimeError, "overflowed"),
        (lambda x: x.permute(1, -1), RuntimeError, "duplicate dims"),
        (lambda x: x.transpose(0, 2), IndexError, "Dimension out of range"),
        (lambda x: x.select(1, 3), IndexError, "index 3 out of range"),
        (lambda x: x.narrow(1, 1, 2**63 - 1), RuntimeError, "exceeds dimension size"),
        (lambda x: x.unfold(1, 4, 1), RuntimeError, "maximum size for tensor at dimension 1 is 3"),
        (lambda x: x.split([2**63 - 1, 2**63 - 1, 4]), RuntimeError, "to sum exactly to 2"),
        (lambda x: x.hsplit(2), RuntimeError, "not divisible"),
        (lambda x: x.imag, RuntimeError, "non-complex"),
        (lambda x: torch.broadcast_shapes(x.shape, 2), RuntimeError, "cannot be broadcast"),
    ],
)
def test_an_impossible_view_raises(call, error, words):
    with pytest.raises(error, match=words):
        call(torch.zeros(2, 3))
