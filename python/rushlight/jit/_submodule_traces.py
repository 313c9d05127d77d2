"""Gives each submodule of a traced module a `forward`: the part of the trace that its first call made."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import rushlight as torch
from rushlight import _ir, nn
from rushlight._switches import tracing
from rushlight.jit import _types
from rushlight.jit._builder import Builder
from rushlight.jit._module_access import ModuleAccess
from rushlight.jit._objects import ScriptModule
from rushlight.jit._tracer import Tracer, state_of
from rushlight.jit._values import type_of


@dataclass
class _Call:
    """Its nodes follow `before`, up to `last`."""

    before: _ir.Node
    inputs: dict[str, _ir.Value] = field(default_factory=dict)
    last: _ir.Node | None = None
    result: _ir.Value | None = None


class _ReachesOutside(Exception):
    """The call used a value that is neither its argument nor its module's."""


@contextmanager
def tracing_submodules(tracer: Tracer, root: nn.Module | None) -> Iterator[None]:
    builder = tracer.builder
    calls: dict[nn.Module, _Call] = {}

    def begin(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if tracing.tracer is tracer and module not in calls:
            names = [*_parameter_names(module), *(f"argument_{position}" for position in range(len(args)))]
            given = dict(zip(names, args, strict=False)) | kwargs
            tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
            inputs = {name: tracer.symbolic(tensor).value for name, tensor in tensors.items()}
            calls[module] = _Call(builder.graph.return_node().prev(), inputs)

    def end(module: nn.Module, args: tuple[Any, ...], result: Any) -> None:
        if tracing.tracer is tracer and (call := calls[module]).last is None:
            if tracer.has_usual_modes() and type_of(output := tracer.symbolic(result)) is not None:
                call.result = builder.snapshot(output)
            call.last = builder.graph.return_node().prev()

    with ExitStack() as hooks:
        for module in root.modules() if root is not None else ():
            if module is not root and id(module) in tracer.views:
                hooks.enter_context(module.register_forward_pre_hook(begin, prepend=True, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(end))
        yield
    for module, call in calls.items():
        view = tracer.views[id(module)]
        if call.result is not None and "forward" not in view._c.methods():
            try:
                view._add_method(_ir.Function("forward", _extract(tracer, view, call)))
            except _ReachesOutside:
                continue


def _parameter_names(module: nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


def _extract(tracer: Tracer, view: ScriptModule, call: _Call) -> _ir.Graph:
    builder = Builder()
    graph, modules, state = builder.graph, ModuleAccess(builder, view), state_of(view)
    copies = {value.unique(): graph.addInput(name).setType(_types.TENSOR) for name, value in call.inputs.items()}
    if len(copies) < len(call.inputs):
        raise _ReachesOutside  # One tensor was given twice, so the trace cannot tell the arguments apart.
    fetched = {var.value.unique(): key for key, var in tracer.builder.region.known.items() if key in modules.parents}

    def copy_of(value: _ir.Value) -> _ir.Value:
        number = value.unique()
        if number not in copies:
            if number in fetched:
                copies[number] = modules.variable(fetched[number]).value
            elif id(tracer.reads.get(number)) in state:
                copies[number] = modules.read(*state[id(tracer.reads[number])]).value
            elif value.node().kind() == "prim::Constant":
                copies[number] = graph.insertConstant(value.toIValue(), value.type())
            else:
                raise _ReachesOutside
        return copies[number]

    node = call.before
    while node != call.last:
        node = node.next()
        is_fetch = node.kind() == "prim::GetAttr" and node.output().type().kind() == "ClassType"
        if not is_fetch and not any(value.unique() in tracer.reads for value in node.outputs()):
            clone = graph.insertNode(graph.createClone(node, copy_of))
            copies |= {old.unique(): new for old, new in zip(node.outputs(), clone.outputs(), strict=True)}
    assert call.result is not None
    return builder.finish(builder.wrap(copy_of(call.result)))
