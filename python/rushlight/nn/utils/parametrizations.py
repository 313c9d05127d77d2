"""Weight normalization, spectral normalization and orthogonality, as parametrizations."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.conv import _ConvTransposeNd
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.parametrize import register_parametrization


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def _lengths(self, weight: Tensor) -> Tensor:
        """The norm of each slice along `dim`; -1 stands for the whole tensor."""
        if self.dim == -1:
            return torch.linalg.vector_norm(weight)
        others = [d for d in range(weight.dim()) if d != self.dim % weight.dim()]
        return torch.linalg.vector_norm(weight, 2, others, keepdim=True) if others else weight.abs()

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / self._lengths(weight_v))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._lengths(weight), weight


def _rename_old_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for i, suffix in enumerate("gv"):
        if (old := f"{prefix}{name}_{suffix}") in state_dict:
            state_dict[f"{prefix}parametrizations.{name}.original{i}"] = state_dict.pop(old)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Trains the weight as a length and a direction. Also loads the checkpoints of `nn.utils.weight_norm`."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(lambda *arguments: _rename_old_keys(name, *arguments))
    return module


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def _random_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    return [F.normalize(matrix.new_empty(size).normal_(), dim=0, eps=eps) for size in matrix.shape]


def _power_iteration(matrix: Tensor, left: Tensor, right: Tensor, count: int, eps: float) -> None:
    """Moves both vectors towards the first singular vectors, `left` first."""
    with torch.no_grad():
        for _ in range(count):
            left.copy_(F.normalize(matrix @ right, dim=0, eps=eps))
            right.copy_(F.normalize(matrix.mH @ left, dim=0, eps=eps))


def _singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return torch.vdot(left.clone(), matrix @ right.clone())  # The next call may write them before backward runs.


def _output_dim(module: Module, dim: int | None, n_power_iterations: int) -> int:
    if n_power_iterations <= 0:
        raise ValueError(f"Expected n_power_iterations to be positive, but got {n_power_iterations}")
    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.dim() > 1:
            matrix = _as_matrix(weight, dim)
            for name, vector in zip(("_u", "_v"), _random_vectors(matrix, eps), strict=True):
                self.register_buffer(name, vector)
            _power_iteration(matrix, self._u, self._v, 15, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = _as_matrix(weight, self.dim)
        _power_iteration(matrix, self._u, self._v, self.n_power_iterations if self.training else 0, self.eps)
        return weight / _singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Module:
    """Divides the weight by its largest singular value, whose estimate improves with each use in training."""
    dim = _output_dim(module, dim, n_power_iterations)
    return register_parametrization(module, name, _SpectralNorm(getattr(module, name), n_power_iterations, dim, eps))


def _identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(*matrix.shape[-2:], dtype=matrix.dtype, device=matrix.device)


def _orthonormalized(matrix: Tensor) -> Tensor:
    q, r = torch.linalg.qr(matrix)
    return q * r.diagonal(0, -2, -1).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """Maps the lower triangle of a matrix to one with orthonormal columns, which `base`, if any, then rotates."""

    def __init__(self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        rows, columns = X.shape[-2:]
        if rows < columns:
            return self.forward(X.mT).mT
        if self.orthogonal_map == "householder":
            # The diagonal holds the columns' signs, and is not trained.
            vectors, signs = X.tril(-1), X.diagonal(0, -2, -1).int().unsqueeze(-2)
            result = torch.linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2))) * signs
        else:
            lower = F.pad(X.tril(), (0, rows - columns))
            skew, one = lower - lower.mH, _identity_like(lower)
            cayley = self.orthogonal_map == "cayley"
            result = (torch.linalg.solve(one - skew / 2, one + skew / 2) if cayley else skew.matrix_exp())[
                ..., :columns
            ]
        return self.base @ result if hasattr(self, "base") else result

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"Expected a matrix or batch of matrices of shape {self.shape}, but got {Q.shape}")
        wide = Q.size(-2) < Q.size(-1)
        tall = Q.mT if wide else Q
        rows, columns = tall.shape[-2:]
        if hasattr(self, "base"):
            completion = torch.randn(*tall.shape[:-1], rows - columns, dtype=Q.dtype, device=Q.device)
            self.base = _orthonormalized(torch.cat([tall, completion], -1))
            return -_identity_like(Q).expand(Q.shape).contiguous()  # Each map sends this to the identity.
        if self.orthogonal_map != "householder":
            raise NotImplementedError(f"Assigning through the {self.orthogonal_map} map needs use_trivialization=True")
        vectors, scales = torch.geqrf(tall)
        # A scale of zero means no reflection, where `forward` makes one that flips the column.
        vectors.diagonal(0, -2, -1).sign_().mul_(1 - 2 * (scales == 0))
        return vectors.mT if wide else vectors


def orthogonal(
    module: Module, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Module:
    """Keeps the weight's rows or columns orthonormal, by the map "matrix_exp", "cayley" or "householder"."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.dim() < 2:
        raise ValueError(f"Expected '{name}' of {module} to be a matrix or batch of matrices")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.size(-2) == weight.size(-1) or weight.is_complex() else "householder"
    if orthogonal_map not in ("matrix_exp", "cayley", *["householder"] * (not weight.is_complex())):
        raise ValueError(f"orthogonal_map must be matrix_exp, cayley or, if real, householder. Got: {orthogonal_map}")
    parametrization = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
