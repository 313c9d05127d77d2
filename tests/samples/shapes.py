"""Views, copies, factories and the operators that assemble tensors."""

import itertools

import numpy as np
import scipy.linalg

import rushlight as torch

from .table import ALL, DEVICE, DTYPE, call, constant, op, x


def same(a, *_, **__):
    return a


def at(dim, index):
    return (slice(None),) * dim + (index,)


def through(view):
    """The reference of the operator that writes its second argument through `view` of a copy of its first."""

    def scatter(a, values, *arguments):
        result = a.flatten()
        result[view(np.arange(a.size).reshape(a.shape), *arguments)] = values
        return result.reshape(a.shape)

    return scatter


def select(a, dim, index):
    return a.take(index, dim)


def slice_of(a, dim, start, end, step):
    return a[at(dim, slice(start, end, step))]


def as_strided(a, sizes, strides, offset=0):
    return a.ravel()[offset + np.tensordot(strides, np.indices(sizes), 1)]


def unfold(a, dim, size, step):
    return np.lib.stride_tricks.sliding_window_view(a, size, dim)[at(dim, slice(None, None, step))]


def squeeze(a, dim=None):
    return a.squeeze(None if dim is None else tuple(d for d in np.atleast_1d(dim) if a.shape[d] == 1))


def split(a, sizes, dim):
    return np.split(a, range(sizes, a.shape[dim], sizes) if isinstance(sizes, int) else np.cumsum(sizes[:-1]), dim)


def view(name, reference, *samples, kinds=ALL, **facts):
    op(f"{name} {name}_copy", kinds, reference, *samples, **facts)


view("alias", same, call(x(2, 3)))
view("detach", same, call(x(2, 3)), has_gradient=False)
view("view", np.reshape, call(x(2, 6), (3, -1)), call(x(), (1, 1)), call(x(0, 2), (2, 0)), reads_layout=True)
op("_unsafe_view", ALL, np.reshape, call(x(2, 6), (3, -1)), reads_layout=True)
op("view_as", ALL, lambda a, b: a.reshape(b.shape), call(x(2, 6), x(3, 4)), reads_layout=True)
op("reshape", ALL, np.reshape, call(x(2, 6), (3, -1)), call(x(1, 1), ()))
op("reshape_as", ALL, lambda a, b: a.reshape(b.shape), call(x(2, 6), x(3, 4)))
op("flatten ravel", ALL, np.ravel, call(x(2, 3, 2)), call(x()))
op("unflatten", ALL, lambda a, dim, sizes: a.reshape(2, *sizes), call(x(2, 6), 1, (3, -1)))
view("squeeze", squeeze, call(x(1, 3, 1)), call(x(1, 3, 1), -1), call(x(1, 3, 1), (0, 1)))
view("unsqueeze", np.expand_dims, call(x(2, 3), -2), call(x(), 0))
for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    op(name, ALL, getattr(np, name), call(x()), call(x(3)), call(x(2, 3)))
view("transpose", np.swapaxes, call(x(2, 3, 4), 0, -1))
op("swapaxes swapdims swapaxes_ swapdims_", ALL, np.swapaxes, call(x(2, 3, 4), 0, -1))
view("t", np.transpose, call(x(2, 3)), call(x(3)))
view("permute", np.transpose, call(x(2, 3, 4), (1, -1, 0)))
op("movedim", ALL, np.moveaxis, call(x(2, 3, 4), 0, -1), call(x(2, 3, 4), (0, 1), (2, 0)))
op("numpy_T", ALL, np.transpose, call(x(2, 3)))
op("matrix_H", ALL, lambda a: a.conj().T, call(x(2, 3)))
op("mT", ALL, lambda a: a.swapaxes(-1, -2), call(x(2, 3, 4)))
op("mH adjoint", ALL, lambda a: a.conj().swapaxes(-1, -2), call(x(2, 3, 4)))
view("expand", np.broadcast_to, call(x(3, 1), (2, 3, 4)))
op("broadcast_to", ALL, np.broadcast_to, call(x(3, 1), (2, 3, 4)))
op("expand_as", ALL, lambda a, b: np.broadcast_to(a, b.shape), call(x(3, 1), x(2, 3, 4)))
op("broadcast_tensors", ALL, lambda arrays: np.broadcast_arrays(*arrays), call([x(3, 1), x(), x(2, 1, 4)]))
view("select", select, call(x(2, 3, 4), 1, -1))
view("slice", slice_of, call(x(2, 7), 1, 1, None, 2), call(x(5), 0, -9, -1, 1))
view("narrow", lambda a, dim, start, length: slice_of(a, dim, start, start + length, 1), call(x(2, 5), 1, 1, 3))
view("diagonal", np.diagonal, call(x(3, 4), 1), call(x(2, 3, 4), -1, 2, 1))
op("linalg_diagonal", ALL, lambda a, offset: a.diagonal(offset, -2, -1), call(x(2, 3, 4), offset=1))
view("unfold", unfold, call(x(2, 7), 1, 3, 2), call(x(7, 2), 0, 2, 3))
view("as_strided", as_strided, call(x(12), (3, 3), (2, 1), 2), call(x(3, 4), (4, 2), (1, 4)), reads_layout=True)
view("split", split, call(x(2, 7), 3, 1))
view("split_with_sizes", split, call(x(5, 2), (1, 0, 4), 0))
op("unsafe_split", ALL, split, call(x(2, 7), 3, 1))
op("unsafe_split_with_sizes", ALL, split, call(x(5, 2), (1, 0, 4), 0))
op("chunk unsafe_chunk", ALL, lambda a, chunks, dim: split(a, -(-a.shape[dim] // chunks), dim), call(x(2, 7), 3, 1))
view("unbind", lambda a, dim: list(np.moveaxis(a, dim, 0)), call(x(2, 3), 1))
op("tensor_split", ALL, np.array_split, call(x(2, 7), 3, 1), call(x(7), (2, 1, -1), 0))
for name in ("hsplit", "vsplit", "dsplit"):
    op(name, ALL, getattr(np, name), call(x(2, 4, 2), 2), call(x(2, 4, 2), (1, 3)))
op("conj", ALL, lambda a: a.conj(), call(x(2, 3)))
op("_conj", "c", np.conj, call(x(2, 3)))
op("_neg_view", "ifc", np.negative, call(x(2, 3)))
op("real", ALL, np.real, call(x(2, 3)))
op("imag", "c", np.imag, call(x(2, 3)))
view("view_as_real", lambda a: np.stack([a.real, a.imag], -1), call(x(2, 3)), kinds="c", reads_layout=True)
view("view_as_complex", lambda a: a @ [1, 1j], call(x(3, 2)), kinds="d", reads_layout=True)

op("clone contiguous resolve_conj resolve_neg", ALL, same, call(x(2, 3)))
op("clone", ALL, same, call(x(2, 3, 2, 2), memory_format=torch.channels_last))
op("to", "bif", same, call(x(2, 3), torch.float64), call(x(3), np.zeros(1)), call(x(3), DEVICE, DTYPE, False, True))
op("type_as", "bif", same, call(x(3), np.zeros(1)))
op("copy_", ALL, lambda a, b: np.broadcast_to(b, a.shape), call(x(2, 3), x(3)))
op("fill_", ALL, np.full_like, call(x(2, 3), 1), call(x(2, 3), x()))
op("zero_", ALL, np.zeros_like, call(x(2, 3)))
op("item _local_scalar_dense", ALL, np.ndarray.item, call(x()), reads_values=True)
op("is_nonzero", ALL, bool, call(x(1, 1)), reads_values=True)
op("resize_", ALL, np.resize, call(x(2, 3), (2, 2)), reads_layout=True, has_gradient=False)
op("resize_as_", ALL, lambda a, b: np.resize(a, b.shape), call(x(2, 3), x(4)), reads_layout=True, has_gradient=False)
op("set_", ALL, lambda a, b: b, call(x(2), x(3, 2)), has_gradient=False)
# PyTorch's overloads return the dtype's number.
op(
    "result_type",
    "ic",
    np.result_type,
    call(x(2), x()),
    call(x(2), np.array(1.0)),
    fails={"pytorch": "int64 complex128"},
)

OPTIONS = {"dtype": DTYPE, "device": DEVICE}


def factory(names, kinds, reference, *arguments, **facts):
    samples = [call(*each, **OPTIONS) for each in arguments]
    op(names, kinds, lambda *args, dtype, device, **result: reference(*args, **result), *samples, **facts)


def uninitialised(shape, *_, result):
    return np.broadcast_to(result, shape)


factory("empty", ALL, uninitialised, [(2, 3)], is_ambiguous=True)
factory("empty_strided empty_permuted", ALL, uninitialised, [(2, 3), (1, 0)], is_ambiguous=True)
factory("zeros", ALL, np.zeros, [(2, 3)], [()])
factory("ones", ALL, np.ones, [(2, 3)], [(0,)])
factory("full", "ifc", np.full, [(2, 3), 7])
factory("scalar_tensor", "ifc", np.array, [7])
factory("eye", ALL, np.eye, [3], [2, 4])
factory("arange", "if", np.arange, [5], [2, 6], [7, -3, -2])
factory("range", "if", lambda start, end, step: np.arange(start, end + step / 2, step), [1, 9, 2])
factory("linspace", "fc", np.linspace, [-1, 2.5, 9], [1, 2, 1], [np.array(1.0), 3, 4])
factory("logspace", "fc", lambda start, end, steps, base: np.logspace(start, end, steps, base=base), [-1, 2, 7, 2.0])
factory("tril_indices", "i", lambda rows, columns, k: np.stack(np.tril_indices(rows, k, columns)), [4, 3, -1])
factory("triu_indices", "i", lambda rows, columns, k: np.stack(np.triu_indices(rows, k, columns)), [3, 4, -1])
for name, window in {
    "hann": np.hanning,
    "hamming": np.hamming,
    "bartlett": np.bartlett,
    "blackman": np.blackman,
}.items():
    factory(f"{name}_window", "f", lambda n, periodic, of=window: of(n + periodic)[:n], [8, True], [7, False])
factory("kaiser_window", "f", lambda n, periodic, beta: np.kaiser(n + periodic, beta)[:n], [8, True, 5.0])
op("empty_like", ALL, lambda a, result: np.broadcast_to(result, a.shape), call(constant(x(2, 3))), is_ambiguous=True)
op("zeros_like", ALL, np.zeros_like, call(x(2, 3)))
op("ones_like", ALL, np.ones_like, call(x(2, 3)))
op("full_like", ALL, np.full_like, call(x(2, 3), 7))
op(
    "new_empty",
    ALL,
    lambda a, *args, result: uninitialised(*args, result=result),
    call(constant(x()), (3,)),
    is_ambiguous=True,
)
op("new_empty_strided", ALL, None, call(constant(x()), (2, 3), (1, 2)), is_ambiguous=True)
op("new_zeros", ALL, lambda a, shape: np.zeros(shape), call(x(2), (3, 1)))
op("new_ones", ALL, lambda a, shape: np.ones(shape), call(x(2), (3, 1)))
op("new_full", "ifc", lambda a, shape, value: np.full(shape, value), call(x(2), (3, 1), 7))


def pad(a, amounts, mode="constant", value=0):
    widths = [(0, 0)] * (a.ndim - len(amounts) // 2) + list(zip(amounts[-2::-2], amounts[::-2], strict=True))
    if mode == "constant":
        return np.pad(a, widths, constant_values=value)
    return np.pad(a, widths, {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode])


def pixel_shuffle(a, r):
    n, c, h, w = a.shape
    return a.reshape(n, -1, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // r**2, h * r, w * r)


def pixel_unshuffle(a, r):
    parts = [a[:, c, i::r, j::r] for c in range(a.shape[1]) for i in range(r) for j in range(r)]
    return np.stack(parts, 1)


def fill_diagonal(a, value, wrap=False):
    np.fill_diagonal(a, value, wrap)
    return a


op("cat", ALL, np.concatenate, call([x(2, 3), x(2, 0), x(2, 1)], -1), call([x(2), x(3)]))
op("stack", ALL, np.stack, call([x(2, 3), x(2, 3)], 1), call([x(), x()]), call([x(3), x(3)], -1))
for name in ("hstack", "vstack", "dstack", "column_stack"):
    op(name, ALL, getattr(np, name), call([x(3), x(3)]), call([x(2, 3), x(2, 3)]))
op("block_diag", ALL, lambda blocks: scipy.linalg.block_diag(*blocks), call([x(2, 3), x(), x(2)]))
op("repeat tile", ALL, np.tile, call(x(2, 3), (2, 1, 2)), call(x(2), (0,)))
op("meshgrid", ALL, lambda axes, indexing: np.meshgrid(*axes, indexing=indexing), call([x(2), x(3)], indexing="xy"))
op("cartesian_prod", ALL, lambda axes: np.array(list(itertools.product(*axes))), call([x(2), x(3), x(2)]))
op("sum_to_size", ALL, lambda a, size: a.sum((0, 2))[:, None], call(x(2, 3, 4), (3, 1)))
op("flip", ALL, np.flip, call(x(2, 3, 4), (0, -1)))
op("fliplr", ALL, np.fliplr, call(x(2, 3)))
op("flipud", ALL, np.flipud, call(x(2, 3)))
op("rot90", ALL, np.rot90, *(call(x(2, 3, 4), turns, (2, 0)) for turns in range(4)))
op("roll", ALL, np.roll, call(x(3, 4), (1, -5), (0, 1)), call(x(3, 4), (5,)))
op("pixel_shuffle", ALL, pixel_shuffle, call(x(1, 8, 1, 3), 2))
op("pixel_unshuffle", ALL, pixel_unshuffle, call(x(1, 2, 2, 6), 2))
op("channel_shuffle", ALL, lambda a, groups: a[:, [0, 3, 1, 4, 2, 5]], call(x(2, 6, 2), 2))
op("tril", ALL, np.tril, call(x(2, 3, 4), 1), call(x(4, 2), -1))
op("triu", ALL, np.triu, call(x(2, 3, 4), 1), call(x(4, 2), -1))
op("diag", ALL, np.diag, call(x(3), 1), call(x(3, 4), -1))
op("diagflat", ALL, np.diagflat, call(x(2, 2), -1))
op("diag_embed", ALL, lambda a, offset: np.stack([np.diag(row, offset) for row in a]), call(x(2, 3), 1))
op("fill_diagonal_", ALL, fill_diagonal, call(x(3, 3, 3), 1), call(x(7, 2), 1, True))
op("trace", "ifc", np.trace, call(x(3, 4)))
op("diff", ALL, np.diff, call(x(3, 4), 2, 0), call(x(2, 3), 1, 1, x(2, 1), x(2, 2)))
op("constant_pad_nd", ALL, lambda a, amounts, value: pad(a, amounts, value=value), call(x(2, 3), (1, 2, 0, 1), 1))
op(
    "pad",
    "ifc",
    pad,
    *(call(x(2, 3, 3), (1, 2, 2, 0), mode) for mode in ("constant", "reflect", "replicate", "circular")),
)
for dims in (1, 2, 3):
    sample = call(x(1, *(3, 2, 3)[:dims]), (1, 0, 1, 1, 0, 2)[: 2 * dims])
    op(f"reflection_pad{dims}d", "ifc", lambda a, amounts: pad(a, amounts, "reflect"), sample)
    op(f"replication_pad{dims}d", "ifc", lambda a, amounts: pad(a, amounts, "replicate"), sample)
op("select_scatter", ALL, through(select), call(x(3, 4), x(3), 1, -1))
op("slice_scatter", ALL, through(slice_of), call(x(2, 5), x(2, 2), 1, 1, None, 2))
op("diagonal_scatter", ALL, through(np.diagonal), call(x(3, 4), x(2), -1))
# PyTorch's gradient for `self` keeps the overwritten elements and drops the others.
op(
    "as_strided_scatter",
    ALL,
    through(as_strided),
    call(x(3, 4), x(2, 2), (2, 2), (1, 5), 1),
    reads_layout=True,
    fails={"pytorch": "float32 float64 bfloat16 complex128"},
)
op("fill", ALL, np.full_like, call(x(2, 3), 1), call(x(2, 3), x()))
op("combinations", ALL, lambda a, r: np.array(list(itertools.combinations(a, r))), call(x(4), 3))
