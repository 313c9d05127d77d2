"""Defines operators, and registers kernels, meta rules and derivatives for them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from rushlight import _C
from rushlight._ops import Kernel, OpOverload, OpOverloadPacket, ops
from rushlight.library._inference import infer_schema
from rushlight.library._opcheck import opcheck
from rushlight.library._overload import CustomOverload

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "get_ctx",
    "impl",
    "impl_abstract",
    "infer_schema",
    "opcheck",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
]

_DISPATCH_KEY = re.compile(
    r"(Autograd|Autocast)?(CPU|CUDA|Meta|MPS|XPU|XLA|HPU|MTIA|PrivateUse1)|Autograd|Composite(Im|Ex)plicitAutograd"
)
_overridden_builtins: set[OpOverload] = set()
_permanent_libraries: list[Library] = []


def _find(op: Any, namespace: str = "") -> OpOverload:
    if isinstance(op, CustomOpDef):
        return op._opoverload
    if isinstance(op, OpOverload):
        return op
    if not isinstance(op, str):
        raise ValueError(f"expected an operator or its name, but got {type(op).__name__}")
    given_namespace, _, full_name = op.rpartition("::")
    name, _, overload = full_name.partition(".")
    try:
        found: OpOverload = getattr(getattr(getattr(ops, given_namespace or namespace), name), overload or "default")
    except AttributeError:
        raise RuntimeError(f"operator {given_namespace or namespace}::{full_name} does not exist") from None
    return found


def _set_kernel(op: OpOverload, key: str, kernel: Kernel | None) -> None:
    if kernel is None:
        op._kernels.pop(key, None)
    else:
        op._kernels[key] = kernel
    if not isinstance(op, CustomOverload):
        (_overridden_builtins.add if op._kernels else _overridden_builtins.discard)(op)
        _C._set_has_kernel_overrides(bool(_overridden_builtins))


class Library:
    """Registrations in one namespace, which last as long as this object. `kind` is "DEF", "FRAGMENT" or "IMPL"."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        self._undo: list[Callable[[], object]] = []
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Unsupported kind: {kind}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Adds an operator, and returns its name."""
        if self.kind == "IMPL":
            raise RuntimeError(f"Cannot define an operator inside of a Library of kind IMPL: {schema}")
        schema = re.sub(r"\s*\(", "(", schema.strip().removeprefix(f"{self.ns}::"), count=1)
        full_name = schema.partition("(")[0]
        name, _, overload = full_name.partition(".")
        namespace = getattr(ops, self.ns)
        packet = getattr(namespace, name, None) or OpOverloadPacket(self.ns, name)
        op = CustomOverload(packet, overload, schema)
        op.tags = list(tags) if isinstance(tags, Iterable) else [tags]
        if op._schema.overload_name in packet._overloads or op._overloadname in packet._overloads:
            raise RuntimeError(
                f"Tried to register an operator ({op._schema}) with the same name and overload name multiple times"
            )
        packet._overloads[op._overloadname] = op
        setattr(namespace, name, packet)

        def undefine() -> None:
            del packet._overloads[op._overloadname]
            if not packet._overloads:
                delattr(namespace, name)

        self._undo.append(undefine)
        return full_name

    def impl(self, op_name: Any, fn: Kernel, dispatch_key: str = "", *, allow_override: bool = False) -> None:
        """Registers `fn` for a device ("CPU", "Meta"), for all ("CompositeExplicitAutograd"), as the operator's
        composite form ("CompositeImplicitAutograd", the default) or in the place of autograd ("Autograd")."""
        if not callable(fn):
            raise TypeError(f"Input function is required to be a callable but found type {type(fn)}")
        op, key = _find(op_name, self.ns), dispatch_key or self.dispatch_key or "CompositeImplicitAutograd"
        key = getattr(key, "name", key)
        if not _DISPATCH_KEY.fullmatch(key):
            raise RuntimeError(f"could not parse dispatch key: {key}")
        if not isinstance(op, CustomOverload) and (op._composite_form() or key.startswith(("Auto", "CompositeIm"))):
            raise NotImplementedError(
                f"only a built-in operator's own device kernel can be replaced, not {op} for {key}"
            )
        if key in op._kernels and not allow_override:
            raise RuntimeError(
                f"This is not allowed since there's already a kernel registered from python overriding "
                f"{op.name()}'s behavior for {key} dispatch key"
            )
        self._undo.append(functools.partial(_set_kernel, op, key, op._kernels.get(key)))
        _set_kernel(op, key, fn)

    def _destroy(self) -> None:
        while self._undo:
            self._undo.pop()()

    __del__ = _destroy

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})>"


@contextlib.contextmanager
def _scoped_library(ns: str, kind: str, dispatch_key: str = "") -> Iterator[Library]:
    lib = Library(ns, kind, dispatch_key)
    try:
        yield lib
    finally:
        lib._destroy()


def _library_for(qualname: str, lib: Library | None = None) -> Library:
    if qualname.count("::") != 1:
        raise ValueError(f'expected a name of the form "namespace::name", but got {qualname!r}')
    if lib is None:
        lib = Library(qualname.partition("::")[0], "FRAGMENT")
        _permanent_libraries.append(lib)
    return lib


def _device_keys(device_types: str | Iterable[str] | None) -> list[str]:
    names = ["default"] if device_types is None else [device_types] if isinstance(device_types, str) else device_types
    special = {"default": "CompositeExplicitAutograd", "meta": "Meta"}
    return [special.get(name, name.upper() if name.islower() else name) for name in names]


def define(qualname: Any, schema: str, *, lib: Library | None = None, tags: object = ()) -> None:
    """Defines "namespace::name" with a schema that starts at its opening parenthesis."""
    _library_for(qualname, lib).define(qualname + schema, tags=tags)


def register_kernel(op: Any, device_types: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Registers a kernel for some devices, or for all with None. Without `func`, returns a decorator."""

    def register(kernel: Kernel) -> Kernel:
        overload = _find(op)
        for key in _device_keys(device_types):
            _library_for(overload.name(), lib).impl(overload, kernel, key, allow_override=True)
        return kernel

    return register if func is None else register(func)


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    """`register_kernel`, or in its older form a decorator: `impl(library, name, dispatch_key)`."""
    if isinstance(qualname, Library):
        key = func or qualname.dispatch_key or "CompositeImplicitAutograd"
        return register_kernel(_find(types, qualname.ns), key, lib=qualname)
    return register_kernel(qualname, types, func, lib=lib)


def register_fake(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Gives the operator its rule for meta tensors. Without `func`, returns a decorator."""
    return register_kernel(op, "meta", func, lib=lib)


impl_abstract = register_fake


def get_ctx() -> NoReturn:
    """A rule for meta tensors asks for this when its result's size depends on values, which they do not have."""
    raise NotImplementedError("this operator cannot be called on meta tensors: its result depends on their values")


def register_torch_dispatch(
    op: Any, torch_dispatch_class: type, func: Kernel | None = None, /, *, lib: Library | None = None
) -> Any:
    """Makes `func` the `__torch_dispatch__` of a mode or subclass for one operator. Without it, returns a decorator."""

    def register(rule: Kernel) -> Kernel:
        overload = _find(op)
        overload._dispatch_rules[torch_dispatch_class] = rule
        _library_for(overload.name(), lib)._undo.append(
            lambda: overload._dispatch_rules.pop(torch_dispatch_class, None)
        )
        return rule

    return register if func is None else register(func)


def register_autocast(op: Any, device_type: str, cast_inputs: Any, /, *, lib: object = None) -> None:
    """Under autocast for `device_type`, the operator gets its floating inputs as `cast_inputs`."""
    overload = _find(op)
    if not isinstance(overload, CustomOverload):
        raise NotImplementedError(f"the autocast rule of the built-in operator {overload} cannot be replaced")
    if device_type in ("cpu", "cuda"):
        overload._autocast_dtypes = overload._autocast_dtypes | {device_type: cast_inputs}


def register_autograd(op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: object = None) -> None:
    """Gives the operator its derivative. `setup_context(ctx, inputs, output)` saves what `backward` needs."""
    overload = _find(op)
    if not isinstance(overload, CustomOverload):
        raise NotImplementedError(f"the derivative of the built-in operator {overload} cannot be replaced")
    if overload._schema.is_mutable:
        raise RuntimeError(f"Cannot register autograd formula for non-functional operator {overload}")
    overload._is_transparent = False
    overload._backward, overload._setup_context = backward, setup_context


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: object = None) -> Any:
    """Spares the operator `vmap`'s loop. `func(info, in_dims, *args)` gives the outputs and their batch dimensions."""
    overload = _find(op)
    if not isinstance(overload, CustomOverload):
        raise NotImplementedError(f"the batching rule of the built-in operator {overload} cannot be replaced")

    def register(rule: Kernel) -> Kernel:
        overload._vmap = rule
        return rule

    return register if func is None else register(func)


class CustomOpDef:
    """What `custom_op` returns. Autograd and modes see one operator, and not those inside it."""

    def __init__(self, name: str, schema: str, function: Kernel, device_types: Any, tags: Any = ()) -> None:
        functools.update_wrapper(self, function)
        if (earlier := _definitions.get(name)) is not None:  # As when a notebook's cell runs again.
            earlier._lib._destroy()
        self._lib: Library = _library_for(name)
        self._lib.define(name + schema, tags=tags)
        self._opoverload = _find(name)
        self._opoverload._is_transparent = False
        _definitions[name] = self
        self.register_kernel(device_types, function)

    def register_kernel(self, device_types: Any, fn: Kernel | None = None, /) -> Any:
        def register(kernel: Kernel) -> Kernel:
            register_kernel(self, device_types, functools.partial(self._run_checked, kernel), lib=self._lib)
            return kernel

        if device_types is None and "Meta" not in self._opoverload._kernels:
            self.register_fake(self._missing_fake)
        return register if fn is None else register(fn)

    def _missing_fake(self, *args: Any, **kwargs: Any) -> None:
        if self._opoverload._schema.returns:
            raise RuntimeError(f"There was no fake impl registered for {self!r}; see register_fake()")

    def _run_checked(self, kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
        """An alias that the schema does not declare would let a write escape autograd."""
        from rushlight.utils._pytree import tree_leaves

        result = kernel(*args, **kwargs)
        storages = [x.untyped_storage() for x in tree_leaves((args, kwargs)) if isinstance(x, _C.Tensor)]
        for output in tree_leaves(result):
            if isinstance(output, _C.Tensor):
                if any(output.untyped_storage() is storage for storage in storages):
                    raise RuntimeError(
                        f"{self._opoverload.name()}: The output of this custom operator (1) must not also be an input "
                        "to this custom operator and (2) may not alias any inputs or other returns. clone() it"
                    )
                storages.append(output.untyped_storage())
        return result

    def register_torch_dispatch(self, torch_dispatch_class: type, fn: Kernel | None = None, /) -> Any:
        return register_torch_dispatch(self, torch_dispatch_class, fn, lib=self._lib)

    def register_autocast(self, device_type: str, cast_inputs: Any) -> None:
        register_autocast(self, device_type, cast_inputs)

    def register_fake(self, fn: Kernel, /) -> Kernel:
        register_fake(self, fn, lib=self._lib)
        return fn

    def register_autograd(self, backward: Kernel, /, *, setup_context: Kernel | None = None) -> None:
        register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Kernel | None = None) -> Any:
        return register_vmap(self, func)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._opoverload.name()})>"


_definitions: dict[str, CustomOpDef] = {}


def custom_op(
    name: str,
    fn: Kernel | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: Any = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Makes `fn` an operator named "namespace::name". Without `fn`, returns a decorator."""

    def decorate(function: Kernel) -> CustomOpDef:
        return CustomOpDef(
            name, schema or infer_schema(function, mutates_args=mutates_args), function, device_types, tags or ()
        )

    return decorate if fn is None else decorate(fn)
