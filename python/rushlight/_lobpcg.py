"""Extreme eigenpairs of a symmetric matrix, by Knyazev's locally optimal block preconditioned conjugate gradients."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor, linalg


def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: None = None,
    ortho_iparams: Any = None,
    ortho_fparams: Any = None,
    ortho_bparams: Any = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest solutions of A @ v = value * B @ v, as (values, vectors). A and B may be sparse.

    `X` is a first guess with `n` columns, and `iK` a preconditioner. It stops when the residuals are below `tol`, or
    after `niter` steps (1000; -1 for no limit). The basis is always orthogonalised, whatever the `method`.
    """
    if tracker is not None:
        raise NotImplementedError("lobpcg takes no tracker")
    if A.dim() < 2 or A.size(-1) != A.size(-2) or (B is not None and B.shape != A.shape):
        raise ValueError(f"lobpcg needs square matrices of one shape, but A has the shape {A.shape}")
    k = (1 if X is None else X.size(-1)) if k is None else k
    n = X.size(-1) if X is not None else k if n is None else n
    if A.size(-1) < 3 * n:
        raise ValueError(
            "LPBPCG algorithm is not applicable when the number of A rows "
            f"(={A.size(-1)}) is smaller than 3 x the number of requested eigenpairs (={n})"
        )
    if not 0 < k <= n:
        raise ValueError(f"k must be from 1 to the number of columns of the first guess, {n}, but is {k}")
    if A.dim() > 2:
        pairs = [
            lobpcg(A[i], k, None if B is None else B[i], None if X is None else X[i], n, iK, niter, tol, largest)
            for i in range(len(A))
        ]
        return torch.stack([values for values, _ in pairs]), torch.stack([vectors for _, vectors in pairs])

    with torch.no_grad():
        guess = torch.randn(len(A), n, dtype=A.dtype, device=A.device) if X is None else X
        tol = torch.finfo(A.dtype).eps ** 0.5 if tol is None else tol
        values, vectors = _iterate(A, B, guess, iK, k, 1000 if niter is None else niter, tol, largest is not False)
    if not torch.is_grad_enabled() or not (A.requires_grad or (B is not None and B.requires_grad)):
        return values, vectors
    if B is not None or A.is_sparse:
        raise ValueError("lobpcg has a gradient only for a dense A, and with B=None")
    # A vector's derivative depends on the whole spectrum.
    spectrum, basis = linalg.eigh((A + A.mT) / 2)
    chosen = torch.arange(k, device=A.device)
    chosen = chosen if largest is False else -1 - chosen
    return spectrum[chosen], basis[:, chosen] * (basis[:, chosen].detach() * vectors).sum(0).sign()


def _iterate(
    A: Tensor, B: Tensor | None, guess: Tensor, iK: Tensor | None, k: int, steps: int, tol: float, largest: bool
) -> tuple[Tensor, Tensor]:
    def weighted(vectors: Tensor) -> Tensor:
        return vectors if B is None else B @ vectors

    n, basis = guess.size(1), guess
    scale, weight = (float(each.norm() / guess.norm()) for each in (A @ guess, weighted(guess)))
    while True:
        # QR leaves the span of the first n columns, the present vectors, where it was.
        basis = linalg.qr(basis).Q
        if B is not None:
            basis = linalg.solve_triangular(linalg.cholesky(basis.mT @ (B @ basis)).mT, basis, upper=True, left=False)
        image = A @ basis
        values, mixture = linalg.eigh(basis.mT @ image)
        values, mixture = (each.flip(-1)[..., :n] if largest else each[..., :n] for each in (values, mixture))
        vectors = basis @ mixture
        residuals = image @ mixture - weighted(vectors) * values
        errors = residuals.norm(dim=0) / (vectors.norm(dim=0) * (scale + values.abs() * weight))
        if steps == 0 or not (errors[:k] > tol).any():
            return values[:k], vectors[:, :k]
        steps -= 1
        last_move = [basis[:, n:] @ mixture[n:]] if basis.size(1) > n else []
        basis = torch.cat([vectors, residuals if iK is None else iK @ residuals, *last_move], 1)
