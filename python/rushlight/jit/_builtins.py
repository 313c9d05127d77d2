"""The functions that the compiler knows by identity: Python's builtins, `math`, and ours that are not operators."""

from __future__ import annotations

import collections
import contextlib
import inspect
import math
import numbers
import operator
import types
import typing
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import rushlight as torch
from rushlight import _ir, jit
from rushlight.jit import _arithmetic, _containers, _control, _prelude, _scopes, _tensors, _types
from rushlight.jit._builder import Builder
from rushlight.jit._classes import Member
from rushlight.jit._linking import call_python
from rushlight.jit._objects import ScriptModule
from rushlight.jit._statements import Switch
from rushlight.jit._traced_numbers import builtin_len, leaves_of, traced_len
from rushlight.jit._types import ANY, BOOL, FLOAT, INT, NUMBERS, TENSOR
from rushlight.jit._values import (
    Box,
    Choice,
    Compound,
    Var,
    describe,
    has_type,
    instance_class,
    is_constant,
    is_tensor,
    type_of,
)
from rushlight.jit.frontend import FrontendError, NotSupportedError
from rushlight.nn.modules.utils import _warn

if TYPE_CHECKING:
    from rushlight.jit._compiler import Compiler

_HANDLERS: dict[Any, Callable[..., Any]] = {}
#: Without effects, so they are called while compiling if their arguments are known.
_PURE = {
    *(abs, all, any, ascii, bin, callable, chr, complex, divmod, format, frozenset, hex, issubclass, max, min, oct),
    *(ord, pow, repr, round, set, sorted, sum, operator.index),
    *(member for member in vars(math).values() if callable(member)),
    *(torch.can_cast, torch.device, torch.finfo, torch.get_default_dtype, torch.iinfo, torch.promote_types),
}
_SET_GRAD = "aten::set_grad_enabled"
_IMMUTABLE = (int, float, complex, str, bytes, frozenset, range, torch.dtype, torch.device)
_IN_PYTHON: dict[Any, Any] = {
    all: _prelude.all_,
    any: _prelude.any_,
    divmod: _prelude.divmod_,
    filter: _prelude.filter_,
    map: _prelude.map_,
    math.prod: _prelude.prod,
    sorted: _prelude.sorted_,
    sum: _prelude.sum_,
    torch.autograd.backward: _prelude.backward,
    torch.autograd.grad: _prelude.grad,
    torch.finfo: _prelude.finfo,
}


@dataclass(eq=False)
class Super(Compound):
    cls: type
    receiver: Any
    receiver_class: type


def call(compiler: Compiler, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if the callee is none of them."""
    if type(callee).__hash__ is None:
        return NotImplemented
    is_method = isinstance(callee, types.BuiltinMethodType) and isinstance(callee.__self__, _IMMUTABLE)
    if (is_method or callee in _PURE) and is_constant((*args, *kwargs.values())) and "key" not in kwargs:
        return compiler.builder.fold(callee, *args, **kwargs)
    if callee in _IN_PYTHON:
        return compiler.call(_IN_PYTHON[callee], [compiler.iterable(value) for value in args], kwargs)
    handler = _HANDLERS.get(callee) or _scopes.handler_for(callee)
    if handler is None:
        return NotImplemented
    try:
        inspect.signature(handler).bind(compiler, *args, **kwargs)
    except TypeError as error:
        raise FrontendError(f"{callee.__name__}() {error}") from None
    return handler(compiler, *args, **kwargs)


def _handles(*callees: Any) -> Callable[[Any], Any]:
    def register(handler: Any) -> Any:
        _HANDLERS.update(dict.fromkeys(callees, handler))
        return handler

    return register


def _with_builder(function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    def handler(compiler: Compiler, *args: Any, **kwargs: Any) -> Any:
        args = (*first, *map(compiler.iterable, args))
        try:
            inspect.signature(function).bind(compiler.builder, *args, **kwargs)
        except TypeError as error:
            raise FrontendError(str(error)) from None
        return function(compiler.builder, *args, **kwargs)

    return handler


def _call_builtin(builder: Builder, kind: str, *args: Any) -> Any:
    """One that is for numbers, whose name an operator for tensors may share."""
    numbers = (_arithmetic.convert(builder, float, value) if is_tensor(value) else value for value in args)
    return builder.call(kind, *map(builder.required, numbers))


def _constant(value: Any) -> Callable[..., Any]:
    return lambda compiler, *args, **kwargs: value


_HANDLERS |= {
    abs: _with_builder(_arithmetic.unary, "abs"),
    bool: lambda compiler, value: compiler.truth(value),
    chr: _with_builder(_call_builtin, "aten::chr"),
    contextlib.nullcontext: lambda compiler: Switch(None),
    enumerate: _with_builder(_containers.enumerated),
    float: _with_builder(_arithmetic.convert, float),
    format: _with_builder(_arithmetic.format_value),
    int: _with_builder(_arithmetic.convert, int),
    iter: _with_builder(_containers.iterate),
    jit.is_scripting: _constant(True),
    jit.is_tracing: _constant(False),
    operator.index: _with_builder(_arithmetic.convert, int),
    ord: _with_builder(_call_builtin, "aten::ord"),
    pow: _with_builder(_arithmetic.binary, "pow"),
    range: _with_builder(_containers.make_range),
    repr: lambda compiler, value: _arithmetic.format_value(compiler.builder, value, "", "r"),
    reversed: _with_builder(_containers.backwards),
    round: _with_builder(_call_builtin, "aten::round"),
    slice: lambda compiler, *bounds: slice(*bounds),
    str: _with_builder(_arithmetic.convert, str),
    torch.as_tensor: _with_builder(_tensors.as_tensor),
    torch.device: _with_builder(_call_builtin, "aten::device"),
    torch.enable_grad: lambda compiler: Switch(_SET_GRAD, True),
    torch.is_autocast_enabled: _constant(False),
    torch.is_grad_enabled: _with_builder(_call_builtin, "aten::is_grad_enabled"),
    torch.no_grad: lambda compiler: Switch(_SET_GRAD, False),
    torch.overrides.has_torch_function: _constant(False),
    torch.overrides.has_torch_function_variadic: _constant(False),
    torch.tensor: _with_builder(_tensors.make_tensor),
    torch._C._get_tracing_state: _constant(None),
    typing.cast: lambda compiler, typ, val: val,
    zip: _with_builder(_containers.zipped),
}
_HANDLERS |= {getattr(operator, name): _with_builder(_arithmetic.binary, name) for name in _arithmetic.BINARY}
_HANDLERS |= {getattr(operator, name): _with_builder(_arithmetic.compare, name) for name in _arithmetic.MIRRORED}
_HANDLERS |= {
    getattr(math, name): _with_builder(_call_builtin, f"aten::{name}")
    for name in """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh degrees erf erfc exp expm1 fabs
    factorial floor fmod gamma gcd hypot isfinite isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tan
    tanh trunc""".split()
}


@_handles(builtin_len, traced_len)
def _len(compiler: Compiler, value: Any) -> Any:
    if instance_class(value):
        return compiler.call_method(value, "__len__")
    return _containers.length(compiler.builder, compiler.iterable(value))


@_handles(torch.manual_seed)
def _manual_seed(compiler: Compiler, seed: Any) -> None:
    compiler.builder.call("aten::manual_seed", seed)


@_handles(_prelude.run_backward)
def _run_backward(compiler: Compiler, outputs: Any, gradients: Any, retains: Any, creates: Any, inputs: Any) -> Any:
    kind, more = ("aten::backward", []) if inputs is None else ("aten::grad", [inputs])
    return compiler.builder.call(kind, outputs, *more, gradients, retains, creates)


@_handles(math.pow)
def _float_power(compiler: Compiler, base: Any, exponent: Any) -> Any:
    return _arithmetic.binary(compiler.builder, "pow", _arithmetic.convert(compiler.builder, float, base), exponent)


def _extreme(name: str, compiler: Compiler, *args: Any, key: Any = None) -> Any:
    builder = compiler.builder
    items = builder.resolve(compiler.call(list, args if len(args) == 1 else [args], {}))
    if key is None and isinstance(items, Var) and items.type.containedTypes()[0] in NUMBERS:
        return builder.call(f"prim::{name}", items)
    numbers = [builder.required(item) for item in items.items] if isinstance(items, Box) else []
    if key is None and len(numbers) == 2 and all(has_type(item, *NUMBERS) for item in numbers):
        return builder.node(f"prim::{name}", numbers, _types.union(filter(None, map(type_of, numbers))))
    return compiler.call(_prelude.extreme, [items, key, name == "max"], {})


_HANDLERS |= {min: partial(_extreme, "min"), max: partial(_extreme, "max")}


@_handles(list)
def _list(compiler: Compiler, iterable: Any = ()) -> Any:
    builder = compiler.builder
    iterable = builder.required(compiler.iterable(iterable))
    if _control.is_union(iterable):
        return _control.split(builder, iterable, partial(_list, compiler))
    if isinstance(iterable, Var) and _arithmetic.is_sequence(iterable):
        return builder.call("aten::list", iterable)
    series = _containers.iterate(builder, iterable)
    if isinstance(series.length, Var) or (series.most_items is None and series.length > 64):
        return compiler.call(_prelude.list_, [series], {})
    result = builder.new_list(_containers.known_items(builder, series, "read"))
    result.declared = iterable.declared if isinstance(iterable, Box) and not iterable.is_dict else None
    return result


@_handles(tuple, torch.Size)
def _tuple(compiler: Compiler, iterable: Any = ()) -> Any:
    """One whose length only the graph knows is a list."""
    items = compiler.builder.resolve(_list(compiler, iterable))
    return tuple(items.items) if isinstance(items, Box) else items


@_handles(dict, collections.OrderedDict)
def _dict(compiler: Compiler, source: Any = (), /, **items: Any) -> Any:
    builder = compiler.builder
    if _containers.is_dict(source):
        result = _containers.call_method(builder, "copy", source, [], {})
    else:
        result = compiler.call(_prelude.dict_of_pairs, [source], {})
    _containers.call_method(builder, "update", result, [], items)
    return result


@_handles(print)
def _print(compiler: Compiler, *values: Any, sep: str = " ", flush: bool = False) -> None:
    builder = compiler.builder
    pieces = [piece for value in values for piece in (sep, _arithmetic.convert(builder, str, value))]
    builder.node("prim::Print", [_arithmetic.concatenate(builder, pieces[1:])], None)


@_handles(warnings.warn, _warn)
def _warning(compiler: Compiler, message: Any, category: Any = None, stacklevel: int = 1) -> None:
    compiler.builder.call("aten::warn", message)


@_handles(torch.set_grad_enabled)
def _set_grad_enabled(compiler: Compiler, mode: Any) -> Switch:
    return Switch(_SET_GRAD, mode, compiler.builder.call(_SET_GRAD, mode))


@_handles(torch.no_grad.clone)
def _same_grad_mode(compiler: Compiler, manager: Any) -> Any:
    """A function that is decorated with a mode enters a clone of it."""
    if not isinstance(manager, (torch.no_grad, torch.enable_grad)):
        raise NotSupportedError(f"a function that is decorated with {type(manager).__name__} cannot be compiled")
    return Switch(_SET_GRAD, manager._enables)


@_handles(jit.annotate)
def _annotate(compiler: Compiler, the_type: Any, the_value: Any) -> Any:
    return compiler.annotate(the_type, the_value)


# Reflection


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise NotSupportedError("an attribute's name must be known while compiling")
    return name


@_handles(getattr)
def _getattr(compiler: Compiler, owner: Any, name: Any, *default: Any) -> Any:
    if not default:
        return compiler.get_attribute(owner, _name(name))
    value = compiler.find_attribute(owner, _name(name))
    return default[0] if value is NotImplemented else value


@_handles(setattr)
def _setattr(compiler: Compiler, owner: Any, name: Any, value: Any) -> None:
    compiler.set_attribute(owner, _name(name), value)


@_handles(hasattr)
def _hasattr(compiler: Compiler, owner: Any, name: Any) -> Any:
    if _control.is_union(owner):
        return _control.split(compiler.builder, owner, lambda part: _hasattr(compiler, part, name))
    if isinstance(owner, (Var, Box, tuple)) and not instance_class(owner):
        return hasattr(_class_of(compiler, owner), _name(name))
    return compiler.find_attribute(owner, _name(name)) is not NotImplemented


@_handles(type)
def _class_of(compiler: Compiler, value: Any) -> Any:
    if isinstance(value, ScriptModule):
        return value._source_class or type(value)
    if isinstance(value, Member):
        return value.enum
    if cls := instance_class(value):
        return cls
    if _containers.is_dict(value) or (_arithmetic.is_sequence(value) and not isinstance(value, tuple)):
        return dict if _containers.is_dict(value) else list
    if not isinstance(value, Compound):
        return type(value)
    classes = {type: cls for cls, type in _types.PLAIN_TYPES.items()} | {TENSOR: torch.Tensor}
    if type_of(value) not in classes:
        raise NotSupportedError(f"the class of this '{describe(value)}' is only known at run time")
    return classes[value.type]  # type: ignore[attr-defined]


@_handles(super)
def _super(compiler: Compiler, cls: Any = None, receiver: Any = None) -> Super:
    if cls is None:
        cls, receiver = compiler.frame.names["__class__"], compiler.frame.variables["$receiver"]
    return Super(cls, receiver, receiver if isinstance(receiver, type) else _class_of(compiler, receiver))


@_handles(object.__init__)
def _initialize_nothing(compiler: Compiler, instance: Any) -> None:
    pass


def _run_time_types(cls: Any) -> list[_ir.Type]:
    """The types whose values are instances of a class or an annotation."""
    if cls in (numbers.Number, numbers.Real):
        return [BOOL, INT, FLOAT]
    if cls in (int, numbers.Integral):
        return [BOOL, INT]
    if cls in (list, torch.Size):
        return [_ir.ListType(ANY)]
    if cls in (collections.abc.Sequence, collections.abc.Iterable):
        return [_ir.ListType(ANY), _ir.TupleType([]), _types.STR]
    if cls in (tuple, dict):
        return [_ir.TupleType([]) if cls is tuple else _ir.DictType(ANY, ANY)]
    try:
        return _types.members(_types.from_annotation(cls, {}))
    except NotSupportedError:
        return []


@_handles(isinstance, jit.isinstance)
def _isinstance(compiler: Compiler, value: Any, classes: Any) -> Any:
    builder = compiler.builder
    classes = tuple(leaves_of(classes))
    if isinstance(value, Choice):
        return _control.choose(builder, value, lambda option: _isinstance(compiler, option, classes))
    wanted = [type for cls in classes for type in _run_time_types(cls)]
    if isinstance(value, Var):
        return _control.test_type(builder, value, wanted)
    own_class, own_type = _class_of(compiler, value), type_of(value)
    return any(
        issubclass(own_class, cls)
        if isinstance(cls, type) and not typing.get_args(cls)
        else own_type is not None and any(_control.is_instance(own_type, type) for type in _run_time_types(cls))
        for cls in classes
    )


def make_named_tuple(builder: Builder, cls: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = dict(zip(cls._fields, args, strict=False))
    values = builder.lift(cls._field_defaults).items | given | kwargs
    if len(args) > len(cls._fields) or values.keys() != set(cls._fields) or given.keys() & kwargs.keys():
        raise FrontendError(f"{cls.__name__}() takes the fields {', '.join(cls._fields)}, each once")
    return _types.make_tuple(cls, [values[name] for name in cls._fields])


@_handles(torch.nn.utils.rnn.PackedSequence.__mro__[1].__new__)
def _packed_sequence(compiler: Compiler, cls: Any, *args: Any) -> Any:
    return make_named_tuple(compiler.builder, cls, args, {})


def call_registered_operator(builder: Builder, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A call through `torch.ops`. An operator that a program defined runs in Python."""
    packet = getattr(callee, "overloadpacket", callee)
    if packet._namespace == "aten":
        return _tensors.call_operator(builder, packet.__name__, args, kwargs)
    overload = callee if callee is not packet else getattr(packet, packet.overloads()[0])
    results = [
        _types.from_annotation(str(result.type), {"number": _types.NUMBER}) for result in overload._schema.returns
    ]
    result_type = results[0] if len(results) == 1 else _ir.TupleType(results) if results else _types.NONE
    return call_python(builder, callee, args, kwargs, result_type)
