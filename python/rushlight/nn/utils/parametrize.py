"""Parameters and buffers that are computed from other tensors whenever they are read."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

_cache: dict[tuple[int, str], Tensor] | None = None


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside this block, each parametrized tensor is computed only once."""
    global _cache
    outer, _cache = _cache, {} if _cache is None else _cache
    try:
        yield
    finally:
        _cache = outer


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_unchanged(before: Tensor, after: Any) -> None:
    if not isinstance(after, Tensor):
        raise ValueError(f"A parametrization must return a tensor. Got {type(after).__name__}.")
    for fact in ("dtype", "shape"):
        if (old := getattr(before, fact)) != (new := getattr(after, fact)):
            raise ValueError(f"A parametrization may not change the {fact}, from {old} to {new}, unless `unsafe`.")


class ParametrizationList(ModuleList):
    """The chain of parametrizations of one tensor, and what it starts from: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules.")
        super().__init__(modules)
        self.unsafe = unsafe
        before, source = original.detach(), original
        for module in reversed(modules):
            with torch.no_grad(), contextlib.suppress(NotImplementedError):
                source = module.right_inverse(source) if hasattr(module, "right_inverse") else source
        self.is_tensor = isinstance(source, Tensor)
        self.ntensors = 1 if self.is_tensor else len(source)
        if self.is_tensor:
            original.data = source.detach()  # The same object, so that optimizers keep it.
            _register(self, "original", original)
        else:
            for name, part in zip(self._names(), source, strict=True):
                part = Parameter(part) if isinstance(original, Parameter) else part
                _register(self, name, part.requires_grad_(original.requires_grad))
        if not unsafe:
            _check_unchanged(before, self())

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]

    def right_inverse(self, value: Any) -> None:
        """Sets the originals so that the chain gives `value`."""
        with torch.no_grad():
            for module in reversed(self):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"parametrization {type(module).__name__} does not implement right_inverse.")
                value = module.right_inverse(value)
            for name, part in zip(self._names(), [value] if self.is_tensor else value, strict=True):
                getattr(self, name).set_(part)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type:
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _refuse_pickling(module: Module) -> Any:
    raise RuntimeError("Serialization of parametrized modules is only supported through state_dict().")


def _own_class(base: type, attributes: Any) -> type:
    return type(f"Parametrized{base.__name__}", (base,), dict(attributes))


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    """The copy gets a class of its own, so that removing a parametrization from one leaves the other alone."""
    clone: Module = object.__new__(_own_class(type(module).__bases__[0], vars(type(module))))
    memo[id(module)] = clone
    vars(clone).update(copy.deepcopy(vars(module), memo))
    return clone


def _computed(name: str) -> property:
    def read(module: Module) -> Any:
        if _cache is None:
            return module.parametrizations[name]()
        if (key := (id(module), name)) not in _cache:
            _cache[key] = module.parametrizations[name]()
        return _cache[key]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Makes `module.tensor_name` the result of `parametrization`. Its `right_inverse`, if any, serves assignment."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current = getattr(module, tensor_name)
            _check_unchanged(current, parametrization(current))
        chain = module.parametrizations[tensor_name].append(parametrization)
        chain.unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"Module '{module}' has no parameter, buffer or parametrized tensor named '{tensor_name}'")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        # Properties live on classes, so this one module gets a class to itself.
        module.__class__ = _own_class(type(module), {"__getstate__": _refuse_pickling, "__deepcopy__": _deep_copy})
        module.parametrizations = ModuleDict()
    setattr(type(module), tensor_name, _computed(tensor_name))
    module.parametrizations[tensor_name] = chain
    return module


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Module:
    """Makes the tensor a plain one again, with its computed value or else its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"Module {module} does not have a parametrization on {tensor_name}")
    chain = module.parametrizations[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = chain().detach()
    elif leave_parametrized:
        tensor = Parameter(value) if (value := chain()).requires_grad else value
    else:
        raise ValueError("Cannot leave unparametrized a tensor that is parametrized in terms of several tensors.")
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    _register(module, tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Gives `to_module` the very same parametrizations and originals, of one tensor or of all."""
    chains = from_module.parametrizations if is_parametrized(from_module) else {}
    for name in chains if tensor_name is None else [tensor_name] * (tensor_name in chains):
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        for parametrization in chains[name]:
            register_parametrization(to_module, name, parametrization)
        for attribute, original in [*chains[name]._parameters.items(), *chains[name]._buffers.items()]:
            setattr(to_module.parametrizations[name], attribute, original)
    return to_module
