"""Weight and spectral normalization, as parametrizations."""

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
