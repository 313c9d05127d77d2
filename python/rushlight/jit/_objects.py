"""What scripting, tracing and loading give: functions and modules that run graphs.

Note [Scripted state]
A module's tensors and attributes live in its `_ir.Object`, where graphs read and write them without Python. A
`ScriptModule` is a view of that object as an `nn.Module`, and holds no second copy that could fall out of step.
"""

from __future__ import annotations

import copy
import io
import types
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cached_property, partial
from typing import Any, NoReturn

import rushlight as torch
from rushlight import _ir
from rushlight._switches import tracing
from rushlight.jit import _classes
from rushlight.nn import Module

# Slots for what a file must also tell about a module. Each is a list of names, and is left out if that is empty.
CONSTANTS, NON_PERSISTENT, SEQUENCE_ITEMS, DICT_ITEMS = "__constants__", "__transient__", "__sequence__", "__mapping__"
_views: weakref.WeakValueDictionary[int, ScriptModule] = weakref.WeakValueDictionary()


class _GraphHolder:
    def __init__(self, function: _ir.Function, *receiver: _ir.Object) -> None:
        self._function, self.__name__ = function, function.name
        self._run = partial(function, *receiver)

    @cached_property
    def _gives_instances(self) -> bool:
        return any(_classes.mentions_class(value.type()) for value in self.graph.outputs())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracing.tracer is not None:
            return tracing.tracer.call_compiled(self, args, kwargs)
        try:
            result = self._run(*args, **kwargs)
        except TypeError:
            # Instances and enums are rare, so they are looked for only once the arguments have been refused.
            given = args, kwargs
            if (converted := _classes.to_graph(given)) is given:
                raise
            result = self._run(*converted[0], **converted[1])
        return _classes.from_graph(result) if self._gives_instances else result

    @property
    def name(self) -> str:
        return self._function.name

    @property
    def graph(self) -> _ir.Graph:
        """The graph that runs. Edits take effect at the next call."""
        return self._function.graph

    @property
    def inlined_graph(self) -> _ir.Graph:
        """A copy. Calls are always inlined."""
        return self.graph.copy()

    def graph_for(self, *args: Any, **kwargs: Any) -> _ir.Graph:
        return self.graph

    @property
    def code(self) -> str:
        """The graph, spelled as Python for reading."""
        from rushlight.jit._listing import as_python

        return as_python(self._function)

    @property
    def schema(self) -> str:
        parameters = ", ".join(f"{value.type()} {value.debugNameBase()}" for value in self.graph.inputs())
        return f"{self.name}({parameters}) -> {', '.join(str(value.type()) for value in self.graph.outputs())}"

    def __reduce__(self) -> NoReturn:
        raise RuntimeError(f"a {type(self).__name__} cannot be pickled; use jit.save and jit.load")


class _Savable:
    def save(self: Any, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
        torch.jit.save(self, f, _extra_files)

    def save_to_buffer(self, _extra_files: dict[str, Any] | None = None) -> bytes:
        self.save(file := io.BytesIO(), _extra_files)
        return file.getvalue()


class ScriptFunction(_GraphHolder, _Savable):
    """A function that runs a graph."""

    def __init__(self, function: _ir.Function, source: Any = None) -> None:
        super().__init__(function)
        self.__qualname__ = getattr(source, "__qualname__", function.name)
        self.__doc__, self.__module__ = getattr(source, "__doc__", None), getattr(source, "__module__", __name__)
        self.qualified_name = f"__torch__.{function.name}"

    def __deepcopy__(self, memo: object) -> ScriptFunction:
        return self


class ScriptMethod(_GraphHolder):
    """A method that runs a graph, whose first input is its module."""

    def __init__(self, owner: ScriptModule, function: _ir.Function) -> None:
        super().__init__(function, owner._c)
        self.owner = owner


class _Slots(MutableMapping[str, Any]):
    """An object's parameters or its buffers."""

    def __init__(self, holder: _ir.Object, role: str) -> None:
        self._holder = holder
        self._names = dict.fromkeys(name for name, _, own_role in holder.slots() if own_role == role)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._holder.get(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._names:
            raise RuntimeError(f"Can't add a new parameter or buffer after ScriptModule construction: '{name}'")
        self._holder.set(name, value)

    def __delitem__(self, name: str) -> None:
        raise RuntimeError(f"cannot delete '{name}' from a ScriptModule")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Forward:
    """Gives way to a `forward` in the instance. A submodule has none there until it is first needed."""

    def __get__(self, module: Any, cls: type) -> Any:
        return self if module is None else module._method("forward")


class _CompilesAfterInit(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        from rushlight.jit._script import script_in_place

        return script_in_place(super().__call__(*args, **kwargs))


class ScriptModule(Module, _Savable, metaclass=_CompilesAfterInit):
    """A module whose methods are graphs. It trains, converts and saves its state like any other.

    An instance of a subclass is compiled when its `__init__` returns.
    """

    _c: _ir.Object
    original_name: str
    _slot_types: dict[str, _ir.Type]
    _constants: set[str]  # The attributes that graphs have built in.
    _container: str | None
    # What the compiler needs beside the object. A module that was traced or loaded has none of it.
    _source_class: type | None = None
    _source_hooks: tuple[list[Any], list[Any]] = ([], [])
    _python_attributes: dict[str, Any] = {}
    _final_names: frozenset[str] = frozenset()
    _reached_methods: set[str]
    _is_sealed = True  # Graphs rely on `_constants`, which can then only grow.

    forward: Any = _Forward()

    def _attach(self, holder: _ir.Object, children: dict[str, Any]) -> None:
        """Makes this a view of `holder`."""
        slots = {name: type for name, type, _ in holder.slots()}
        listed = {name: holder.get(name) for name in (CONSTANTS, NON_PERSISTENT) if name in slots}
        vars(self).pop("training", None)
        vars(self).update(
            _c=holder,
            original_name=holder.type._name().rpartition(".")[2],
            _parameters=_Slots(holder, "parameter"),
            _buffers=_Slots(holder, "buffer"),
            _modules=children,
            _non_persistent_buffers_set=set(listed.get(NON_PERSISTENT, ())),
            _slot_types={name: type for name, type in slots.items() if not name.endswith("__")},
            _constants=set(listed.get(CONSTANTS, ())),
            _container="dict" if DICT_ITEMS in slots else "sequence" if SEQUENCE_ITEMS in slots else None,
            _reached_methods=set(),
        )
        vars(self).update({name: ScriptMethod(self, function) for name, function in holder.methods().items()})
        _views[id(holder)] = self

    def _add_method(self, function: _ir.Function) -> None:
        self._c.add_method(function.name, function)
        vars(self)[function.name] = ScriptMethod(self, function)

    def _method(self, name: str) -> ScriptMethod:
        if name not in vars(self) and self._source_class is not None:
            from rushlight.jit._script import compile_methods

            compile_methods(self, [(self, name)])
        if name not in vars(self):
            raise AttributeError(f"'{self.original_name}' has no compiled method '{name}'")
        return vars(self)[name]

    def _item_names(self) -> list[str]:
        return self._c.get(DICT_ITEMS if self._container == "dict" else SEQUENCE_ITEMS)

    def __getattr__(self, name: str) -> Any:
        attributes = vars(self)
        if "_c" not in attributes or name in attributes["_modules"]:
            return super().__getattr__(name)
        if name in self._slot_types:
            return _classes.from_graph(self._c.get(name))
        if name == "training":
            return False  # It is frozen.
        if name in self._python_attributes:
            return self._python_attributes[name]
        member = next(
            (vars(cls)[name] for cls in getattr(self._source_class, "__mro__", ()) if name in vars(cls)), None
        )
        is_python = hasattr(getattr(member, "fget", member), "_jit_mark") or name in self._reached_methods
        if isinstance(member, (property, staticmethod)) or (is_python and isinstance(member, types.FunctionType)):
            return member.__get__(self, type(self))
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        if "_c" not in vars(self):
            super().__setattr__(name, value)
        elif name in self._modules or isinstance(value, Module):
            raise RuntimeError(f"Cannot re-assign modules in a ScriptModule: '{name}' is compiled into its graphs")
        elif name in self._constants or name in self._python_attributes:
            raise AttributeError(f"Cannot mutate TorchScript constant value: '{name}'. It is compiled into the graphs")
        elif name in self._slot_types:
            self._c.set(name, _classes.to_graph(value))
        elif name != "training":
            object.__setattr__(self, name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *vars(self).get("_slot_types", ())})

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"

    @property
    def graph(self) -> _ir.Graph:
        return self.forward.graph

    @property
    def inlined_graph(self) -> _ir.Graph:
        return self.forward.inlined_graph

    @property
    def code(self) -> str:
        return self.forward.code

    def graph_for(self, *args: Any, **kwargs: Any) -> _ir.Graph:
        return self.graph

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise RuntimeError("a ScriptModule cannot be pickled or given to torch.save; use jit.save, or its state_dict()")

    def __copy__(self) -> ScriptModule:
        return self._clone(lambda value: value)

    def __deepcopy__(self, memo: dict[int, Any]) -> ScriptModule:
        return self._clone(lambda value: copy.deepcopy(value, memo), memo)

    def _clone(self, copy_value: Any, memo: dict[int, Any] | None = None) -> ScriptModule:
        clone = new_view(type(self))
        if memo is not None:
            memo[id(self)] = clone
        holder = _ir.Object(self._c.type._name())
        children = {name: copy_value(child) for name, child in self._modules.items()}
        for name, slot_type, role in self._c.slots():
            value = children[name]._c if role == "module" else _copy_state(self._c.get(name), copy_value)
            holder.define(name, value, slot_type, role)
        for name, function in self._c.methods().items():
            holder.add_method(name, _ir.Function(name, function.graph.copy(), function.defaults))
        clone._attach(holder, children)
        vars(clone).update(
            _source_class=self._source_class,
            _source_hooks=self._source_hooks,
            _python_attributes=replace_modules(self._python_attributes, copy_value),
            _final_names=self._final_names,
            _reached_methods=set(self._reached_methods),
        )
        return clone


class RecursiveScriptModule(ScriptModule):
    """What `script`, `load` and `freeze` give. One that was a container can be indexed and iterated over."""

    def _items(self) -> dict[str, Any]:
        if self._container is None:
            raise NotImplementedError(f"'{self.original_name}' is not a container")
        return {name: getattr(self, name) for name in self._item_names()}

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items() if self._container == "dict" else self._items().values())

    def __getitem__(self, key: Any) -> Any:
        if self._container == "dict":
            return self._items()[key]
        found = list(self)[key]
        return torch.nn.Sequential(*found) if isinstance(key, slice) else found

    def __getattr__(self, name: str) -> Any:
        if name in ("items", "keys", "values") and self._container == "dict":
            return getattr(self._items(), name)
        return super().__getattr__(name)


class TracedModule(RecursiveScriptModule):
    def _get_name(self) -> str:
        return self.original_name


class TopLevelTracedModule(TracedModule):
    """What tracing a module gives."""


def _copy_state(value: Any, copy_value: Any) -> Any:
    if not isinstance(value, _ir.Object):
        return copy_value(value)
    instance = _ir.Object(value.type._name())
    for name, slot_type, role in value.slots():
        instance.define(name, _copy_state(value.get(name), copy_value), slot_type, role)
    return instance


def new_view(cls: type[ScriptModule]) -> ScriptModule:
    """One that has yet to be attached to an object."""
    view = object.__new__(cls)
    Module.__init__(view)
    return view


def module_of(holder: _ir.Object) -> ScriptModule:
    """The view of an object, which is made if there is none, as after loading."""
    view = _views.get(id(holder))
    if view is None:
        view = new_view(RecursiveScriptModule)
        view._attach(
            holder, {name: module_of(holder.get(name)) for name, _, role in holder.slots() if role == "module"}
        )
    return view


def replace_modules(value: Any, replace: Any) -> Any:
    """A plain attribute, with the modules that it refers to replaced."""
    if isinstance(value, Module):
        return replace(value)
    if isinstance(value, types.MethodType) and isinstance(value.__self__, Module):
        return types.MethodType(value.__func__, replace(value.__self__))
    if type(value) is dict:
        return {key: replace_modules(item, replace) for key, item in value.items()}
    return type(value)(replace_modules(item, replace) for item in value) if type(value) in (list, tuple) else value
