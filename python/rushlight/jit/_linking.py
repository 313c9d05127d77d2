"""Calls from the graph that is being built to a finished graph, and to Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _ir
from rushlight.jit import _types
from rushlight.jit._arithmetic import convert
from rushlight.jit._builder import Builder
from rushlight.jit._objects import module_of
from rushlight.jit._values import describe, has_type, is_constant, is_untyped, to_python, type_of
from rushlight.jit.frontend import FrontendError


def call_graph(builder: Builder, function: _ir.Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Inlines the graph as it is now, edits included."""
    parameters = {value.debugNameBase(): value for value in function.graph.inputs()}
    given = dict(zip(parameters, args, strict=False))
    if len(args) > len(parameters) or not kwargs.keys() <= parameters.keys() - given.keys():
        raise FrontendError(f"{function.name}() takes the arguments {', '.join(parameters)}, each once")
    given |= kwargs
    inputs = []
    for name, parameter in parameters.items():
        if name not in given and name not in function.defaults:
            raise FrontendError(f"{function.name}() is missing a value for the argument '{name}'")
        value = builder.resolve(given[name]) if name in given else builder.lift(function.defaults[name], False)
        wanted, found = _types.without_facts(parameter.type()), type_of(value)
        if found is None or not (is_untyped(value) or _types.fits(found, wanted)):
            raise FrontendError(
                f"{function.name}() expected a value of type '{wanted.annotation_str}' for argument '{name}' "
                f"but instead found type '{describe(value)}'"
            )
        if wanted == _types.FLOAT and has_type(value, _types.INT):
            value = convert(builder, float, value)
        inputs.append(builder.lower(value, wanted))
    results = tuple(map(builder.wrap, builder.graph.insertGraph(function.graph, inputs)))
    return results[0] if len(results) == 1 else results or None


def call_python(
    builder: Builder, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], result_type: _ir.Type
) -> Any:
    """Arguments that a graph cannot hold, such as functions, stay with the callable."""
    given = dict(enumerate(args)) | kwargs
    fixed = {key: to_python(value) for key, value in given.items() if type_of(value) is None and is_constant(value)}
    keys, count = [key for key in given if key not in fixed], len(args)

    def run(*values: Any) -> Any:
        values = tuple(module_of(value) if isinstance(value, _ir.Object) else value for value in values)
        passed: dict[Any, Any] = fixed | dict(zip(keys, values, strict=True))
        return function(*[passed.pop(position) for position in range(count)], **passed)

    name = run.__qualname__ = run.__name__ = getattr(getattr(function, "__self__", function), "__name__", "function")
    return builder.node("prim::PythonOp", [given[key] for key in keys], result_type, function=run, name=name)
