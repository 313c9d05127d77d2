"""Spectral normalization by a hook, with the parameter NAME_orig and the buffers NAME_u and NAME_v."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._derived import DerivedWeight
from rushlight.nn.utils.parametrizations import (
    _as_matrix,
    _output_dim,
    _power_iteration,
    _random_vectors,
    _singular_value,
)


class SpectralNorm(DerivedWeight):
    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool = True) -> Tensor:
        weight, left, right = (getattr(module, f"{self.name}_{suffix}") for suffix in ("orig", "u", "v"))
        matrix = _as_matrix(weight, self.dim)
        if do_power_iteration and module.training:
            _power_iteration(matrix.mH, right, left, self.n_power_iterations, self.eps)
        return weight / _singular_value(matrix, left, right)


def _stamp_version(module: Module, state_dict: Any, prefix: str, metadata: dict[str, Any]) -> None:
    """Without this, PyTorch would take the checkpoint for one of an older format."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, SpectralNorm):
            metadata.setdefault("spectral_norm", {})[f"{hook.name}.version"] = 1


def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Module:
    """Divides the weight by its largest singular value. `parametrizations.spectral_norm` is its successor."""
    hook = SpectralNorm(name, n_power_iterations, _output_dim(module, dim, n_power_iterations), eps)
    weight = getattr(module, name)
    left, right = _random_vectors(_as_matrix(weight.detach(), hook.dim), eps)
    hook.install(module, weight.data, orig=weight, u=left, v=right)
    module._register_state_dict_hook(_stamp_version)
    return module


def remove_spectral_norm(module: Module, name: str = "weight") -> Module:
    """Makes the normalised weight a plain parameter."""
    if (hook := SpectralNorm.find(module, name)) is None:
        raise ValueError(f"spectral_norm of '{name}' not found in {module}")
    return hook.uninstall(module, Parameter(hook.compute_weight(module, False).detach()), "orig", "u", "v")
