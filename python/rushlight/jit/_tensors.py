"""Calls of operators, and a tensor's attributes, methods and subscripts. Scripting and tracing both come here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import rushlight as torch
from rushlight import _C, _ir
from rushlight.codegen.model import FunctionSchema
from rushlight.jit import _types
from rushlight.jit._arithmetic import binary, compare, convert, is_sequence, unary
from rushlight.jit._builder import Builder
from rushlight.jit._control import branch, is_union
from rushlight.jit._types import BOOL, DEVICE, DTYPE, INT, NUMBER, NUMBERS, STR, TENSOR
from rushlight.jit._values import Box, Var, describe, has_type, is_tensor, type_of
from rushlight.jit.frontend import FrontendError, NotSupportedError

_INDICES = _ir.ListType(_ir.OptionalType(TENSOR))
_KEYWORD_ALIASES = {"input": "self", "x": "self", "a": "self", "x1": "self", "x2": "other"}
_KEYWORD_ALIASES |= {"axis": "dim", "keepdims": "keepdim"}
_ATTRIBUTES = {
    **{name: f"prim::{name}" for name in "data device dtype grad is_cpu is_cuda is_meta layout requires_grad".split()},
    **{name: f"aten::{name}" for name in ("imag", "mH", "mT", "real")},
    "H": "aten::matrix_H",
    "T": "aten::numpy_T",
    "itemsize": "aten::element_size",
    "ndim": "aten::dim",
    "shape": "aten::size",
}
_BUILTIN_METHODS = {
    name: name
    for name in """dim element_size is_complex is_contiguous is_floating_point numel requires_grad_ size storage_offset
    stride""".split()
} | {"ndimension": "dim", "nelement": "numel"}
_CASTS = {"byte": torch.uint8, "char": torch.int8} | {
    name: getattr(torch, name) for name in "bfloat16 bool cdouble cfloat chalf double float half int long short".split()
}


@cache
def _schemas(name: str) -> list[FunctionSchema]:
    return [FunctionSchema.parse(record[1]) for record in _C._overloads(name).values()]


@cache
def _sole_argument_types(name: str, position: int) -> set[str]:
    """The types of the argument at `position` in the overloads where it is the last that may be given by position."""
    positional = ([argument for argument in schema.arguments if not argument.keyword_only] for schema in _schemas(name))
    spelled = {str(arguments[-1].type) for arguments in positional if len(arguments) == position + 1}
    return {type.replace("SymInt", "int").partition("[")[0] + "[]" * ("[" in type) for type in spelled}


def _operand(builder: Builder, value: Any) -> Any:
    """A sequence becomes a list of one type, as schemas have them."""
    value = builder.resolve(value)
    if isinstance(value, Var) or not is_sequence(value):
        return value
    items = [builder.resolve(item) for item in (value if isinstance(value, tuple) else value.items)]
    if any(has_type(item, INT) for item in items):
        items = [convert(builder, int, item) if is_tensor(item) else item for item in items]
    return builder.new_list(items) if items else ()


def call_operator(
    builder: Builder, name: str, args: Sequence[Any], kwargs: dict[str, Any], is_method: bool = False
) -> Any:
    """Takes the spellings that Python's argument parser takes, beside the schema's own."""
    schemas, args, kwargs = _schemas(name), list(args), dict(kwargs)
    first = int(is_method)
    sole, rest = _sole_argument_types(name, first), [builder.resolve(value) for value in args[first:]]
    is_spread = len(rest) > 1 or not sole & {"int", "Tensor"}
    if rest and "int[]" in sole and is_spread and all(has_type(value, INT, NUMBER, TENSOR) for value in rest):
        args[first:] = [tuple(convert(builder, int, value) for value in rest)]
    names = [[argument.name for argument in schema.arguments] for schema in schemas]
    if is_method and (position := max((each.index("self") for each in names if "self" in each), default=0)):
        if position < len(args):
            args.insert(position, args.pop(0))
        else:
            kwargs["self"] = args.pop(0)
    known = {name for each in names for name in each}
    requires_grad = False if "requires_grad" in known else kwargs.pop("requires_grad", False)
    kwargs = {
        key if key in known else _KEYWORD_ALIASES.get(key, key): value
        for key, value in kwargs.items()
        if value is not None or key not in ("out", "generator", "names")
    }
    if "out" in kwargs and (outs := next((s.out_arguments for s in schemas if s.out_arguments), None)):
        out = kwargs.pop("out")
        targets = [out] if len(outs) == 1 else _operand(builder, out).items
        kwargs |= {argument.name: target for argument, target in zip(outs, targets, strict=False)}
    args = [_operand(builder, value) for value in args]
    kwargs = {key: _operand(builder, value) for key, value in kwargs.items()}
    if args and name in ("add", "sub", "mul", "div", "pow") and all(has_type(value, *NUMBERS) for value in args):
        args[0] = builder.call("prim::NumToTensor", args[0])  # Or the builtin for numbers would take the call.
    result = builder.call(f"aten::{name}", *args, **kwargs)
    return builder.call("aten::requires_grad_", result, requires_grad) if requires_grad else result


def make_tensor(
    builder: Builder, data: Any, dtype: Any = None, device: Any = None, requires_grad: Any = False, **_: Any
) -> Any:
    """`torch.tensor`."""
    return builder.call("aten::tensor", builder.required(data), dtype, device, requires_grad)


def as_tensor(builder: Builder, data: Any, dtype: Any = None, device: Any = None) -> Any:
    return builder.call("aten::as_tensor", builder.required(data), dtype, device)


def convert_tensor(builder: Builder, tensor: Var, *args: Any, **options: Any) -> Any:
    """`Tensor.to`."""
    flags = ["non_blocking", "copy"]
    for position, value in enumerate(map(builder.resolve, args)):
        members = _types.members(type_of(value) or _types.ANY)
        if TENSOR in members:
            options["other"] = value
        elif BOOL in members and flags:
            options[flags.pop(0)] = value
        elif DTYPE in members or position > 0 or (INT in members and isinstance(value, Var)):
            options["dtype"] = value
        else:
            options["device"] = value
    other = options.pop("other", options.pop("tensor", None))
    if other is not None:
        return builder.call("aten::to", tensor, builder.required(other), **options)
    options = {name: value for name, value in options.items() if value is not None}
    if has_type(options.get("dtype"), DTYPE) and "device" not in options:
        return builder.call("aten::to", tensor, options.pop("dtype"), **options)
    inputs = [options.pop(name, None) for name in ("dtype", "layout", "device", "pin_memory")]
    inputs += [options.pop("non_blocking", False), options.pop("copy", False), options.pop("memory_format", None)]
    if options or not _types.fits(type_of(inputs[2]) or TENSOR, _types.union([DEVICE, STR, INT, _types.NONE])):
        raise FrontendError("to() takes a device, a dtype, both or a tensor, and non_blocking, copy or memory_format")
    if isinstance(inputs[2], (str, int)):
        inputs[2] = builder.fold(torch.device, inputs[2])
    return builder.node("aten::to", [tensor, *inputs], TENSOR, overload="dtype_layout")


def attribute(builder: Builder, tensor: Var, name: str) -> Any:
    """NotImplemented if it is not one that a graph can read."""
    if name in _ATTRIBUTES:
        return builder.call(_ATTRIBUTES[name], tensor)
    return False if getattr(torch.Tensor, name, None) is False else NotImplemented


def call_method(builder: Builder, name: str, tensor: Var, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if the method is not in the table or in the extension."""
    if isinstance(getattr(torch.Tensor, name, None), _C.operator_method):
        return call_operator(builder, name, [tensor, *args], kwargs, is_method=True)
    if name in _BUILTIN_METHODS:
        given = {key: value for key, value in kwargs.items() if value is not None}
        return builder.call(f"aten::{_BUILTIN_METHODS[name]}", tensor, *map(builder.required, args), **given)
    if name in _CASTS:
        return convert_tensor(builder, tensor, _CASTS[name], **kwargs)
    if name == "to":
        return convert_tensor(builder, tensor, *args, **kwargs)
    if name == "cpu":
        return convert_tensor(builder, tensor, "cpu", **kwargs)
    if name == "tolist":
        return builder.node("prim::tolist", [tensor], _ir.ListType(NUMBER))
    return NotImplemented


def call_special_method(builder: Builder, name: str, args: Sequence[Any]) -> Any:
    """What `__torch_function__` sees of an operator, such as `__rsub__`. NotImplemented for another name."""
    if name == "__getitem__":
        return subscript(builder, *args)
    if name == "__setitem__":
        return assign_subscript(builder, args[0], args[1], args[2], may_have_more_dims=False)
    core = name.strip("_")
    if core == "eq":
        return compare(builder, core, *args)
    if core == "invert":
        return unary(builder, core, *args)
    operations = {"and": "and_", "or": "or_"} | {
        name: name for name in "floordiv lshift matmul mod pow rshift sub truediv xor".split()
    }
    if core in operations:
        return binary(builder, operations[core], *args)
    if core[0] == "r" and core[1:] in operations:
        return binary(builder, operations[core[1:]], *reversed(args))
    return NotImplemented


# Subscripts


class _Subscript:
    """Applies integers, slices and None as views, and collects the tensors that then index the view."""

    def __init__(self, builder: Builder, tensor: Var, index: Any) -> None:
        self.builder, self.view = builder, tensor
        self.indices: Any = ()
        self.dim: Any = 0  # The view's next dimension.
        self.covered: Any = 0  # Those that `indices` accounts for.
        self.from_end = False  # After an ellipsis, `dim` counts backwards, so that the rank need not be known.
        items = [self._parse(item) for item in (index if isinstance(index, tuple) else (index,))]
        if sum(item is Ellipsis for item in items) > 1:
            raise FrontendError("an index can only have a single ellipsis ('...')")
        for position, item in enumerate(items):
            rest = items[position + 1 :]
            if item is Ellipsis:
                self._skip_to(rest)
            elif item is None:
                self.view = builder.call("aten::unsqueeze", self.view, self._step(1, inserts=True))
            elif isinstance(item, slice):
                self._slice(item)
            elif is_tensor(item):
                self._add_index(item, is_last=all(other is Ellipsis or other == slice(None) for other in rest))
            elif has_type(item, BOOL):
                self.view = builder.call("aten::unsqueeze", self.view, self.dim)
                taken = call_operator(builder, "zeros", [convert(builder, int, item)], {"dtype": torch.int64})
                taken.indexed_dims = 1
                self._add_index(taken, is_last=False)
            else:
                self.view = builder.call("aten::select", self.view, self._step(0), item)

    def _parse(self, item: Any) -> Any:
        builder = self.builder
        item = builder.required(item)
        if isinstance(item, range):
            item = tuple(item)
        if is_sequence(item):
            is_empty = not isinstance(item, Var) and not (item if isinstance(item, tuple) else item.items)
            return make_tensor(builder, item, torch.int64 if is_empty else None)
        if is_tensor(item) and item.indexed_dims == 0:
            return convert(builder, int, item)
        if item is None or item is Ellipsis or isinstance(item, slice) or has_type(item, TENSOR, INT, NUMBER, BOOL):
            return item
        raise FrontendError(f"a tensor cannot be indexed with a '{describe(item)}'")

    def _width(self, item: Any) -> Any:
        """How many of the tensor's dimensions an item uses up."""
        builder = self.builder
        if not is_tensor(item):
            return int(item is not None and not has_type(item, BOOL))
        if item.indexed_dims is not None:
            return item.indexed_dims
        is_mask = compare(builder, "eq", attribute(builder, item, "dtype"), torch.bool)
        return branch(builder, is_mask, lambda: builder.call("aten::dim", item), lambda: 1)

    def _skip_to(self, rest: list[Any]) -> None:
        self.from_end = not any(is_tensor(item) or has_type(item, BOOL) for item in rest)
        self.dim = 0 if self.from_end else self.builder.call("aten::dim", self.view)
        for item in rest:
            self.dim = binary(self.builder, "sub", self.dim, self._width(item))

    def _step(self, count: int, inserts: bool = False) -> Any:
        """The dimension for an item that leaves `count` in the view."""
        dim = self.dim
        if self.from_end and inserts:
            return dim - 1
        self.dim = binary(self.builder, "add", dim, 1 if self.from_end else count)
        return dim

    def _slice(self, item: slice) -> None:
        builder, dim = self.builder, self._step(1)
        if item != slice(None):
            bounds = [builder.resolve(part) for part in (item.start, item.stop, 1 if item.step is None else item.step)]
            bounds = [convert(builder, int, part) if is_tensor(part) else part for part in bounds]
            self.view = builder.call("aten::slice", self.view, dim, *bounds)

    def _add_index(self, index: Var, is_last: bool) -> None:
        add: Callable[[Any, Any], Any] = partial(binary, self.builder, "add")
        gap = binary(self.builder, "mul", (None,), binary(self.builder, "sub", self.dim, self.covered))
        self.indices = add(add(self.indices, gap), (index,))
        self.covered = self.dim = add(self.dim, 1 if is_last else self._width(index))

    def index_list(self) -> Any:
        """None if views did it all."""
        if isinstance(self.indices, Var):
            return self.builder.cast(self.indices, _INDICES)
        return Box(list(self.indices), self.builder.region, _INDICES) if self.indices else None


def subscript(builder: Builder, tensor: Var, index: Any) -> Any:
    applied = _Subscript(builder, tensor, index)
    if (indices := applied.index_list()) is not None:
        return builder.call("aten::index", applied.view, indices)
    return builder.call("aten::alias", tensor) if applied.view is tensor else applied.view


def _without_leading_ones(builder: Builder, value: Var, target: Var) -> Any:
    extra = binary(builder, "sub", builder.call("aten::dim", value), builder.call("aten::dim", target))

    def shortened() -> Any:
        return builder.call("aten::view", value, builder.call("aten::slice", builder.call("aten::size", value), extra))

    return branch(builder, compare(builder, "gt", extra, 0), shortened, lambda: value)


def assign_subscript(builder: Builder, tensor: Var, index: Any, value: Any, may_have_more_dims: bool = True) -> None:
    value = builder.required(value)
    if is_union(value) or not (is_tensor(value) or is_sequence(value) or has_type(value, *NUMBERS)):
        raise NotSupportedError(f"can't assign a '{describe(value)}' to a tensor")
    applied = _Subscript(builder, tensor, index)
    view, indices = applied.view, applied.index_list()
    if indices is None and has_type(value, *NUMBERS):
        builder.call("aten::fill_", view, value)
        return
    if not is_tensor(value):
        value = make_tensor(builder, value, attribute(builder, view, "dtype"), attribute(builder, view, "device"))
    if indices is None:
        value = _without_leading_ones(builder, value, view) if may_have_more_dims else value
        builder.call("aten::copy_", view, value)
    else:
        builder.call("aten::index_put_", view, indices, value)
