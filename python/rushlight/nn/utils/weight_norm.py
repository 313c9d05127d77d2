"""Weight normalization by a hook, with the parameters NAME_g and NAME_v."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._derived import DerivedWeight
from rushlight.nn.utils.parametrizations import _WeightNorm


class WeightNorm(DerivedWeight):
    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        return _WeightNorm(self.dim).forward(getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v"))


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Trains the weight as a length and a direction. `parametrizations.weight_norm` is its successor."""
    formula = _WeightNorm(dim)
    length, direction = map(Parameter, formula.right_inverse(getattr(module, name).detach()))
    WeightNorm(name, dim).install(module, formula.forward(length, direction), g=length, v=direction)
    return module


def remove_weight_norm(module: Module, name: str = "weight") -> Module:
    """Makes the normalised weight a plain parameter."""
    if (hook := WeightNorm.find(module, name)) is None:
        raise ValueError(f"weight_norm of '{name}' not found in {module}")
    return hook.uninstall(module, Parameter(hook.compute_weight(module).detach()), "g", "v")
