"""Makes the objects of a tree of `nn.Module`s. They share its tensors. See Note [Scripted state]."""

from __future__ import annotations

import ast
import inspect
import sys
import typing
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import rushlight as torch
from rushlight import _ir, jit, nn
from rushlight.jit import _classes, _types
from rushlight.jit._objects import (
    CONSTANTS,
    DICT_ITEMS,
    NON_PERSISTENT,
    SEQUENCE_ITEMS,
    RecursiveScriptModule,
    ScriptModule,
    TracedModule,
    new_view,
    replace_modules,
)
from rushlight.jit.frontend import PACKAGE_FOLDER, FrontendError, find_definition
from rushlight.nn.modules.module import _fresh_state
from rushlight.nn.parameter import is_lazy

_BOOKKEEPING = {*_fresh_state(), "_compiled_call_impl"}


def is_ours(function: Any) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and code.co_filename.startswith(PACKAGE_FOLDER)


def _is_our_class(cls: type) -> bool:
    return str(getattr(sys.modules.get(cls.__module__), "__file__", None)).startswith(PACKAGE_FOLDER)


def is_immutable(value: Any) -> bool:
    return all(map(is_immutable, value)) if isinstance(value, tuple) else type(value) in _types.PLAIN_TYPES


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_data([*value, *value.values()])
    if isinstance(value, (list, tuple)):
        return all(map(_is_data, value))
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return isinstance(value, torch.Tensor) or type(value) in _types.PLAIN_TYPES


@cache
def _settings_of_our_layers(cls: type) -> set[str]:
    """The attributes that a class has from our own layers. They are constants, and a subclass's own are not."""
    constructors = (vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base))
    return {name for constructor in filter(is_ours, constructors) for name in constructor.__code__.co_names}


def _annotated_in_init(constructor: Any) -> Iterator[tuple[str, str]]:
    try:
        _, definition = find_definition(inspect.unwrap(constructor))
    except (FrontendError, AttributeError):
        return
    for node in ast.walk(definition):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute):
            yield node.target.attr, ast.unparse(node.annotation)


@cache
def _declarations(cls: type) -> dict[str, tuple[Any, Mapping[str, Any]]]:
    """Each attribute's annotation, and the names that it may use."""
    found: dict[str, tuple[Any, Mapping[str, Any]]] = {}
    for base in reversed(cls.__mro__[:-1]):
        names = vars(sys.modules.get(base.__module__, base))
        if not _is_our_class(base):
            annotations = dict(_annotated_in_init(vars(base).get("__init__"))) | inspect.get_annotations(base)
            found |= {name: (annotation, names) for name, annotation in annotations.items()}
    return found


def _final_names(cls: type) -> frozenset[str]:
    def is_final(annotation: Any) -> bool:
        if isinstance(annotation, str):
            return annotation.partition("[")[0].endswith("Final")
        return typing.Final in (annotation, typing.get_origin(annotation))

    declared = (name for name, (annotation, _) in _declarations(cls).items() if is_final(annotation))
    return frozenset([*declared, *getattr(cls, "__constants__", ())])


def _slot_type(value: Any, declaration: tuple[Any, Mapping[str, Any]] | None) -> _ir.Type | None:
    """None if it is to stay a Python object. The value's own type serves where the annotation does not."""
    if not _is_data(value):
        return None
    try:
        own = _types.without_facts(_ir.type_of(value))
    except TypeError:
        own = None
    try:
        declared = _types.from_annotation(*declaration) if declaration else None
    except FrontendError:
        return own
    is_empty = isinstance(value, (list, dict)) and not value
    return declared if declared is not None and (is_empty or (own and _types.fits(own, declared))) else own


def _item_names(module: nn.Module) -> tuple[str, list[str]] | None:
    if isinstance(module, (nn.Sequential, nn.ModuleList, nn.ModuleDict)):
        return DICT_ITEMS if isinstance(module, nn.ModuleDict) else SEQUENCE_ITEMS, list(module._modules)
    if isinstance(module, nn.ParameterList):
        return SEQUENCE_ITEMS, [str(position) for position in range(len(module))]
    return (DICT_ITEMS, list(module)) if isinstance(module, nn.ParameterDict) else None


def define_names(holder: _ir.Object, slot: str, names: Any) -> None:
    holder.define(slot, list(names), _ir.ListType(_types.STR))


class Mirror:
    """For a trace all plain attributes are constants, since it has seen only their values."""

    def __init__(self, for_tracing: bool) -> None:
        self.for_tracing = for_tracing
        self.views: dict[int, ScriptModule] = {}  # By the id of the module.
        self.made: list[ScriptModule] = []

    def of_tree(self, root: nn.Module, view: ScriptModule | None = None) -> ScriptModule:
        view = self._of(root, view)
        for made in self.made:
            attributes = replace_modules(made._python_attributes, lambda module: self.views.get(id(module), module))
            vars(made)["_python_attributes"] = attributes
        return view

    def _of(self, module: Any, view: ScriptModule | None = None) -> ScriptModule:
        if "_c" in vars(module):
            return module
        if id(module) in self.views:
            return self.views[id(module)]
        if "_modules" not in vars(module):
            raise RuntimeError(f"'{type(module).__name__}' has not been initialized, did you forget to call 'super()'?")
        if any(map(is_lazy, [*module._parameters.values(), *module._buffers.values()])):
            raise RuntimeError(f"'{type(module).__name__}' has uninitialized parameters; run a forward pass first")
        if not self.for_tracing and hasattr(module, "__prepare_scriptable__") and view is None:
            prepared = module.__prepare_scriptable__()
            if prepared is not module:
                return self.views.setdefault(id(module), self._of(prepared))
        cls: type = type(module)
        view = self.views[id(module)] = view or new_view(TracedModule if self.for_tracing else RecursiveScriptModule)
        self.made.append(view)
        children = {name: self._of(child) for name, child in module._modules.items() if child is not None}
        prefix = "" if cls.__module__ == "__main__" else cls.__module__ + "."
        holder = _ir.Object(f"__torch__.{prefix}{cls.__name__}")
        for role, table in ("parameter", module._parameters), ("buffer", module._buffers):
            for name, tensor in table.items():
                declared = None if self.for_tracing else _declarations(cls).get(name)
                holder.define(name, tensor, _slot_type(tensor, declared), role)  # type: ignore[arg-type]
        for name, child in children.items():
            holder.define(name, child._c, None, "module")
        holder.define("training", bool(module.training))
        others = self._define_attributes(holder, module)
        if module._non_persistent_buffers_set:
            define_names(holder, NON_PERSISTENT, sorted(module._non_persistent_buffers_set))
        if container := _item_names(module):
            define_names(holder, *container)
        hooks = list(module._forward_pre_hooks.values()), list(module._forward_hooks.values())
        if view is module:
            state = _fresh_state()
            vars(view).clear()
            vars(view).update(state)
        view._attach(holder, children)
        if not self.for_tracing:
            source = {"_source_class": cls, "_source_hooks": hooks, "_python_attributes": others}
            vars(view).update(source, _final_names=_final_names(cls), _is_sealed=False)
        return view

    def _define_attributes(self, holder: _ir.Object, module: nn.Module) -> dict[str, Any]:
        """Gives those that a graph cannot hold."""
        cls: type = type(module)
        attributes = {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}
        attributes |= {name: None for name, child in module._modules.items() if child is None}
        is_all_fixed = self.for_tracing or _is_our_class(cls)
        fixed = attributes.keys() if is_all_fixed else _settings_of_our_layers(cls) | _final_names(cls)
        others, constants = {}, []
        for name, value in attributes.items():
            declaration = None if self.for_tracing else _declarations(cls).get(name)
            if isinstance(value, jit.Attribute):
                value, declaration = value.value, (value.type, {})
            if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
                value = value.item()
            if _classes.is_instance(value) and hasattr(value, "_is_scripted") and not self.for_tracing:
                holder.define(name, _classes.to_graph(value))
                continue
            slot_type = _slot_type(value, declaration)
            if slot_type is None:
                others[name] = value
                continue
            holder.define(name, value, slot_type)
            if name in fixed and not isinstance(value, torch.Tensor):
                constants.append(name)
        if constants:
            define_names(holder, CONSTANTS, constants)
        return others
