"""`jit.script`: gives the compiler a function's or a method's typed arguments, and collects the graphs."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import itertools
import linecache
import math
import sys
import textwrap
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import rushlight as torch
from rushlight import _ir, nn
from rushlight._switches import tracing
from rushlight.jit import _classes, _types
from rushlight.jit._builder import Builder, FieldWasWidened
from rushlight.jit._compiler import Compiler
from rushlight.jit._mirroring import Mirror, define_names, is_immutable, is_ours
from rushlight.jit._module_access import ConstantWasWritten, ModuleAccess, Usage
from rushlight.jit._objects import CONSTANTS, RecursiveScriptModule, ScriptFunction, ScriptMethod, ScriptModule
from rushlight.jit._values import Unreachable, Var, describe, is_untyped, type_of
from rushlight.jit.frontend import FrontendError, NotSupportedError, find_definition

__all__ = ["CompilationUnit", "RecursiveScriptModule", "ScriptFunction", "ScriptModule", "script"]

_STACK_ALLOWANCE = 10_000  # Python frames. The compiler takes some tens for each level of calls and branches.


def script(obj: Any, optimize: Any = None, _frames_up: int = 0, _rcb: Any = None, example_inputs: Any = None) -> Any:
    """Compiles a function, or a module's `forward` and exported methods, with all that they call.

    A scripted module shares the parameters of the original. A class is returned, and may then be named in annotations.
    """
    if isinstance(obj, (ScriptFunction, ScriptMethod, ScriptModule, dict, list)):
        return obj
    if isinstance(obj, nn.Module):
        return _script_tree(obj, None)
    if isinstance(obj, type):
        if issubclass(obj, nn.Module):
            raise RuntimeError(f"Type '{obj}' cannot be compiled since it inherits from nn.Module; pass an instance")
        return _script_class(obj)
    if not isinstance(inspect.unwrap(getattr(obj, "__func__", obj)), types.FunctionType):
        raise TypeError(f"jit.script takes a function written in Python, a module or a class, not {obj!r}")
    return ScriptFunction(_compile(lambda: Compiler(Builder()), obj.__name__, obj, obj), obj)


def _script_class(cls: Any) -> Any:
    """Finds the types of an instance's attributes, by compiling its construction."""
    if issubclass(cls, (enum.Enum, tuple)):
        return cls
    fields = _classes.field_types.setdefault(cls, {})
    if hasattr(cls, "__dataclass_fields__"):
        names = vars(sys.modules[cls.__module__])
        fields |= {field.name: _types.from_annotation(field.type, names) for field in dataclasses.fields(cls)}
    elif cls.__init__ is not object.__init__:
        _compile(lambda: Compiler(Builder()), cls.__name__, types.MethodType(cls.__init__, cls), cls)
    cls._is_scripted = True
    return cls


def script_in_place(module: ScriptModule) -> ScriptModule:
    """For an instance of the user's subclass of ScriptModule."""
    return _script_tree(module, module)


def _script_tree(module: nn.Module, view: ScriptModule | None) -> ScriptModule:
    mirror = Mirror(for_tracing=False)
    root = mirror.of_tree(module, view)
    entries = [(root, "forward")] if has_forward(root) and "forward" not in root._c.methods() else []
    for made in mirror.made:
        members = ((name, inspect.getattr_static(made._source_class, name)) for name in dir(made._source_class))
        exported = (name for name, member in members if getattr(member, "_jit_mark", None) == "export")
        entries += [(made, name) for name in exported if (made, name) not in entries]
    compile_methods(root, entries)
    for made in mirror.made:
        vars(made)["_is_sealed"] = True
    return root


def has_forward(module: ScriptModule) -> bool:
    forward = module._python_attributes.get("forward") or getattr(module._source_class, "forward", None)
    return callable(forward) and forward is not nn.Module.forward


def compile_methods(root: ScriptModule, entries: Sequence[tuple[ScriptModule, str]]) -> None:
    """Plain attributes are read at run time, so that they can be changed later. If code does not compile that way,
    those of the innermost module that it ran in become constants, and it is compiled again."""
    entries = [(module, name) for module, name in entries if name != "forward" or has_forward(module)]
    usage = Usage()
    before = {module: set(module._constants) for module in root.modules()}
    while True:
        try:
            functions = [_compile_method(module, name, usage) for module, name in entries]
            break
        except ConstantWasWritten:
            continue
        except FrontendError as error:
            if not any(_make_constant(module._source_class, usage) for module in error.modules):
                for module, names in before.items():
                    vars(module)["_constants"] = names
                raise
    for (module, _), function in zip(entries, functions, strict=True):
        module._add_method(function)
    for module, names in before.items():
        if module._constants != names:
            define_names(module._c, CONSTANTS, sorted(module._constants))


def _make_constant(cls: type | None, usage: Usage) -> bool:
    """False if no attribute of the class's modules was left to make so."""
    found = [
        (module, name)
        for module, name in usage.read - usage.written
        if module._source_class is cls and not module._is_sealed and name not in (*module._constants, "training")
        if name not in module._parameters and name not in module._buffers and is_immutable(module._c.get(name))
    ]
    for module, name in found:
        module._constants.add(name)
    return bool(found)


def _compile_method(module: ScriptModule, name: str, usage: Usage) -> _ir.Function:
    def new_compiler() -> Compiler:
        return Compiler(builder := Builder(), ModuleAccess(builder, module, usage))

    member = module._python_attributes.get(name) or getattr(module._source_class, name)
    signature_of = member if name in module._python_attributes else types.MethodType(member, module)
    if issubclass(module._source_class or object, nn.Sequential) and is_ours(member):
        signature_of = types.MethodType(nn.Identity.forward, module)
    callee = module if name == "forward" else signature_of
    return _compile(new_compiler, name, signature_of, callee)


@contextmanager
def _room_to_recurse() -> Iterator[None]:
    """Also keeps what the compiler does with tensors out of a trace that is being taken."""
    limit, tracer = sys.getrecursionlimit(), tracing.tracer
    sys.setrecursionlimit(max(limit, _STACK_ALLOWANCE))
    tracing.tracer = None
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        tracing.tracer = tracer


def _parameter_type(function: Any, parameter: inspect.Parameter, annotation: Any, owner: Any) -> _ir.Type:
    """One without an annotation is a Tensor, unless its default says otherwise."""
    default = parameter.default
    if is_ours(function) and "Any" in str(annotation):
        annotation = None
        if parameter.name == "hx" and issubclass(getattr(owner, "_source_class", object), nn.LSTM):
            annotation = tuple[torch.Tensor, torch.Tensor]
    if annotation is not None:
        declared = _types.from_annotation(annotation, _types.visible_names(function))
    else:
        declared = _types.TENSOR if default is None or default is parameter.empty else _ir.type_of(default)
    return _types.union([declared, _types.NONE]) if default is None else declared


def _compile(new_compiler: Callable[[], Compiler], name: str, signature_of: Any, callee: Any) -> _ir.Function:
    while True:
        with _room_to_recurse(), suppress(FieldWasWidened):
            return _attempt(new_compiler(), name, signature_of, callee)


def _attempt(compiler: Compiler, name: str, signature_of: Any, callee: Any) -> _ir.Function:
    builder = compiler.builder
    function = inspect.unwrap(getattr(signature_of, "__func__", signature_of))
    file, node = find_definition(function)
    annotations = _types.annotations_of(function)
    args, kwargs, defaults = [], {}, {}
    try:
        for parameter in inspect.signature(signature_of).parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise NotSupportedError("Compiled functions can't take variable number of arguments")
            owner = getattr(signature_of, "__self__", None)
            declared = _parameter_type(function, parameter, annotations.get(parameter.name), owner)
            value = builder.wrap(builder.graph.addInput(parameter.name).setType(declared))
            compiler.name_counts[parameter.name] = 1
            if isinstance(value, Var):
                value.is_argument = not file.is_ours
            if parameter.kind == parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(value)
            if parameter.default is not parameter.empty:
                defaults[parameter.name] = _classes.to_graph(parameter.default)
        try:
            result = compiler.call(callee, args, kwargs)
        except Unreachable:
            result = None
        else:
            _check_result(result, None if file.is_ours else annotations.get("return"), function)
        return _ir.Function(name, builder.finish(result), defaults)
    except FrontendError as error:
        error.places = [place for place in error.places if place] or [file.quote(node)]
        raise


def _check_result(result: Any, annotation: Any, function: Any) -> None:
    found = type_of(result)
    if annotation is None or found is None:
        return
    wanted = _types.from_annotation(annotation, _types.visible_names(function))
    if is_untyped(result) and wanted.kind() == found.kind() and not isinstance(result, Var):
        result.declared = wanted
    elif not _types.fits(found, wanted):
        raise FrontendError(
            f"Return value was annotated as having type {wanted.annotation_str} but is actually of type "
            f"{describe(result)}"
        )


class CompilationUnit:
    """The functions that a string of source defines, scripted, as attributes."""

    _numbers = itertools.count()

    def __init__(self, lang: str | None = None, _frames_up: int = 0) -> None:
        self._names = {**vars(typing), "Tensor": torch.Tensor, "math": math, "torch": torch}
        if lang is not None:
            self.define(lang)

    def define(self, lang: str, rcb: Any = None, _frames_up: int = 0) -> None:
        source, file = textwrap.dedent(lang), f"<script {next(self._numbers)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self._names)
        for name, value in self._names.items():
            if isinstance(value, types.FunctionType) and value.__code__.co_filename == file:
                setattr(self, name, script(value))
