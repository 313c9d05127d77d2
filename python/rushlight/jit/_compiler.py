"""The compiler of `jit.script`: attributes, and calls, which it inlines. See Note [Partial evaluation]."""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import types
from collections.abc import Sequence
from functools import partial
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight.jit import _builtins, _classes, _containers, _control, _prelude, _tensors, _types
from rushlight.jit._arithmetic import convert, is_sequence
from rushlight.jit._builder import Builder
from rushlight.jit._expressions import Closure, Expressions, Spread
from rushlight.jit._linking import call_graph, call_python
from rushlight.jit._module_access import Listing, ModuleAccess, ModuleChain
from rushlight.jit._objects import ScriptFunction, ScriptMethod, ScriptModule
from rushlight.jit._statements import ExceptionValue, Frame, Switch
from rushlight.jit._values import (
    Bound,
    Box,
    Choice,
    Var,
    describe,
    has_type,
    instance_class,
    is_constant,
    is_tensor,
)
from rushlight.jit.frontend import Definition, FrontendError, NotSupportedError, find_definition

_DEEPEST_CALL = 48
_OVERRIDABLE = (_C.overridable_function, _C.overridable_builtin)
_TENSOR_METHODS = {
    "backward": _prelude.tensor_backward,
    "new_tensor": _prelude.new_tensor,
    "type": _prelude.tensor_type,
}


class Compiler(Expressions):
    def __init__(self, builder: Builder, modules: ModuleAccess | None = None) -> None:
        super().__init__(builder)
        self.modules = modules or ModuleAccess(builder)
        self.open_calls: list[Definition] = []

    # Attributes and items

    def get_attribute(self, owner: Any, name: str) -> Any:
        value = self.find_attribute(owner, name)
        if value is NotImplemented:
            raise FrontendError(f"'{describe(owner)}' object has no attribute or method '{name}'")
        return value

    def find_attribute(self, owner: Any, name: str) -> Any:
        """NotImplemented if there is none."""
        builder = self.builder
        owner = builder.required(owner)
        if isinstance(owner, Choice):
            return _control.choose(builder, owner, lambda option: self.get_attribute(option, name))
        if isinstance(owner, ScriptModule):
            value = self.modules.get(owner, name)
            return self._class_member(owner._source_class, owner, name) if value is NotImplemented else value
        if cls := instance_class(owner):
            if isinstance(owner, Box) and name in owner.items:
                return owner.items[name]
            if isinstance(owner, Var) and name in _classes.field_types[cls]:
                return builder.node("prim::GetAttr", [owner], _classes.field_types[cls][name], name=name)
            return self._class_member(cls, owner, name)
        if isinstance(owner, _builtins.Super):
            return self._class_member(owner.receiver_class, owner.receiver, name, after=owner.cls)
        if isinstance(owner, tuple) and name in (fields := _types.field_names(type(owner))):
            return owner[fields.index(name)]
        if isinstance(owner, Switch):
            return NotImplemented
        if isinstance(owner, (Var, Box, tuple, str)):
            return self._builtin_member(owner, name)
        if not is_constant(owner) or not hasattr(owner, name):
            return NotImplemented
        return builder.lift(getattr(owner, name))

    def _builtin_member(self, owner: Any, name: str) -> Any:
        if is_tensor(owner):
            value = _tensors.attribute(self.builder, owner, name)
            is_method = value is NotImplemented and callable(getattr(torch.Tensor, name, None))
            return Bound(name, owner) if is_method else value
        if has_type(owner, _types.DEVICE) and name in ("index", "type"):
            return self.builder.call(f"prim::{name}", owner)
        if has_type(owner, _types.DTYPE) and name in ("is_complex", "is_floating_point"):
            example = _tensors.call_operator(self.builder, "empty", [0], {"dtype": owner})
            return self.builder.call(f"aten::{name}", example)
        if _control.is_union(owner):
            return Bound(name, owner)
        if isinstance(owner, tuple) and hasattr(owner, "_fields") and not hasattr(tuple, name):
            return Bound(name, owner) if name == "_replace" else self._class_member(type(owner), owner, name)
        cls = dict if _containers.is_dict(owner) else str if has_type(owner, _types.STR) else None
        is_known = hasattr(cls, name) if cls else is_sequence(owner) and (hasattr(list, name) or name == "numel")
        return Bound(name, owner) if is_known else NotImplemented

    def _class_member(self, cls: type | None, receiver: Any, name: str, after: type | None = None) -> Any:
        bases = cls.__mro__ if cls else ()
        owner = next((base for base in bases[bases.index(after) + 1 if after else 0 :] if name in vars(base)), None)
        if owner is None:
            return NotImplemented
        member = vars(owner)[name]
        if isinstance(member, (property, functools.cached_property)):
            return self.call(member.fget if isinstance(member, property) else member.func, [receiver], {})
        if isinstance(member, (staticmethod, classmethod)):
            return member.__func__ if isinstance(member, staticmethod) else Bound(member.__func__, cls)
        if not hasattr(type(member), "__get__"):
            return self.builder.lift(member)
        if isinstance(receiver, ScriptModule):
            receiver._reached_methods.add(name)
        return Bound(member, receiver)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        builder = self.builder
        owner = builder.required(owner)
        if isinstance(owner, ScriptModule):
            self.modules.set(owner, name, value)
        elif isinstance(owner, Box) and owner.cls and owner.region.current() is builder.region:
            owner.items[name] = value
        elif cls := instance_class(owner):
            builder.set_field(builder.wrap(builder.lower(owner)), cls, name, value)
        elif is_tensor(owner) and name == "requires_grad":
            builder.call("aten::requires_grad_", owner, value)
        else:
            raise NotSupportedError(f"attribute '{name}' of a '{describe(owner)}' cannot be assigned")

    def get_item(self, container: Any, key: Any) -> Any:
        if instance_class(container):
            return self.call_method(container, "__getitem__", key)
        if isinstance(container, ScriptModule):
            if isinstance(key, slice):
                return ModuleChain(self.get_item(self.modules.items(container), key))
            container = self.modules.items(container)
        item = _containers.get_item(self.builder, container, key)
        if isinstance(item, Choice) and self.unrollable_loops:
            raise NotSupportedError("this index must be a constant")  # The loop then makes it one.
        return item

    def iterable(self, value: Any) -> Any:
        return self.modules.items(value) if isinstance(value, ScriptModule) else value

    # Calls

    def call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        builder = self.builder
        if isinstance(callee, Choice):
            return _control.choose(builder, callee, lambda option: self.call(option, args, kwargs))
        if isinstance(callee, Bound) and isinstance(callee.function, str):
            return self._call_builtin_method(callee.function, callee.receiver, args, kwargs)
        if isinstance(callee, _C.operator_function):
            return _tensors.call_operator(builder, callee.__name__, self._with_sizes_gathered(args), kwargs)
        if any(isinstance(value, Spread) for value in args):
            raise NotSupportedError("the number of arguments must be known while compiling; pass the list itself")
        if isinstance(callee, Bound):
            return self.call(callee.function, [callee.receiver, *args], kwargs)
        if isinstance(callee, Closure):
            frame = Frame(callee.frame.file, callee.frame.names, callee.frame)
            return self._inline(callee.node, frame, callee.defaults, args, kwargs)
        if isinstance(callee, ScriptModule):
            return self.call_module(callee, args, kwargs)
        if isinstance(callee, Listing) and not args and not kwargs:
            return tuple(callee.items())
        if isinstance(callee, ModuleChain):
            return self.call(_prelude.chain, [callee, *args], kwargs)
        if instance_class(callee):
            return self.call_method(callee, "__call__", *args, **kwargs)
        if not is_constant(callee) or not callable(callee):
            raise FrontendError(f"'{describe(callee)}' object is not callable")
        result = _builtins.call(self, callee, args, kwargs)
        return self._call_python_object(callee, args, kwargs) if result is NotImplemented else result

    def call_method(self, receiver: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(self.get_attribute(receiver, name), args, kwargs)

    def _with_sizes_gathered(self, args: Sequence[Any]) -> Sequence[Any]:
        return [self.gather(args)] if any(isinstance(value, Spread) for value in args) else args

    def _call_builtin_method(self, name: str, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        builder = self.builder
        receiver = builder.required(receiver)
        if _control.is_union(receiver):
            return _control.split(
                builder, receiver, lambda part: self.call(self.get_attribute(part, name), args, kwargs)
            )
        if is_tensor(receiver):
            result = _tensors.call_method(builder, name, receiver, self._with_sizes_gathered(args), kwargs)
            if result is not NotImplemented:
                return result
            return self.call(_TENSOR_METHODS.get(name) or _python_method(name), [receiver, *args], kwargs)
        if name == "_replace":
            fields = dict(zip(receiver._fields, receiver, strict=True)) | kwargs
            return _types.make_tuple(type(receiver), fields.values())
        if name == "numel":
            return self.call(_prelude.prod, [receiver], {})
        if name in ("extend", "join") and args:
            args = [self.call(list, args, {})]
        return _containers.call_method(builder, name, receiver, args, kwargs)

    def _call_python_object(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        builder = self.builder
        if isinstance(callee, types.FunctionType):
            return self._call_function(callee, args, kwargs)
        if isinstance(callee, ScriptFunction):
            return call_graph(builder, callee._function, args, kwargs)
        if isinstance(callee, ScriptMethod):
            return call_graph(builder, callee._function, [self.modules.variable(callee.owner), *args], kwargs)
        if isinstance(callee, torch.nn.Module):
            raise NotSupportedError(f"this {type(callee).__name__} is not a submodule of the module being compiled")
        if isinstance(callee, type):
            return self._construct(callee, args, kwargs)
        if isinstance(callee, types.MethodType):
            if isinstance(callee.__self__, torch.autograd.function.FunctionMeta):
                return call_python(builder, callee, args, kwargs, _types.TENSOR)
            return self.call(callee.__func__, [builder.lift(callee.__self__), *args], kwargs)
        if isinstance(callee, partial):
            return self.call(
                callee.func, [*builder.lift(callee.args), *args], builder.lift(callee.keywords).items | kwargs
            )
        if isinstance(callee, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            return _builtins.call_registered_operator(builder, callee, args, kwargs)
        name = getattr(callee, "__name__", type(callee).__name__)
        if isinstance(callee, (_C.operator_method, *_OVERRIDABLE)) and getattr(torch.Tensor, name, None) is callee:
            return self._call_builtin_method(name, args[0], args[1:], kwargs)
        if hasattr(callee, "__wrapped__"):
            return self.call(callee.__wrapped__, args, kwargs)
        if isinstance(type(callee).__call__, types.FunctionType):
            return self.call(type(callee).__call__, [callee, *args], kwargs)
        raise NotSupportedError(
            f"Python builtin {callee!r} cannot be compiled. A function marked with @torch.jit.ignore may call it"
        )

    def _call_function(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        mark = getattr(function, "_jit_mark", None)
        if mark == "unused":
            message = f"This Python function is annotated to be ignored and cannot be run: {function.__qualname__}"
            self.builder.throw(message, "RuntimeError")
        if mark == "ignore":
            annotation = _types.annotations_of(function).get("return", _types.TENSOR)
            result_type = _types.from_annotation(annotation, _types.visible_names(function))
            args = [self.modules.variable(value) if isinstance(value, ScriptModule) else value for value in args]
            return call_python(self.builder, function, args, kwargs, result_type)
        if mark == "script_if_tracing":
            return self.call(function.__wrapped__, args, kwargs)
        file, node = find_definition(function)
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        defaults = self.builder.lift(defaults | (function.__kwdefaults__ or {})).items
        return self._inline(node, Frame(file, _types.visible_names(function)), defaults, args, kwargs)

    def _inline(
        self, node: Definition, frame: Frame, defaults: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        name = getattr(node, "name", "<lambda>")
        if len(self.open_calls) > _DEEPEST_CALL and node in self.open_calls:
            raise NotSupportedError(f"'{name}' is recursive, and its depth is not a small constant")
        try:
            frame.variables |= self._bind(node.args, defaults, args, kwargs)
        except TypeError as error:
            raise FrontendError(f"{name}() {error}") from None
        frame.variables["$receiver"] = args[0] if args else None
        outer, self.frame = self.frame, frame
        self.open_calls.append(node)
        try:
            return self.run_function_body(node.body)
        except FrontendError as error:
            if outer is not None and self.open_calls.count(node) == 1:
                error.places.append("")  # For the caller to fill in.
            if args and isinstance(args[0], ScriptModule):
                error.modules.append(args[0])
            raise
        finally:
            self.frame = outer
            self.open_calls.pop()

    def _bind(
        self, parameters: ast.arguments, defaults: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        bound = _signature(parameters).bind_partial(*args, **kwargs).arguments
        if parameters.vararg:
            bound.setdefault(parameters.vararg.arg, ())
        if parameters.kwarg:
            bound[parameters.kwarg.arg] = Box(bound.get(parameters.kwarg.arg, {}), self.builder.region)
        values = defaults | bound
        if missing := [name for name in _signature(parameters).parameters if name not in values]:
            raise TypeError(f"is missing a value for the argument '{missing[0]}'")
        return values

    def call_module(self, module: ScriptModule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Compiles `forward` and the hooks around it."""
        if "forward" in module._c.methods():
            return self.call(module._method("forward"), args, kwargs)
        before, after = module._source_hooks
        for hook in before:
            replaced = self.call(hook, [module, tuple(args)], {})
            args = args if replaced is None else replaced if isinstance(replaced, tuple) else (replaced,)
        result = self.call(self.get_attribute(module, "forward"), args, kwargs)
        for hook in after:
            replaced = self.call(hook, [module, tuple(args), result], {})
            result = result if replaced is None else replaced
        return result

    def _construct(self, cls: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        builder = self.builder
        if issubclass(cls, BaseException):
            return ExceptionValue(cls.__name__, convert(builder, str, args[0] if len(args) == 1 else tuple(args) or ""))
        if issubclass(cls, enum.Enum) and is_constant(tuple(args)):
            return builder.fold(cls, *args)
        if _types.field_names(cls):
            if "_fields" not in vars(cls) and isinstance(cls.__new__, types.FunctionType) and "__new__" in vars(cls):
                return self.call(cls.__new__, [cls, *args], kwargs)
            return _builtins.make_named_tuple(builder, cls, args, kwargs)
        is_plain = cls.__new__ is object.__new__ and type(cls).__call__ is type.__call__
        if issubclass(cls, (torch.nn.Module, torch.Tensor)) or not is_plain:
            raise NotSupportedError(f"a '{cls.__name__}' cannot be created in compiled code")
        instance = Box({}, builder.region, cls=cls)
        if hasattr(cls, "__dataclass_fields__"):
            try:
                bound = inspect.signature(cls).bind(*args, **kwargs)
            except TypeError as error:
                raise FrontendError(f"{cls.__name__}() {error}") from None
            for name, value in bound.arguments.items():
                self.set_attribute(instance, name, value)
            if hasattr(cls, "__post_init__"):
                self.call(cls.__post_init__, [instance], {})
        elif cls.__init__ is not object.__init__:
            self.call(cls.__init__, [instance, *args], kwargs)
        return instance


def _python_method(name: str) -> Any:
    function = getattr(getattr(torch.Tensor, name), "__wrapped__", None)
    if not isinstance(function, types.FunctionType):
        raise NotSupportedError(f"Tensor.{name}() cannot be compiled")
    names = _types.visible_names(function)
    if function.__code__.co_name == "method":  # It only imports the function that does the work.
        return getattr(__import__(names["path"], fromlist=["_"]), names["name"])
    return function


@functools.lru_cache(maxsize=1024)
def _signature(parameters: ast.arguments) -> inspect.Signature:
    kinds = inspect.Parameter
    groups: list[tuple[Sequence[ast.arg | None], Any]] = [
        (parameters.posonlyargs, kinds.POSITIONAL_ONLY),
        (parameters.args, kinds.POSITIONAL_OR_KEYWORD),
        ([parameters.vararg], kinds.VAR_POSITIONAL),
        (parameters.kwonlyargs, kinds.KEYWORD_ONLY),
        ([parameters.kwarg], kinds.VAR_KEYWORD),
    ]
    return inspect.Signature([kinds(parameter.arg, kind) for group, kind in groups for parameter in group if parameter])
