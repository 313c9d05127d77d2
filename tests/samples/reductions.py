"""Reductions, scans, sorting and searching."""

import numpy as np
from scipy import special

from .table import ALL, call, constant, ids, op, positive, x


def reducing(function):
    def reference(a, dim=None, keepdim=False):
        return function(a, axis=tuple(dim) if isinstance(dim, tuple) else dim, keepdims=keepdim)

    return reference


def with_indices(values, indices):
    return lambda a, dim, keepdim=False: (reducing(values)(a, dim, keepdim), reducing(indices)(a, dim, keepdim))


def with_nans(*shape):
    return x(*shape, adapt=lambda a: np.where(np.arange(a.size).reshape(a.shape) % 5 == 1, np.nan, a))


def repetitive(*shape):
    return constant(x(*shape, adapt=lambda a: np.round(a.real) % 3))


WHOLE = [call(x(3, 13)), call(x())]
ONE_DIM = [call(x(2, 3, 4), 1), call(x(2, 19), -1, True)]
DIMS = [call(x(2, 3, 4), (0, 2)), call(x(19, 2), (0,), True)]

op("sum", ALL, reducing(np.sum), *WHOLE, *DIMS, call(x(0, 2), (0,)))
op("mean", "fc", reducing(np.mean), *WHOLE, *DIMS)
op("nansum", "f", reducing(np.nansum), *DIMS, call(with_nans(3, 4), (1,)))
op("nanmean", "f", reducing(np.nanmean), *DIMS, call(with_nans(3, 4), (1,)))
op("prod", ALL, reducing(np.prod), call(x(2, 3)), call(x(2, 3, 4), 1), call(x(2, 5), -1, True))
op("amax", "bif", reducing(np.max), *WHOLE, *DIMS)
op("amin", "bif", reducing(np.min), *WHOLE, *DIMS)
op("aminmax", "bif", lambda a, dim=None: (a.min(dim), a.max(dim)), *WHOLE, call(x(3, 4), dim=0))
for name, pick, position, pairwise in (("max", np.max, np.argmax, np.maximum), ("min", np.min, np.argmin, np.minimum)):
    op(name, "bif", pick, *WHOLE)
    op(name, "bif", with_indices(pick, position), *ONE_DIM)
    op(name, "bif", pairwise, call(x(3, 4), x(4)))
    op(f"arg{name}", "if", reducing(position), *WHOLE, *ONE_DIM)
for name in ("all", "any"):
    op(name, ALL, reducing(getattr(np, name)), call(repetitive(9)), call(repetitive(9, 2), 1), *DIMS)
op("count_nonzero", ALL, reducing(np.count_nonzero), call(repetitive(3, 4)), call(repetitive(3, 4, 2), (0, 2)))


def spread(function, with_mean):
    def reference(a, dim=None, correction=1, keepdim=False):
        result = function(a, dim, ddof=correction, keepdims=keepdim)
        return (result, a.mean(dim, keepdims=keepdim)) if with_mean else result

    return reference


SPREADS = [call(x(3, 13)), call(x(2, 3, 4), (0, 2), correction=2, keepdim=True), call(x(19, 2), (0,), False)]
for name in ("var", "std"):
    op(name, "fc", spread(getattr(np, name), False), *SPREADS)
    op(f"{name}_mean", "fc", spread(getattr(np, name), True), *SPREADS)


def norm(a, p=2, dim=None, keepdim=False):
    return np.linalg.vector_norm(a, ord=p, axis=dim, keepdims=keepdim)


def renorm(a, p, dim, limit):
    norms = norm(a, p, tuple(d for d in range(a.ndim) if d != dim), True)
    return a * np.where(norms > limit, limit / (norms + 1e-7), 1)


op("logsumexp", "ifc", reducing(special.logsumexp), *DIMS)
op(
    "linalg_vector_norm norm",
    "fc",
    norm,
    call(x(3, 4)),
    *(call(x(2, 3, 4), p, (0, 2), True) for p in (1, 3, -1, np.inf)),
)
op("dist", "fc", lambda a, b, p: norm(a - b, p), call(x(3, 4), x(4), 3))
op("renorm", "fc", renorm, call(x(4, 3), 2, 0, 3.0))
op("equal", ALL, np.array_equal, call(x(3), x(3)), call(constant([1, 0]), constant([1, 0])), reads_values=True)
op("allclose", "fc", np.allclose, call(x(3), x(3)), call(x(3), x(3), 0.0, 9.0), reads_values=True)


def running(pick):
    def reference(a, dim):
        values = pick.accumulate(a, dim)
        positions = np.indices(a.shape)[dim]
        return values, np.maximum.accumulate(np.where(a == values, positions, 0), dim)

    return reference


SCANS = [call(x(2, 3, 4), 1), call(x(2, 6), -1)]
op("cumsum", ALL, np.cumsum, *SCANS)
op("cumprod", ALL, np.cumprod, *SCANS)
op("cummax", "bif", running(np.maximum), *SCANS)
op("cummin", "bif", running(np.minimum), *SCANS)
op("logcumsumexp", "f", np.logaddexp.accumulate, *SCANS)


def sort(a, dim=-1, descending=False, stable=True):
    order = np.argsort(-1.0 * a if descending else a, dim, kind="stable")
    return np.take_along_axis(a, order, dim), order


def ranked(a, rank, dim, keepdim=False):
    return tuple(part.take([rank] if keepdim else rank, dim) for part in sort(a, dim))


def quantile(function):
    return lambda a, q, dim=None, keepdim=False, interpolation="linear": function(
        a, q, dim, keepdims=keepdim, method=interpolation
    )


def unique(a, sorted=True, return_inverse=True, return_counts=True, dim=None):
    return np.unique(a, return_inverse=True, return_counts=True, axis=dim)


def unique_consecutive(a, *_):
    starts = np.r_[True, a[1:] != a[:-1]]
    return a[starts], starts.cumsum() - 1, np.diff(np.flatnonzero(np.r_[starts, True]))


def in_order(*shape):
    return x(*shape, adapt=np.sort)


SORTS = [call(x(2, 9)), call(x(4, 3), 0, True), call(repetitive(2, 19), stable=True, descending=True)]
op("sort", "if", sort, *SORTS)
op("argsort", "if", lambda *args, **kwargs: sort(*args, **kwargs)[1], *SORTS)
op("msort", "bif", lambda a: np.sort(a, 0), call(x(4, 3)))
op(
    "topk",
    "if",
    lambda a, k, dim, largest: tuple(part.take(range(k), dim) for part in sort(a, dim, largest)),
    call(x(2, 19), 3, -1, True),
    call(x(4, 3), 2, 0, False),
)
op("kthvalue", "if", lambda a, k, *rest: ranked(a, k - 1, *rest), call(x(2, 9), 3, -1), call(x(4, 3), 1, 0, True))
op("median nanmedian", "if", lambda a: np.sort(a, None)[(a.size - 1) // 2], call(x(3, 4)))
op(
    "median nanmedian",
    "if",
    lambda a, dim, *keep: ranked(a, (a.shape[dim] - 1) // 2, dim, *keep),
    call(x(4, 3), 0, True),
)
op("nanmedian", "f", np.nanmedian, call(with_nans(9)))
op(
    "mode",
    "if",
    lambda a, dim: (np.array([np.bincount(row.astype(int)).argmax() for row in a]),),
    call(repetitive(3, 8), 1),
)
for name in ("quantile", "nanquantile"):
    samples = [call(x(3, 4), 0.3), call(x(3, 4), constant([0.25, 0.875]), 1, True)]
    samples += [call(x(7), 0.3, interpolation=method) for method in ("lower", "higher", "midpoint", "nearest")]
    op(name, "d", quantile(getattr(np, name)), *samples)
op("nanquantile", "d", quantile(np.nanquantile), call(with_nans(3, 4), 0.4, 1))
op("searchsorted", "if", np.searchsorted, call(in_order(7), x(2, 3)), call(in_order(7), 1, side="right"))
op("bucketize", "if", lambda a, edges: np.searchsorted(edges, a), call(x(2, 3), in_order(7)), call(1, in_order(7)))
op("isin", "if", np.isin, call(repetitive(2, 3), constant([0, 2])), call(repetitive(5), 1, invert=True))
op("_unique2", "bif", unique, call(repetitive(3, 4), True, True, True), reads_values=True)
op(
    "unique_dim",
    "bif",
    lambda a, dim, *_: unique(a, dim=dim),
    call(repetitive(9, 2), 0, True, True, True),
    reads_values=True,
)
op("unique_consecutive", "bif", unique_consecutive, call(repetitive(19), True, True), reads_values=True)
op("bincount", "d", np.bincount, call(ids(4, 9)), call(ids(4, 9), constant(positive(9)), 6), reads_values=True)
op("histc", "f", lambda a, bins, *ends: np.histogram(a, bins, ends)[0], call(constant(x(3, 13)), 4, -2, 2))
op("frobenius_norm", "fc", lambda a, dim: norm(a, 2, dim), call(x(2, 3, 4), (0, 2)))
op("hash_tensor", "i", lambda a, dim: np.bitwise_xor.reduce(a, dim).astype(np.uint64), call(x(3, 4), (1,)))
op(
    "segment_reduce",
    "f",
    lambda a, name, lengths: np.stack([getattr(np, name)(part, 0) for part in np.split(a, lengths.cumsum()[:-1])]),
    *(call(x(5, 2), name, lengths=np.array([3, 2])) for name in ("sum", "mean", "prod", "max", "min")),
)
