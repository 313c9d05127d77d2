"""`jit.trace`: runs a function on an example, keeps the operators that it called, and checks the result."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import rushlight as torch
from rushlight import _ir, nn
from rushlight.jit import _arithmetic, _control, _types
from rushlight.jit._mirroring import Mirror
from rushlight.jit._objects import ScriptFunction, ScriptModule, TopLevelTracedModule, TracedModule, new_view
from rushlight.jit._submodule_traces import tracing_submodules
from rushlight.jit._traced_numbers import (
    TracedNumber,
    TracerWarning,
    leaves_of,
    len_gives_sizes,
    map_nested,
    plain,
    warn_user,
)
from rushlight.jit._tracer import Tracer

__all__ = ["TopLevelTracedModule", "TracedModule", "TracerWarning", "TracingCheckError", "trace", "trace_module"]


class TracingCheckError(Exception):
    """A second run of the function did not give the same graph, or the trace could not run."""


def trace(
    func: Any,
    example_inputs: Any = None,
    optimize: Any = None,
    check_trace: bool = True,
    check_inputs: Sequence[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
    **private_options: Any,
) -> Any:
    """The graph of what a function or a module does with an example. Sizes stay values, and decisions do not.

    `check_trace` traces again, with the example or with each of `check_inputs`, and compares graphs and results.
    Only without `strict` may the result be a dict.
    """
    if isinstance(func, (ScriptModule, ScriptFunction)):
        warnings.warn("The input to trace is already a ScriptModule, tracing it is a no-op.", stacklevel=2)
        return func
    if example_inputs is None and example_kwarg_inputs is None:
        raise RuntimeError("jit.trace needs example_inputs or example_kwarg_inputs")
    by_name = example_inputs is None
    example = example_kwarg_inputs if by_name else example_inputs
    owner = getattr(func, "__self__", func)
    if isinstance(owner, nn.Module):
        if owner is not func and func.__name__ != "forward":
            raise AttributeError("trace doesn't support compiling individual module's functions. Use trace_module")
        checks = check_inputs and [{"forward": inputs} for inputs in check_inputs]
        options = check_trace, checks, check_tolerance, strict
        return trace_module(owner, {"forward": example}, None, *options, example_inputs_is_kwarg=by_name)
    job = _Job(getattr(func, "__name__", type(func).__name__), func, func, None, {}, strict, by_name)
    examples = _copies(check_inputs or [example]) if check_trace else []
    traced = ScriptFunction(job.run(example)[0], func)
    for inputs in examples:
        job.check(traced, inputs, check_tolerance)
    return traced


def trace_module(
    mod: nn.Module,
    inputs: dict[str, Any],
    optimize: Any = None,
    check_trace: bool = True,
    check_inputs: Sequence[dict[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_inputs_is_kwarg: bool = False,
    **private_options: Any,
) -> Any:
    """Traces several methods. `inputs` has an example for the name of each. The result shares the parameters."""
    if not isinstance(mod, nn.Module):
        raise AttributeError("expected torch.nn.Module as the first argument")
    if not isinstance(inputs, dict):
        raise AttributeError("expected a dictionary of (method_name, input) pairs")
    mirror = Mirror(for_tracing=True)
    root = mirror.of_tree(mod, new_view(TopLevelTracedModule))
    for name, example in inputs.items():
        method = getattr(mod, name)
        job = _Job(
            name, mod if name == "forward" else method, method, root, mirror.views, strict, example_inputs_is_kwarg
        )
        examples = _copies([each[name] for each in check_inputs or [inputs] if name in each]) if check_trace else []
        root._add_method(job.run(example, mod)[0])
        for each in examples:
            job.check(root._method(name), each, check_tolerance)
    return root


def _size_as_tensor(value: Any) -> Any:
    """As in PyTorch, where a traced size is a tensor all along."""
    return torch.tensor(value) if type(value) is TracedNumber else value


def _copies(value: Any) -> Any:
    def copy(leaf: Any) -> Any:
        if isinstance(leaf, Mapping):
            return _copies(dict(leaf))
        return leaf.detach().clone().requires_grad_(leaf.requires_grad) if isinstance(leaf, torch.Tensor) else leaf

    return map_nested(copy, value)


@dataclass
class _Job:
    name: str
    callee: Callable[..., Any]
    signature_of: Callable[..., Any]
    root: ScriptModule | None
    views: dict[int, ScriptModule]
    strict: bool
    by_name: bool

    def _arguments(self, example: Any) -> dict[str, Any]:
        """By the names that the graph's inputs get, and in their order."""
        try:
            parameters = list(inspect.signature(self.signature_of).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        if self.by_name:
            return {each.name: example[each.name] for each in parameters if each.name in example} | dict(example)
        values = (example,) if isinstance(example, (torch.Tensor, Mapping)) else tuple(example)
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += [f"argument_{position}" for position in range(len(names), len(values))]
        return dict(zip(names, values, strict=False))

    def run(self, example: Any, module: nn.Module | None = None) -> tuple[_ir.Function, Any]:
        """Gives the example's result too. The submodules of `module` get their parts of the trace as methods."""
        tracer = Tracer(self.root, self.views)
        with tracer.as_current(None):
            arguments = {name: _add_input(tracer, name, value) for name, value in self._arguments(example).items()}
            with tracing_submodules(tracer, module):
                with len_gives_sizes(), tracer, tracer.as_current(tracer):
                    result = self.callee(**arguments) if self.by_name else self.callee(*arguments.values())
                    result = map_nested(_size_as_tensor, result)
                tracer.restore_modes()
                output = self._output(tracer, result)
            return _ir.Function(self.name, tracer.builder.finish(output)), plain(result)

    def _output(self, tracer: Tracer, result: Any) -> Any:
        if self.strict and isinstance(result, dict):
            raise RuntimeError(
                "Encountering a dict at the output of the tracer might cause the trace to be incorrect, since its keys "
                "could depend on the inputs. Return a tuple, or pass strict=False to trace()"
            )
        if self.strict and isinstance(result, list):
            warn_user(
                "Encountering a list at the output of the tracer might cause the trace to be incorrect, since its "
                "length could depend on the inputs. Return a tuple, or pass strict=False to trace()."
            )
        for leaf in leaves_of(result):
            if type(leaf) is not TracedNumber and not isinstance(leaf, (torch.Tensor, *_types.PLAIN_TYPES)):
                raise RuntimeError(
                    f"Tracer cannot infer type of {type(leaf).__name__}: a traced function returns tensors, numbers "
                    "and None, in tuples, lists and dicts"
                )
        return tracer.symbolic(result)

    def check(self, traced: Any, example: Any, tolerance: float) -> None:
        try:
            with self._without_effects():
                found = traced(*self._arguments(_copies(example)).values())
        except RuntimeError as error:
            raise TracingCheckError(f"Tracing failed sanity checks!\nThe trace could not run: {error}") from error
        with self._without_effects(), warnings.catch_warnings():
            warnings.simplefilter("ignore", TracerWarning)
            again, expected = self.run(example)
        for position, (mine, right) in enumerate(zip(leaves_of(found), leaves_of(expected), strict=False)):
            if isinstance(mine, torch.Tensor):
                try:
                    torch.testing.assert_close(mine, right, rtol=tolerance, atol=1e-5, equal_nan=True)
                except AssertionError as error:
                    warn_user(
                        f"Output nr {position + 1}. of the traced function does not match the corresponding output of "
                        f"the Python function. Detailed error:\n{error}"
                    )
        first, second = ([*_outline(graph.block()), "the end"] for graph in (traced.graph, again.graph))
        for one, other in zip(first, second, strict=False):
            if one != other:
                raise TracingCheckError(
                    f"Tracing failed sanity checks!\nERROR: Graphs differed across invocations: the first has {one} "
                    f"where the second has {other}"
                )

    @contextmanager
    def _without_effects(self) -> Iterator[None]:
        """Both sides of a check draw the same numbers, and leave running statistics as they were."""
        buffers = [(buffer, buffer.clone()) for buffer in self.root.buffers()] if self.root else []
        with torch.random.fork_rng():
            try:
                yield
            finally:
                for buffer, before in buffers:
                    if not buffer.is_meta and not torch.equal(buffer, before):
                        buffer.data.copy_(before)


def _add_input(tracer: Tracer, name: str, example: Any) -> Any:
    builder = tracer.builder
    example = map_nested(lambda leaf: dict(leaf) if isinstance(leaf, Mapping) else leaf, example)
    try:
        type = _types.without_facts(_ir.type_of(example))
    except TypeError:
        raise RuntimeError(
            f"Tracer cannot infer type of the argument '{name}': it takes tensors, numbers and None, in tuples, and in "
            "lists and dicts whose items are of one type"
        ) from None
    if _types.is_tuple(type):
        type = _types.tuple_type(example.__class__, type.containedTypes())
    value = builder.wrap(builder.graph.addInput(name).setType(type))
    if isinstance(example, (bool, str)):
        message = f"this trace was taken with {name}={example!r}, and holds for no other value"
        differs = _arithmetic.compare(builder, "ne", value, example)
        _control.branch(builder, differs, lambda: builder.throw(message, "RuntimeError"), lambda: None)
    return tracer.bind(example, value)


def _outline(block: _ir.Block) -> list[str]:
    """What two traces must have in common: the nodes, and their constants other than tensors."""
    lines = []
    for node in block.nodes():
        if node.kind() not in ("prim::Constant", "prim::GetAttr"):
            values = (value.toIValue() for value in node.inputs())
            shown = ("_" if value is None or isinstance(value, torch.Tensor) else repr(value) for value in values)
            lines += [
                f"{node.kind()}({', '.join(shown)})",
                *(line for inner in node.blocks() for line in _outline(inner)),
            ]
    return lines
