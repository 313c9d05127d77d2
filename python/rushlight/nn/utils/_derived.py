"""The older way to derive a weight: a hook recomputes a plain attribute before each call of the module."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

Kind = TypeVar("Kind", bound="DerivedWeight")


class DerivedWeight:
    name: str

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @classmethod
    def find(cls: type[Kind], module: Module, name: str) -> Kind | None:
        hooks = module._forward_pre_hooks.values()
        return next((hook for hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    def install(self, module: Module, initial: Tensor, **sources: Tensor) -> None:
        """Replaces the parameter with `sources`, named NAME_SUFFIX."""
        if self.find(module, self.name):
            raise RuntimeError(f"Cannot register two {type(self).__name__} hooks on the same parameter {self.name}")
        delattr(module, self.name)
        for suffix, tensor in sources.items():
            register: Any = module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer
            register(f"{self.name}_{suffix}", tensor)
        setattr(module, self.name, initial)
        module.register_forward_pre_hook(self)

    def restore(self, module: Module, parameter: Parameter, *suffixes: str) -> None:
        """Puts `parameter` in the place of the sources. The hook stays."""
        for suffix in suffixes:
            delattr(module, f"{self.name}_{suffix}")
        setattr(module, self.name, parameter)

    def hook_key(self, module: Module) -> int:
        return next(key for key, hook in module._forward_pre_hooks.items() if hook is self)

    def uninstall(self, module: Module, parameter: Parameter, *suffixes: str) -> Module:
        self.restore(module, parameter, *suffixes)
        del module._forward_pre_hooks[self.hook_key(module)]
        return module
