"""Forward-mode differentiation: a dual tensor carries a tangent, which operators push forward."""

from __future__ import annotations

from typing import NamedTuple

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd.grad_mode import _DecoratorContextManager

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


def enter_dual_level() -> int:
    _C._enter_dual_level()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Drops every tangent."""
    _C._exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """An alias of `tensor` that has `tangent`. The tangent is copied only if it is laid out differently."""
    for name, value in (("primal", tensor), ("tangent", tangent)):
        if not (value.is_floating_point() or value.is_complex()):
            raise ValueError(f"Expected {name} to be floating point or complex, but got: {value.dtype}")
    return _C._make_dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    return UnpackedDualTensor(_C._primal_of(tensor), _C._tangent_of(tensor))


class dual_level(_DecoratorContextManager):
    """Dual tensors exist within it. It does not nest."""

    def __enter__(self) -> int:  # type: ignore[override]
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


def __getattr__(name: str) -> int:
    if name != "_current_level":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return 0 if _C._is_in_dual_level() else -1
