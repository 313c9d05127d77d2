"""The matrix functions outside `linalg` whose Python signature is not an operator's."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor, linalg
from rushlight._C import _VariableFunctions as _operators

_CDIST_MODES = {
    "use_mm_for_euclid_dist_if_necessary": 0,
    "use_mm_for_euclid_dist": 1,
    "donot_use_mm_for_euclid_dist": 2,
}


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    if compute_mode not in _CDIST_MODES:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode; choose from {list(_CDIST_MODES)}")
    return _operators.cdist(x1, x2, p, _CDIST_MODES[compute_mode])


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    return _operators.chain_matmul(matrices, out=out)


def lu(
    A: Tensor,
    pivot: bool = True,
    get_infos: bool = False,
    out: tuple[Tensor, ...] | None = None,
) -> tuple[Tensor, ...]:
    """The older spelling of `linalg.lu_factor`."""
    results = tuple(linalg.lu_factor_ex(A, pivot=pivot))[: 3 if get_infos else 2]
    if out is None:
        return results
    if len(out) != len(results):
        raise TypeError(f"expected tuple of {len(results)} elements but got {len(out)}")
    return tuple(target.resize_as_(result).copy_(result) for target, result in zip(out, results, strict=True))


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimates the `q` largest singular values of `A - M`, and their vectors, as `(U, S, V)`.

    It projects onto a random subspace, which `niter` power iterations turn towards those vectors.
    """
    if A.size(-2) < A.size(-1):
        v, values, u = svd_lowrank(A.mH, q, niter, None if M is None else M.broadcast_to(A.shape).mH)
        return u, values, v
    shift = None if M is None else M.broadcast_to(A.shape)

    # A - M is never formed, so that a sparse A stays sparse.
    def times(vectors: Tensor) -> Tensor:
        return A @ vectors if shift is None else A @ vectors - shift @ vectors

    def adjoint_times(vectors: Tensor) -> Tensor:
        return A.mH @ vectors if shift is None else A.mH @ vectors - shift.mH @ vectors

    basis = linalg.qr(times(torch.randn(A.size(-1), 6 if q is None else q, dtype=A.dtype, device=A.device))).Q
    for _ in range(2 if niter is None else niter):
        basis = linalg.qr(times(linalg.qr(adjoint_times(basis)).Q)).Q
    u, values, vh = linalg.svd(adjoint_times(basis).mH, full_matrices=False)
    return basis @ u, values, vh.mH


def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """Estimates `q` principal components of the rows of `A`. They are the columns of the last result."""
    most = min(A.shape[-2:])
    if q is not None and not 0 <= q <= most:
        raise ValueError(f"q(={q}) must be non-negative integer and not greater than min(m, n)={most}")
    if niter < 0:
        raise ValueError(f"niter(={niter}) must be non-negative integer")
    return svd_lowrank(
        A - A.mean(-2, keepdim=True) if center else A,
        min(6, most) if q is None else q,
        niter,
    )
