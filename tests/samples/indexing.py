import numpy as np

from .shapes import at
from .table import ALL, call, constant, ids, mask, op, x


def key(indices):
    return tuple(slice(None) if index is None else index for index in indices)


def along(dim, index):
    """The key that picks what gather() and scatter() do."""
    grid = list(np.indices(index.shape))
    grid[dim] = index
    return tuple(grid)


def updated(a, where, values, reduce=None, include_self=True):
    if reduce is None:
        a[where] = values
        return a
    counts = np.zeros(a.shape)
    np.add.at(counts, where, 1)
    combine, start = {
        "sum": (np.add, 0),
        "add": (np.add, 0),
        "mean": (np.add, 0),
        "prod": (np.multiply, 1),
        "multiply": (np.multiply, 1),
        "amax": (np.maximum, -np.inf),
        "amin": (np.minimum, np.inf),
    }[reduce]
    if not include_self:
        a[where] = start
    combine.at(a, where, values)
    return a / np.maximum(counts + include_self, 1) if reduce == "mean" else a


def scatter(a, dim, index, source, reduce=None, include_self=True):
    values = source[tuple(map(slice, index.shape))] if np.ndim(source) else source
    return updated(a, along(dim, index), values, reduce, include_self)


def embedding_bag(weight, indices, offsets, scale, mode, sparse=False, weights=None):
    rows = weight[indices] if weights is None else weight[indices] * weights[:, None]
    return (np.stack([(np.sum, np.mean, np.max)[mode](bag, 0) for bag in np.split(rows, offsets[1:])]),)


def embedding_renorm(weight, indices, limit, p):
    norms = np.linalg.norm(weight[indices], p, 1, True)
    return updated(weight, indices, weight[indices] * np.where(norms > limit, limit / (norms + 1e-7), 1))


DISTINCT = np.array([3, 0, 2])
REPEATED = np.array([3, 0, 3, 1])
ROWS_APART = np.array([[3, 0], [1, 2]])
ROWS_REPEATING = np.array([[3, 3, 0], [1, 2, 1]])
REDUCTIONS = [(reduce, include) for reduce in ("prod", "mean", "amax", "amin") for include in (True, False)]

op(
    "index",
    ALL,
    lambda a, indices: a[key(indices)],
    call(x(3, 4, 2), [ids(3, 2, 1), None, ids(2, 3)]),
    call(x(2, 4), [None, -DISTINCT]),
)
op("index", ALL, lambda a, indices: a[key(indices)], call(x(3, 4, 2), [mask(3, 4)]), reads_values=True)
op(
    "index_put index_put_",
    ALL,
    lambda a, indices, values, accumulate: updated(a, key(indices), values, "sum" if accumulate else None),
    call(x(4, 2), [DISTINCT], x(2), False),
    call(x(2, 4), [None, REPEATED], x(2, 4), True),
    call(x(3, 4), [mask(3, 4)], x(), False),
)
op("index_select", ALL, lambda a, dim, index: a.take(index, dim), call(x(2, 4, 2), 1, REPEATED))
op(
    "index_add",
    "ifc",
    lambda a, dim, i, b, alpha: updated(a, at(dim, i), alpha * b, "sum"),
    call(x(2, 4), 1, REPEATED, x(2, 4), alpha=2),
)
op(
    "index_reduce",
    "f",
    lambda a, dim, index, source, reduce, include_self: updated(a, at(dim, index), source, reduce, include_self),
    *(call(x(2, 4), 1, REPEATED, x(2, 4), reduce, include_self=include) for reduce, include in REDUCTIONS),
)
op("index_copy", ALL, lambda a, dim, index, b: updated(a, at(dim, index), b), call(x(2, 4), 1, DISTINCT, x(2, 3)))
op(
    "index_fill",
    ALL,
    lambda a, dim, i, value: updated(a, at(dim, i), value),
    call(x(2, 4), 1, DISTINCT, 1),
    call(x(4), 0, DISTINCT, x()),
)
op("gather", ALL, lambda a, dim, index: a[along(dim, index)], call(x(3, 4), 1, ROWS_REPEATING))
op("take_along_dim", ALL, np.take_along_axis, call(x(2, 4), ROWS_REPEATING, 1))
op("scatter", ALL, scatter, call(x(3, 4), 1, ROWS_APART, x(2, 2)), call(x(3, 4), 1, ROWS_APART, 1))
op("scatter", "ifc", scatter, call(x(3, 4), 1, ROWS_REPEATING, 2, reduce="multiply"), has_gradient=False)
op("scatter_add", ALL, lambda *args: scatter(*args, "sum"), call(x(3, 4), 1, ROWS_REPEATING, x(2, 3)))
op(
    "scatter_reduce",
    "f",
    scatter,
    *(
        call(x(3, 4), 1, ROWS_REPEATING, x(2, 3), reduce, include_self=include)
        for reduce, include in [*REDUCTIONS, ("sum", False)]
    ),
)
op("take", ALL, np.take, call(x(2, 3), -ROWS_REPEATING))
op(
    "put",
    ALL,
    lambda a, index, b, accumulate: updated(a, np.unravel_index(index, a.shape), b, "sum" if accumulate else None),
    call(x(2, 3), DISTINCT, x(3), False),
    call(x(2, 3), REPEATED, x(4), True),
)
op("masked_select", ALL, lambda a, m: a[np.broadcast_to(m, a.shape)], call(x(3, 4), mask(4)), reads_values=True)
op(
    "masked_scatter masked_scatter_",
    ALL,
    lambda a, m, b: updated(a, m, b.ravel()[: m.sum()]),
    call(x(3, 4), mask(3, 4), x(2, 5)),
)

SPARSE = constant([[0, 1, 0], [1, 1, 0]])
op("nonzero argwhere", ALL, np.argwhere, call(SPARSE), reads_values=True)
op("nonzero_numpy", ALL, np.nonzero, call(SPARSE), reads_values=True)
op("where", "b", np.nonzero, call(SPARSE), reads_values=True)
op(
    "nonzero_static",
    ALL,
    lambda a, size: np.r_[np.argwhere(a), [[-1, -1]] * 4][:size],
    call(SPARSE, size=2),
    call(SPARSE, size=5),
)
op("repeat_interleave", ALL, np.repeat, call(x(2, 3), 2), call(x(2, 3), 2, 1))
op("repeat_interleave", ALL, np.repeat, call(x(2, 3), DISTINCT, 1), reads_values=True)
op("one_hot", "i", lambda index, classes: np.eye(classes)[index], call(ROWS_APART, 5))
op("embedding", "f", lambda weight, index: weight[index], call(x(4, 3), ROWS_REPEATING))
op("embedding_renorm_", "f", embedding_renorm, call(x(4, 3), REPEATED, 2.5, 2.0), has_gradient=False)
op(
    "embedding_bag",
    "f",
    embedding_bag,
    *(call(x(4, 3), np.array([3, 0, 1, 3, 2]), np.array([0, 2]), False, mode) for mode in range(3)),
    call(x(4, 3), REPEATED, np.array([0, 3]), False, 0, False, x(4)),
    public_results=1,
)
op(
    "embedding_sparse_backward",
    "d",
    lambda grad, index, rows, *_: updated(np.zeros((rows, 3)), index, grad, "sum"),
    call(x(4, 3), REPEATED, 5, -1, False),
    reads_values=True,
    has_gradient=False,
)
