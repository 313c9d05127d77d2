"""Freezing, saving and loading. The IR does the work; this gives it modules, and makes modules of what it returns."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import rushlight as torch
from rushlight import _ir
from rushlight.jit._objects import ScriptFunction, ScriptModule, module_of
from rushlight.jit.frontend import FrontendError


def freeze(mod: ScriptModule, preserved_attrs: Sequence[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A module for inference, whose graph has its own copies of the weights as constants, and is optimised for them.

    It keeps `forward`, the methods and attributes in `preserved_attrs`, and the attributes that those methods change.
    Without `optimize_numerics`, batch norms are not folded, since that changes the rounding.
    """
    if not isinstance(mod, ScriptModule):
        raise RuntimeError("Freezing expects a ScriptModule as input. Call jit.script or jit.trace first")
    if mod.training:
        raise RuntimeError("Freezing is currently only implemented for modules in eval mode. Call .eval() first")
    return module_of(_ir.freeze(_private_copy(mod)._c, list(preserved_attrs or ()), optimize_numerics))


def _private_copy(root: ScriptModule) -> ScriptModule:
    """A deep copy without gradients."""
    memo: dict[int, Any] = {}
    for module in root.modules():
        for value in map(module._c.get, module._slot_types):
            if isinstance(value, torch.Tensor) and id(value) not in memo:
                memo[id(value)] = copy.deepcopy(value.detach(), memo)
    return copy.deepcopy(root, memo)


def optimize_for_inference(mod: ScriptModule, other_methods: Sequence[str] | None = None) -> Any:
    """Freezes the module in eval mode, unless it is frozen already."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError("optimize_for_inference expects a ScriptModule as input. Call jit.script or jit.trace first")
    return freeze(mod.eval(), other_methods) if mod._c.has("training") else mod


def save(m: ScriptModule | ScriptFunction, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
    """Writes a module or a function to a path or a binary file, for `jit.load` or for C++."""
    if not isinstance(m, (ScriptModule, ScriptFunction)):
        raise TypeError(f"jit.save takes what jit.script or jit.trace gives, not a {type(m).__name__}")
    for module in m.modules() if isinstance(m, ScriptModule) else ():
        # So that it can be called after loading. One that takes what no annotation describes serves only its parent.
        with suppress(AttributeError, FrontendError):
            module._method("forward")
    _ir.save(m._c if isinstance(m, ScriptModule) else m._function, f, _extra_files)


def load(
    f: Any,
    map_location: Any = None,
    _extra_files: dict[str, Any] | None = None,
    _restore_shapes: bool = False,
    *,
    mmap: bool = False,
) -> ScriptModule:
    """Reads what `jit.save` wrote, and fills in the entries of `_extra_files`. A function becomes a module's `forward`.

    With `mmap`, the weights are read from the file as they are needed.
    """
    model, extra = _ir.load(f, map_location, mmap)
    for name in _extra_files or ():
        _extra_files[name] = extra.get(name, b"")  # type: ignore[index]
    if isinstance(model, _ir.Function):
        model = _as_forward(model)
    _make_parameters(root := module_of(model))
    return root


def _as_forward(function: _ir.Function) -> _ir.Object:
    holder = _ir.Object("__torch__.PlaceholderModule")
    holder.define("training", False)
    graph, count = function.graph, len(list(function.graph.inputs()))
    graph.addInput("self").setType(holder.type)
    graph.permuteInputs([count, *range(count)])
    holder.add_method("forward", _ir.Function("forward", graph, function.defaults))
    return holder


def _make_parameters(root: ScriptModule) -> None:
    """Tied weights become one parameter."""
    made: dict[torch.Tensor, torch.nn.Parameter] = {}
    for module in root.modules():
        for name, tensor in module._parameters.items():
            if tensor is not None:
                if tensor not in made:
                    made[tensor] = torch.nn.Parameter(tensor, tensor.requires_grad)
                module._parameters[name] = made[tensor]
