"""Gathers, scatters, masks and joins."""

import pytest
from cpu_agreement import assert_agrees, below, deterministic_algorithms, normal

import rushlight as torch
import rushlight.nn.functional as F


@pytest.mark.parametrize("width", [1, 3, 4, 6, 64])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.complex64])
def test_rows_are_gathered_in_words_of_any_width(width, dtype):
    table, rows = normal(21, width, dtype=dtype), below(20, 7, 5)
    assert_agrees(lambda t, i: (t[i], t[1:][i - 20], t[:, 1:][i.int()], t.T[:, i]), table, rows, exactly=True)


def test_several_indices_and_reversed_views_agree():
    x, i, j = normal(5, 6, 7, 3), below(5, 4, 1), below(7, 9)
    assert_agrees(lambda x, i, j: x[i, :, j], x, i, j, gradients=True)
    assert_agrees(lambda x, i, j: (x[::-1, :, ::-1][i, :, j], x[:, i, j, -1]), x, i, j)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [5, 40])
def test_an_embedding_sums_repeated_rows_before_rounding(dtype, width):
    tokens = below(9, 3, 200) * below(2, 3, 200)
    assert_agrees(lambda t, i: F.embedding(i, t, padding_idx=2), normal(9, width, dtype=dtype), tokens, gradients=True)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
@pytest.mark.parametrize("include_self", [False, True])
def test_scatters_combine_colliding_values(reduce, include_self):
    inputs = normal(30, 4), below(28, 90, 4), normal(90, 4)
    assert_agrees(lambda x, i, v: x.scatter_reduce(0, i, v, reduce, include_self=include_self), *inputs)


def test_deterministic_scatters_take_values_in_order():
    x, index, values = normal(6, 3), below(6, 200, 3), normal(200, 3)

    def run(x, index, values):
        return x.scatter(0, index, values), x.index_copy(0, index[:, 0], values), x.index_put((index[:, 0],), values)

    with deterministic_algorithms():
        assert_agrees(run, x, index, values, exactly=True)
        sums = x.cuda().scatter_add(0, index.cuda(), values.cuda()).cpu()
    for row, terms in zip(index, values, strict=True):
        x[row, [0, 1, 2]] += terms
    assert torch.equal(sums, x)


@pytest.mark.parametrize(
    ("name", "error", "call"),
    [
        ("index", IndexError, lambda x, i: x[i]),
        ("index", IndexError, lambda x, i: x[i % 4, i]),
        ("index_put", IndexError, lambda x, i: x.index_put_((i,), x[0], accumulate=True)),
        ("embedding", IndexError, lambda x, i: F.embedding(i, x)),
        ("index_add", IndexError, lambda x, i: x.index_add_(0, i, x[:2].clone())),
        ("index_fill", IndexError, lambda x, i: x.index_fill_(0, i, 1)),
        ("take", IndexError, lambda x, i: x.take(i)),
        ("gather", RuntimeError, lambda x, i: x.gather(1, i[None])),
        ("scatter", RuntimeError, lambda x, i: x.scatter_(1, i[None], 1)),
        ("nll_loss", IndexError, lambda x, i: F.nll_loss(x[:2], i)),
    ],
)
@pytest.mark.parametrize("bad", [1000, -1000, 2**62, -(2**63)])
def test_an_index_out_of_range_raises_and_the_device_carries_on(name, error, call, bad):
    x = torch.zeros(4, 40, device="cuda")
    with pytest.raises(error, match=name) as caught:
        call(x, torch.tensor([1, bad], device="cuda")).cpu()
    assert str(bad) in str(caught.value)
    assert x.new_ones(3).sum().item() == 3


@pytest.mark.parametrize("shape", [(), (31,), (1024,), (1025,), (7, 9, 101)])
@pytest.mark.parametrize("density", [0, 1, 50, 100])
def test_masks_keep_the_order_of_elements(shape, density):
    def run(x, mask):
        return mask.nonzero(), x.masked_select(mask), x.masked_scatter(mask, -x)

    assert_agrees(run, normal(*shape), below(100, *shape) < density, exactly=True)


@pytest.mark.parametrize("dim", [0, 1, 2, 3])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_pieces_of_any_layout_are_joined(dim, memory_format):
    def run(x):
        x = x.contiguous(memory_format=memory_format)
        pieces = [x, x.narrow(dim, 1, 1), x.narrow(dim, 0, 0), x.narrow(dim, 1, 2)]
        return torch.cat(pieces, dim), torch.cat([x, x.mT, x.long()], dim)

    assert_agrees(run, normal(3, 5, 4, 4), exactly=True)


def test_more_pieces_than_one_launch_takes_are_joined():
    assert_agrees(lambda x: torch.stack(x.unbind(), 1), normal(70, 3, 5), exactly=True)
