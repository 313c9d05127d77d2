"""`torch.compile`: the Python runs on every call, while its large operators are recorded and optimised together."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from rushlight import _C
from rushlight.nn import Module

__all__ = ["OptimizedModule", "compile"]

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


class _Forward(functools.partial[Any]):
    """A method would cost more than an operator. Trainers read its signature to choose what to pass."""

    __name__ = "forward"

    @property
    def __wrapped__(self) -> Any:
        return self.args[0].forward


class OptimizedModule(Module):
    """A compiled module. It has the attributes of the original, which is its one child, `_orig_mod`."""

    _orig_mod: Module

    def __init__(self, mod: Module) -> None:
        super().__init__()
        self._orig_mod = mod

    @property
    def training(self) -> bool:
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._orig_mod.training = mode

    def _is_own(self, name: str) -> bool:
        return name == "_orig_mod" or name in vars(self) or hasattr(type(self), name) or not vars(self).get("_modules")

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if self._is_own(name) else getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value) if self._is_own(name) else setattr(self._orig_mod, name, value)
        if name == "_orig_mod":
            self.forward = _Forward(_C._call_deferred, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name) if self._is_own(name) else delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    **hints: object,
) -> Any:
    """Makes a module or a function faster, with the results and the side effects that it has now.

    There is one compiler, which takes any Python and any shapes, so only `disable` changes what it does.
    """
    if mode not in _MODES:
        raise RuntimeError(f"Unrecognized mode={mode}, should be one of: {', '.join(filter(None, _MODES))}")
    if mode is not None and options is not None:
        raise RuntimeError("Either mode or options can be specified, but both can't be specified at the same time.")
    if callable(backend):
        warnings.warn("Rushlight makes no FX graphs, so this backend will not be called", stacklevel=2)
    if model is None:
        return functools.partial(compile, disable=disable)
    if not callable(model):
        raise TypeError(f"torch.compile expected a module or a callable, but got {type(model).__name__}")
    if disable:
        return model
    if isinstance(model, Module):
        return OptimizedModule(model)
    if isinstance(model, type):
        model.__call__ = compile(model.__call__)  # type: ignore[method-assign]
        return model

    @functools.wraps(model)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        return _C._call_deferred(model, *args, **kwargs)

    compiled._torchdynamo_orig_callable = model  # type: ignore[attr-defined]
    return compiled
