"""How compiled code reads and writes the modules of the tree that `self` is the root of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rushlight.jit import _types
from rushlight.jit._builder import Builder
from rushlight.jit._objects import ScriptModule
from rushlight.jit._values import Box, Var, describe, is_untyped, type_of
from rushlight.jit.frontend import FrontendError, NotSupportedError


class ModuleChain(tuple[Any, ...]):
    """A slice of a Sequential or a ModuleList."""


@dataclass(frozen=True)
class Listing:
    """A method such as `children`."""

    items: Callable[[], list[Any]]


class ConstantWasWritten(Exception):
    """Compiling must start again, with an attribute that was taken for a constant read at run time."""


@dataclass
class Usage:
    """What the methods of a tree were seen to do with plain attributes, as (module, name)."""

    read: set[tuple[ScriptModule, str]] = field(default_factory=set)
    written: set[tuple[ScriptModule, str]] = field(default_factory=set)


class ModuleAccess:
    def __init__(self, builder: Builder, root: ScriptModule | None = None, usage: Usage | None = None) -> None:
        self.builder, self.usage = builder, usage or Usage()
        self.parents: dict[ScriptModule, tuple[ScriptModule, str]] = {}
        if root is not None:
            value = builder.graph.addInput("self").setType(root._c.type)
            builder.region.known[root] = builder.wrap(value)
            module: Any
            for module in root.modules():
                for name, child in module._modules.items():
                    self.parents.setdefault(child, (module, name))

    def variable(self, module: ScriptModule) -> Var:
        known = self.builder.region.known
        if module not in known:
            if module not in self.parents:
                raise NotSupportedError(
                    f"this {module.original_name} is not part of the module that is being traced or compiled. "
                    "Make it a submodule"
                )
            parent, name = self.parents[module]
            known[module] = self.builder.node("prim::GetAttr", [self.variable(parent)], module._c.type, name=name)
        return known[module]

    def read(self, module: ScriptModule, name: str) -> Any:
        type = _types.without_facts(module._slot_types[name])
        if type == _types.NONE:
            return None
        return self.builder.node("prim::GetAttr", [self.variable(module)], type, name=name)

    def get(self, module: ScriptModule, name: str) -> Any:
        """NotImplemented if only the module's class can tell."""
        builder = self.builder
        if name in module._modules:
            return module._modules[name]
        if name in module._constants:
            return builder.lift(module._c.get(name))
        if name in module._slot_types:
            self.usage.read.add((module, name))
            return self.read(module, name)
        if name in module._python_attributes:
            return builder.lift(module._python_attributes[name])
        if name in module._c.methods() and not (name == "forward" and any(module._source_hooks)):
            return module._method(name)
        if name == "_modules":
            return builder.lift(module._modules)
        if name == "__class__":
            return module._source_class or type(module)
        listing = self._listing(module, name)
        return NotImplemented if listing is None else Listing(listing)

    def _listing(self, module: ScriptModule, name: str) -> Callable[[], list[Any]] | None:
        """The methods of nn.Module and of its containers that list what a module holds."""
        if module._container == "dict" and name in ("items", "keys", "values"):
            return lambda: list(getattr(self.items(module).items, name)())
        if name in ("children", "modules", "named_children", "named_modules"):
            return lambda: list(getattr(module, name)())
        if name in ("buffers", "parameters"):
            names = [path.rpartition(".") for path, _ in getattr(module, f"named_{name}")()]
            return lambda: [self.read(module.get_submodule(owner), leaf) for owner, _, leaf in names]  # type: ignore[arg-type]
        return None

    def items(self, module: ScriptModule) -> Any:
        """The contents of a container, as a tuple or a dict."""
        if module._container is None:
            raise FrontendError(f"'{module.original_name}' is not a container of modules or parameters")
        items = {name: self.get(module, name) for name in module._item_names()}
        return Box(items, self.builder.region, is_snapshot=True) if module._container == "dict" else (*items.values(),)

    def set(self, module: ScriptModule, name: str, value: Any) -> None:
        if name not in module._slot_types or name in module._modules:
            raise FrontendError(
                f"Tried to set nonexistent attribute: {name}. Did you forget to initialize it in __init__()?"
                if name not in module._python_attributes and name not in module._modules
                else f"attribute '{name}' holds something that a graph cannot, so it cannot be assigned"
            )
        if name in module._constants and (name in module._final_names or module._is_sealed):
            raise FrontendError(f"Cannot re-assign '{name}' because it is a constant")
        self.usage.written.add((module, name))
        if name in module._constants:
            module._constants.remove(name)
            raise ConstantWasWritten
        value = self.builder.resolve(value)
        wanted, given = _types.without_facts(module._slot_types[name]), type_of(value)
        if given is None or not (is_untyped(value) or _types.fits(given, wanted)):
            raise FrontendError(
                f"Wrong type for attribute assignment: '{name}' is a '{wanted.annotation_str}', but this is a "
                f"'{describe(value)}'. An annotation in the class can give it another type"
            )
        inputs = [self.variable(module).value, self.builder.lower(value, wanted)]
        self.builder.graph.insert_node("prim::SetAttr", inputs, [], name=name)
