"""Records the public calls that a program makes, as a `__torch_function__` mode.

It sits above composites, whose parts compute with the example's sizes, and below our functions that are written in
Python, which it runs through.
"""

from __future__ import annotations

import sys
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from linecache import getline
from typing import Any

import rushlight as torch
from rushlight import _C, _ir
from rushlight._switches import tracing
from rushlight.jit import _builtins, _containers, _tensors, _types
from rushlight.jit._aliases import Aliases
from rushlight.jit._arithmetic import in_place
from rushlight.jit._builder import Builder
from rushlight.jit._compiler import Compiler
from rushlight.jit._linking import call_python
from rushlight.jit._module_access import ModuleAccess
from rushlight.jit._objects import ScriptModule
from rushlight.jit._traced_numbers import TracedNumber, leaves_of, plain, warn_of_conversion, warn_user
from rushlight.jit._values import Box, Var
from rushlight.jit.frontend import PACKAGE_FOLDER
from rushlight.overrides import TorchFunctionMode

# The calls that hand a tensor's values to Python, and what they make of them.
_CONVERSIONS = {
    **dict.fromkeys(["__bool__", "allclose", "equal", "is_nonzero"], "boolean"),
    **dict.fromkeys(["__array__", "__dlpack__", "numpy"], "array"),
    **dict.fromkeys(["_local_scalar_dense", "item", "nbytes"], "number"),
    "__float__": "float",
    "__index__": "index",
    "__int__": "integer",
    "tolist": "list",
}
_UNRECORDED = {"__array__", "__dlpack__", "__format__", "__repr__", "backward", "register_hook"}
_SIZES = {"nelement", "numel", "shape", "size", "storage_offset", "stride"}
_IN_PLACE = {"__iand__": "and_", "__ior__": "or_", "__ixor__": "xor", "__ilshift__": "lshift", "__irshift__": "rshift"}


def state_of(root: ScriptModule) -> dict[int, tuple[ScriptModule, str]]:
    """The module and the slot of each tensor in a tree, by its id."""
    places: dict[int, tuple[ScriptModule, str]] = {}
    module: Any
    for module in root.modules():
        for name, type in module._slot_types.items():
            if type.kind() == "TensorType":
                places.setdefault(id(module._c.get(name)), (module, name))
    return places


class _Mode:
    """A switch of the thread. While it is as `usual`, the graph leaves it as its own caller has it."""

    def __init__(self, setter: str, read: Callable[[], Any], usual: Any) -> None:
        self.setter, self.read, self.usual = setter, read, usual
        self.current = usual
        self.callers: Any = None

    def follow(self, builder: Builder, value: Any) -> None:
        if value != self.current:
            previous = builder.call(self.setter, self.callers if value == self.usual else value)
            self.callers, self.current = previous if self.current == self.usual else self.callers, value


class Tracer(TorchFunctionMode):
    def __init__(self, root: ScriptModule | None, views: dict[int, ScriptModule]) -> None:
        self.builder = Builder()
        self.modules, self.views = ModuleAccess(self.builder, root), views
        self.state = {} if root is None else state_of(root)
        self.reads: dict[int, torch.Tensor] = {}  # The tensor behind each value that reads one of the state.
        self._vars: dict[int, tuple[weakref.ref[Any], Var]] = {}
        self._aliases = Aliases()
        # A trace follows the caller's gradient mode unless the program sets another, but its dtypes are the example's.
        self._modes = [
            _Mode("aten::set_grad_enabled", torch.is_grad_enabled, torch.is_grad_enabled()),
            _Mode("aten::set_autocast", lambda: _C._autocast_dtype() if _C._is_autocast_enabled() else None, None),
        ]

    @contextmanager
    def as_current(self, tracer: Tracer | None) -> Iterator[None]:
        outer, tracing.tracer = tracing.tracer, tracer
        try:
            yield
        finally:
            tracing.tracer = outer

    # Between the program's objects and the graph's values

    def var_of(self, tensor: torch.Tensor) -> Var | None:
        """None for a tensor that the trace has nothing to do with so far."""
        reference, var = self._vars.get(id(tensor), (None, None))
        if reference is not None and reference() is tensor:
            return var
        if id(tensor) not in self.state:
            return None
        var = self.modules.read(*self.state[id(tensor)])
        self.reads[var.value.unique()] = tensor
        self._vars[id(tensor)] = weakref.ref(tensor), var
        return var

    def symbolic(self, value: Any) -> Any:
        if type(value) is TracedNumber:
            return value.var if value.tracer is self else value.example
        if isinstance(value, torch.Tensor):
            return self.var_of(value) or self._capture(value)
        if isinstance(value, tuple):
            return _types.make_tuple(type(value), map(self.symbolic, value))
        if isinstance(value, list):
            return self.builder.new_list([self.symbolic(item) for item in value])
        if isinstance(value, dict):
            return Box({plain(key): self.symbolic(item) for key, item in value.items()}, self.builder.region)
        if isinstance(value, slice):
            return slice(*self.symbolic((value.start, value.stop, value.step)))
        if isinstance(value, torch.nn.Module):
            return self.views.get(id(value), value)
        if isinstance(value, torch.Generator):
            warn_user("A trace cannot hold a Generator, and draws from the default one instead.")
            return None
        is_array = type(value).__module__ == "numpy" and getattr(value, "ndim", 0) > 0
        return self._capture(torch.tensor(value)) if is_array else self.builder.lift(value)

    def _capture(self, tensor: torch.Tensor) -> Var:
        """A constant, unless it shares the memory of a traced tensor."""
        is_traced, source = self._aliases.trace_back(tensor)
        if source is not None:
            var = self.builder.call("aten::detach" if tensor.is_leaf else "aten::alias", source)
            if tensor.is_leaf and tensor.requires_grad:
                var = self.builder.call("aten::requires_grad_", var, True)
        else:
            if is_traced:
                warn_user("A trace cannot see how this tensor came from its inputs, and keeps it as a constant.")
            var = self.builder.lift(tensor)
        self._vars[id(tensor)] = weakref.ref(tensor), var
        return var

    def bind(self, result: Any, recorded: Any, is_written: bool = False) -> Any:
        """Ties a call's result to the graph's, and gives what the program is to get."""
        if isinstance(result, torch.Tensor):
            if not is_written and self.var_of(result) is not None:
                # The call gave back its argument, as `contiguous` may. For other inputs they are two tensors.
                result = torch.ops.aten.alias(result)
            var = self.builder.required(recorded)
            if var.value.node().kind() != "prim::Constant":
                var.value.inferTypeFrom(result)
            self._vars[id(result)] = weakref.ref(result), var
            self._aliases.note(result, var)
            return result
        if isinstance(result, (tuple, list)):
            parts = zip(result, _containers.require_length(self.builder, recorded, len(result)), strict=True)
            items = [self.bind(item, part, is_written) for item, part in parts]
            return items if isinstance(result, list) else _types.make_tuple(type(result), items)
        if isinstance(result, dict):
            find = partial(_containers.get_item, self.builder, recorded)
            return {key: self.bind(item, find(key), is_written) for key, item in result.items()}
        if type(result) in (int, float) and isinstance(recorded, Var):
            return TracedNumber(result, self.builder.required(recorded), self)
        return result

    # Calls

    def __torch_function__(self, func: Any, classes: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if tracing.tracer is not self:
            return func(*args, **kwargs)
        name = func.__self__.__name__ if func.__name__ in ("__get__", "__set__") else func.__name__
        if func is torch.autograd.grad:
            return self.call_compiled(func, args, kwargs)
        if name == "backward":
            warn_user("A trace does not record backward(); it does record autograd.grad().")
        if isinstance(getattr(func, "__wrapped__", None), types.FunctionType) and name not in _UNRECORDED:
            with self:
                return func.__wrapped__(*args, **kwargs)
        with self.as_current(None):
            result = func(*plain(args), **plain(kwargs))
            if result is NotImplemented:
                return result
            if name in _CONVERSIONS:
                if any(isinstance(value, torch.Tensor) and self._is_computed(value) for value in args):
                    warn_of_conversion("tensor", _CONVERSIONS[name])
                return result
            if name == "__len__" and self._has_varying_size(args[0]):
                warn_of_conversion("tensor", "length")
            if name in _SIZES:
                return self._size(name, result, args, kwargs)
            return self._record(func, name, result, args, kwargs)

    def _is_computed(self, tensor: torch.Tensor) -> bool:
        return self.symbolic(tensor).value.node().kind() != "prim::Constant"

    def _has_varying_size(self, tensor: torch.Tensor) -> bool:
        return id(tensor) not in self.state and self._is_computed(tensor)

    def _size(self, name: str, result: Any, args: Any, kwargs: Any) -> Any:
        if not self._has_varying_size(args[0]):
            return result
        tensor, *rest = self.symbolic((*args, *kwargs.values()))
        method = "size" if name == "shape" else name
        if not isinstance(result, tuple):
            return self.bind(result, _tensors.call_method(self.builder, method, tensor, rest, {}))
        sizes = (self.bind(size, self.builder.call(f"aten::{method}", tensor, dim)) for dim, size in enumerate(result))
        return type(result)(list(sizes))

    def _record(self, func: Any, name: str, result: Any, args: Any, kwargs: Any) -> Any:
        is_setter = func.__name__ == "__set__"
        is_registered = isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
        has_tensors = isinstance(result[0] if isinstance(result, (tuple, list)) and result else result, torch.Tensor)
        is_operator = isinstance(func, (_C.operator_function, _C.operator_method))
        has_effect = result is None and (is_operator or is_registered or name == "__setitem__")
        if is_setter and name == "requires_grad":
            name, has_effect = "requires_grad_", True
        elif is_setter and name in ("data", "imag", "real"):
            warn_user(f"A trace does not record the assignment of Tensor.{name}; use copy_().")
        if not has_tensors and not has_effect:
            return result
        self._prepare()
        recorded = self._emit(func, name, args, kwargs)
        if recorded is NotImplemented:
            warn_user(f"A trace cannot record Tensor.{name}, and keeps this example's result as a constant.")
            return result
        is_in_place = (name.endswith("_") and not name.endswith("__")) or name in _IN_PLACE
        return self.bind(result, recorded, is_in_place or kwargs.get("out") is not None)

    def _emit(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        builder = self.builder
        if func in (torch.tensor, torch.as_tensor):
            return self._emit_tensor(func, *args, **kwargs)
        if name == "__setitem__" and isinstance(args[2], torch.Tensor):
            value = self.symbolic(args[2])
            for _ in range(args[2].dim() - args[0][plain(args[1])].dim()):
                value = builder.call("aten::squeeze", value, 0)
            args = *args[:2], value
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(map(self._index, index)), *args[2:]
        values, named = self.symbolic(tuple(args)), self.symbolic(kwargs).items
        if isinstance(func, _C.operator_function):
            return _tensors.call_operator(builder, name, values, named)
        if isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            return _builtins.call_registered_operator(builder, func, values, named)
        if func.__name__ == "__get__":
            return _tensors.attribute(builder, values[0], name)
        if name in _IN_PLACE:
            return in_place(builder, _IN_PLACE[name], *values)
        if name.startswith("__"):
            return _tensors.call_special_method(builder, name, values)
        return _tensors.call_method(builder, name, values[0], values[1:], named)

    def _index(self, item: Any) -> Any:
        if type(item).__module__ == "numpy" and getattr(item, "ndim", 0) > 0:
            item = torch.tensor(item)
        if not isinstance(item, torch.Tensor):
            return item
        var, is_mask = self.symbolic(item), item.dtype in (torch.bool, torch.uint8)
        if is_mask and item.dim() == 0:
            return self.builder.call("aten::Bool", var)
        var.indexed_dims = item.dim() if is_mask else min(item.dim(), 1)
        return var

    def _emit_tensor(self, func: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(type(leaf) is TracedNumber or isinstance(leaf, torch.Tensor) for leaf in leaves_of(data)):
            # Each run gets a copy, since it may write to it.
            made = torch.tensor(data, dtype=args[0] if args else kwargs.get("dtype"))
            return _tensors.make_tensor(self.builder, self._capture(made), *args, **kwargs)
        make = _tensors.make_tensor if func is torch.tensor else _tensors.as_tensor
        return make(self.builder, self.symbolic(data), *args, **kwargs)

    def _prepare(self) -> None:
        """Notes the user's line, and the modes that the program has set."""
        frame: Any = sys._getframe()
        while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            frame = frame.f_back
        file = frame.f_code.co_filename
        self.builder.graph.set_location(file, frame.f_lineno, 0, getline(file, frame.f_lineno).rstrip())
        for mode in self._modes:
            mode.follow(self.builder, mode.read())

    def has_usual_modes(self) -> bool:
        return all(mode.current == mode.usual for mode in self._modes)

    def restore_modes(self) -> None:
        for mode in self._modes:
            mode.follow(self.builder, mode.usual)

    def call_compiled(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs scripted or scriptable code, and puts its whole graph into the trace."""
        with self.as_current(None):
            result = callee(*plain(args), **plain(kwargs))
            self._prepare()
            compiler = Compiler(self.builder, self.modules)
            return self.bind(result, compiler.call(callee, self.symbolic(args), self.symbolic(kwargs).items))

    def call_in_python(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """For an `autograd.Function`, whose backward only Python can run."""
        with self.as_current(None):
            result = function(*plain(args))
            self._prepare()
            result_type = _types.without_facts(_ir.type_of(result))
            return self.bind(result, call_python(self.builder, function, self.symbolic(args), {}, result_type))
