"""Factorisations, solvers and the rest of torch.linalg."""

import numpy as np
import scipy.linalg

from .table import call, constant, op, x


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def invertible(*shape):
    return x(*shape, low=-1, high=1, adapt=lambda a: a + 4 * np.eye(*a.shape[-2:])[::-1])


def triangular(*shape):
    """Well-conditioned whichever triangle is read."""
    return x(*shape, low=-1, high=1, adapt=lambda a: a + 4 * np.eye(a.shape[-1]))


def positive_definite(*shape):
    return x(
        *shape,
        low=-1,
        high=1,
        adapt=lambda a: a @ adjoint(a) + np.eye(a.shape[-1]),
        constrain=lambda tensor: (tensor + tensor.mH) / 2,
    )


def linalg(names, reference, *samples, **facts):
    op(names, "dc", reference, *samples, slack=10, **facts)


def lu_factor(a):
    factors, pivots = scipy.linalg.lu_factor(a)
    return factors, pivots + 1


def lu_unpack(factors, pivots):
    order = np.arange(len(factors))
    for row, other in enumerate(pivots - 1):
        order[[row, other]] = order[[other, row]]
    return np.eye(len(order))[:, order], np.tril(factors, -1) + np.eye(len(order)), np.triu(factors)


def lu_solve(factors, pivots, b):
    return scipy.linalg.lu_solve((factors, pivots - 1), b)


def reflections(vectors, tau):
    product = np.eye(len(vectors))
    for v, scale in zip((np.tril(vectors, -1) + np.eye(*vectors.shape)).T, tau, strict=True):
        product = product - scale * np.outer(product @ v, v.conj())
    return product


def ldl_solve(factors, pivots, b):
    lower = np.tril(factors, -1) + np.eye(len(factors))
    return np.linalg.solve(lower * factors.diagonal() @ lower.T, b)


def ldl_factor(a):
    lower, diagonal, _ = scipy.linalg.ldl(a, hermitian=False)
    return (np.tril(lower, -1) + diagonal,)


def distances(a, b, p):
    return np.linalg.norm(a[:, None] - b, p, -1)


SQUARE, MATRIX, TALL, WIDE = invertible(2, 3, 3), invertible(3, 3), invertible(2, 4, 3), invertible(2, 4)
PIVOTS = np.array([3, 2, 3], np.int32)
linalg("linalg_lu_factor linalg_lu_factor_ex _lu_with_info", lu_factor, call(MATRIX))
linalg("linalg_lu", scipy.linalg.lu, call(MATRIX), call(WIDE), call(invertible(4, 2)))
linalg("lu_unpack", lu_unpack, call(x(3, 3), PIVOTS))
linalg("linalg_lu_solve", lu_solve, call(triangular(3, 3), PIVOTS, x(3, 2)))
linalg("lu_solve", lambda b, *factors: lu_solve(*factors, b), call(x(3, 2), triangular(3, 3), PIVOTS))
linalg("linalg_solve", np.linalg.solve, call(SQUARE, x(2, 3, 2)), call(MATRIX, x(3)))
linalg("linalg_solve_ex", lambda a, b, left: (b @ np.linalg.inv(a), 0), call(MATRIX, x(2, 3), left=False))
linalg("linalg_inv inverse", np.linalg.inv, call(SQUARE))
linalg("linalg_inv_ex", lambda a: (np.linalg.inv(a), 0), call(MATRIX))
linalg("linalg_det det", np.linalg.det, call(SQUARE))
linalg("linalg_slogdet slogdet", np.linalg.slogdet, call(SQUARE))
linalg("logdet", lambda a: np.log(np.linalg.det(a)), call(triangular(2, 3, 3)))
linalg(
    "linalg_solve_triangular",
    lambda a, b, upper: np.linalg.solve((np.tril, np.triu)[upper](a), b),
    *(call(triangular(2, 3, 3), x(2, 3, 2), upper=upper) for upper in (True, False)),
)
linalg("triangular_solve", lambda b, a: (np.linalg.solve(np.triu(a), b),), call(x(3, 2), triangular(3, 3)))
linalg(
    "linalg_cholesky cholesky",
    np.linalg.cholesky,
    call(positive_definite(2, 3, 3)),
    call(positive_definite(3, 3), upper=True),
)
linalg("linalg_cholesky_ex", lambda a: (np.linalg.cholesky(a), 0), call(positive_definite(3, 3)))
FACTOR = x(3, 3, low=-1, high=1, adapt=lambda a: np.tril(a, -1) + 2 * np.eye(3))
linalg("cholesky_solve", lambda b, lower: np.linalg.solve(lower @ adjoint(lower), b), call(x(3, 2), constant(FACTOR)))
linalg("cholesky_inverse", lambda lower: np.linalg.inv(lower @ adjoint(lower)), call(constant(FACTOR)))
linalg(
    "linalg_ldl_factor linalg_ldl_factor_ex",
    ldl_factor,
    call(constant(x(3, 3, adapt=lambda a: a + a.T + 20 * np.eye(3)))),
)
linalg("linalg_ldl_solve", ldl_solve, call(constant(FACTOR), np.array([1, 2, 3], np.int32), constant(x(3, 2))))
linalg("linalg_qr qr", np.linalg.qr, call(TALL), call(WIDE))
linalg("geqrf", lambda a: (np.linalg.qr(a, "raw")[0].T, np.linalg.qr(a, "raw")[1]), call(constant(x(4, 3))))
linalg(
    "linalg_householder_product orgqr", lambda a, tau: reflections(a, tau)[:, :2], call(x(3, 2), x(2, low=0, high=1))
)
linalg("ormqr", lambda a, tau, b: reflections(a, tau) @ b, call(x(3, 2), x(2, low=0, high=1), x(3, 2)))
linalg("linalg_lstsq", lambda a, b: np.linalg.lstsq(a, b)[:1], call(invertible(4, 3), x(4, 2)))


def like_result(expected, result):
    """The columns of `expected`, each turned to the sign or phase of the result's."""
    overlap = (expected.conj() * result).sum(-2, keepdims=True)
    return expected * overlap / abs(overlap)


def eigh(a, result):
    values, vectors = np.linalg.eigh(a)
    return values, like_result(vectors, result[1])


def eig(a, result):
    values, vectors = np.linalg.eig(a)
    order = abs(result[0][:, None] - values).argmin(1)
    assert len(set(order)) == len(values)
    return values[order], like_result(vectors[:, order], result[1]) if len(result) > 1 else None


def svd(a, result):
    left, values, _ = np.linalg.svd(a, full_matrices=False)
    left = like_result(left, result[0])
    return left, values, adjoint(a) @ left / values[..., None, :]


def svd_with_rows(a, full_matrices, result):
    left, values, right = svd(a, result)
    return left, values, adjoint(right)


# In complex arithmetic the vectors' phases are arbitrary, and only sums that do not depend on them have gradients.
for kinds in "dc":
    facts = {"slack": 10, "is_ambiguous": True, "has_gradient": kinds == "d"}
    op("linalg_eigh", kinds, eigh, call(positive_definite(2, 3, 3)), **facts)
    op("linalg_svd", kinds, svd_with_rows, call(x(2, 4, 3), False), call(x(2, 4), False), **facts)
    op("svd", kinds, svd, call(x(4, 3)), **facts)
linalg("linalg_eig", eig, call(x(3, 3)), is_ambiguous=True, has_gradient=False)
linalg("linalg_eigvals", lambda a, result: eig(a, [result])[0], call(x(3, 3)), is_ambiguous=True)
linalg("linalg_eigvalsh", np.linalg.eigvalsh, call(positive_definite(2, 3, 3)))
linalg("linalg_svdvals", np.linalg.svdvals, call(x(2, 4, 3)))
linalg("linalg_pinv pinverse", np.linalg.pinv, call(TALL), call(WIDE, 1e-3))
linalg("linalg_matrix_rank", np.linalg.matrix_rank, call(TALL), call(x(3, 1, adapt=lambda a: a * a.T), 1e-3))
ORDERS = [call(SQUARE, order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)]
linalg("linalg_matrix_norm", lambda a, order: np.linalg.matrix_norm(a, ord=order), *ORDERS)
linalg("linalg_norm", np.linalg.norm, call(TALL), call(WIDE, "nuc"), call(TALL, 3, (1,), True))
linalg("linalg_cond", np.linalg.cond, *ORDERS)
linalg("linalg_matrix_exp matrix_exp", scipy.linalg.expm, call(x(2, 3, 3, low=-1, high=1)))
linalg("linalg_matrix_power matrix_power", np.linalg.matrix_power, *(call(SQUARE, power) for power in (0, 3, -2)))
linalg("linalg_multi_dot chain_matmul", np.linalg.multi_dot, call([x(2, 4), x(4, 1), x(1, 3), x(3, 2)]))
BLOCKS = x(4, 4, low=-1, high=1, adapt=lambda a: (a + 4 * np.eye(4)).reshape(2, 2, 4))
linalg("linalg_tensorinv", np.linalg.tensorinv, call(BLOCKS))
linalg("linalg_tensorsolve", np.linalg.tensorsolve, call(BLOCKS, x(2, 2)))
op("linalg_vecdot", "fc", np.vecdot, call(x(2, 3), x(3)))
op("linalg_cross cross", "ifc", np.cross, call(x(2, 3), x(2, 3)))
op("linalg_vander", "idc", lambda a, N: np.vander(a, N, True), call(x(3), N=4))
op("vander", "idc", np.vander, call(x(3), 4))
POWERS = (1.0, 2.0, 3.0, np.inf)
op(
    "cdist",
    "d",
    distances,
    *(call(x(3, 4), x(2, 4), p) for p in POWERS),
    call(x(26, 2), x(2, 2), 2.0),
)
op("pdist", "d", lambda a, p: distances(a, a, p)[np.triu_indices(len(a), 1)], *(call(x(3, 4), p) for p in POWERS))
linalg("nuclear_norm", lambda a: np.linalg.norm(a, "nuc"), call(WIDE))
