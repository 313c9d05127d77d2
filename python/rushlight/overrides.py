"""`__torch_function__`: lets a class, or a mode, take over calls of the public functions and methods."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]


class _Local(threading.local):
    def __init__(self) -> None:
        self.modes: list[TorchFunctionMode] = []


_local = _Local()


def _push_mode(mode: TorchFunctionMode) -> None:
    _local.modes.append(mode)
    _C._set_has_function_modes(True)


def _pop_mode() -> TorchFunctionMode:
    mode = _local.modes.pop()
    _C._set_has_function_modes(bool(_local.modes))
    return mode


def _get_current_function_mode() -> TorchFunctionMode | None:
    return _local.modes[-1] if _local.modes else None


def _get_current_function_mode_stack() -> list[TorchFunctionMode]:
    return list(_local.modes)


class TorchFunctionMode:
    """Within it, every public call on this thread goes to `__torch_function__`, whose own calls go to outer modes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Any:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def _each_argument(args: Iterable[Any], kwargs: dict[str, Any]) -> Iterator[Any]:
    for value in (*args, *kwargs.values()):
        yield from value if isinstance(value, (tuple, list)) and not is_tensor_like(value) else (value,)


def _by_precedence(candidates: Iterable[Any]) -> list[Any]:
    """One argument of each class, from left to right, except that a subclass comes before its base."""
    chosen: list[Any] = []
    for value in candidates:
        if not any(type(value) is type(other) for other in chosen):
            bases = (index for index, other in enumerate(chosen) if issubclass(type(value), type(other)))
            chosen.insert(next(bases, len(chosen)), value)
    return chosen


def _overriding(values: Iterable[Any]) -> list[Any]:
    ignores_subclasses, _ = _C._get_override_switches()
    return [] if ignores_subclasses else _by_precedence(filter(_C._implements_torch_function, values))


def _has_active_mode() -> bool:
    return bool(_local.modes) and not _C._get_override_switches()[1]


def _dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _run_handlers(func, _overriding(_each_argument(args, kwargs)), args, kwargs)


def _run_handlers(func: Any, overriding: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    types = tuple(map(type, overriding))
    passed = (func, types, args, kwargs) if kwargs else (func, types, args)
    if _has_active_mode():
        mode = _pop_mode()
        try:
            result = mode.__torch_function__(*passed)
        finally:
            _push_mode(mode)
        if result is not NotImplemented:
            return result
    for value in overriding:
        result = value.__torch_function__(*passed)
        if result is not NotImplemented:
            return result
    name = resolve_name(func) or f"{func.__module__}.{func.__name__}"
    raise TypeError(
        f"Multiple dispatch failed: no implementation found for '{name}' on types that implement __torch_function__: "
        f"{list(types)}"
    )


def handle_torch_function(public_api: Any, relevant_args: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    """Hands a call of `public_api` to the modes, and then to those of `relevant_args` that override it."""
    return _run_handlers(public_api, _overriding(relevant_args), args, kwargs)


def has_torch_function(relevant_args: Iterable[Any], /) -> bool:
    """True if a function with these arguments should call `handle_torch_function`."""
    return _has_active_mode() or bool(_overriding(relevant_args))


def has_torch_function_variadic(*values: Any) -> bool:
    return has_torch_function(values)


_has_torch_function = has_torch_function
has_torch_function_unary = _has_torch_function_unary = _has_torch_function_variadic = has_torch_function_variadic


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Any], Any]:
    """Makes a function overridable by the arguments that `dispatcher`, of the same signature, picks out."""

    def decorate(func: Any) -> Any:
        @functools.wraps(func)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(wrapper, relevant, *args, **kwargs)
            return func(*args, **kwargs)

        return wrapper

    return decorate


def is_tensor_like(inp: object) -> bool:
    return hasattr(type(inp), "__torch_function__")


@functools.cache
def get_default_nowrap_functions() -> set[Any]:
    """The getters of tensors that another tensor holds, whose identity must survive."""
    return {vars(Tensor)[name].__get__ for name in ("_base", "grad", "_grad")}


def _as_class(value: Any, cls: type) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else _C._as_subclass(value, cls)
    if isinstance(value, (tuple, list)) and any(isinstance(item, (Tensor, tuple, list)) for item in value):
        return type(value)([_as_class(item, cls) for item in value])
    return value


def _keep_class(cls: type, func: Any, types: Iterable[type], args: Any, kwargs: Any) -> Any:
    """`Tensor.__torch_function__`: the results of a subclass are of that subclass."""
    if not all(issubclass(cls, other) for other in types):
        return NotImplemented
    result = _C._disabled_torch_function_impl(func, types, args, kwargs)
    return result if func in get_default_nowrap_functions() else _as_class(result, cls)


@functools.cache
def _public_callables() -> dict[Any, tuple[Any, str]]:
    """Each overridable callable's namespace and name. One that has several names gets the one it calls itself."""
    found: dict[Any, tuple[Any, str]] = {}
    for path in ("Tensor", "", "nn.functional", "linalg", "special", "fft"):
        namespace: Any = functools.reduce(getattr, filter(None, path.split(".")), torch)
        for name in dir(namespace):
            member, full_name = getattr(namespace, name), ".".join(filter(None, ("torch", path, name)))
            if isinstance(
                member, (_C.operator_function, _C.operator_method, _C.overridable_function, _C.overridable_builtin)
            ):
                if member not in found or path == "nn.functional":
                    found[member] = namespace, full_name
            elif namespace is Tensor and hasattr(member, "__set__"):
                found[member.__get__] = namespace, f"{full_name}.__get__"
                found[member.__set__] = namespace, f"{full_name}.__set__"
            elif namespace is Tensor and getattr(member, "__objclass__", None) is Tensor:
                found[member] = namespace, full_name
    return found


def resolve_name(f: Any) -> str | None:
    """The name under which a function that `__torch_function__` received is public, such as "torch.Tensor.add"."""
    if isinstance(f, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return str(f)
    return _public_callables().get(f, (None, None))[1]


def get_overridable_functions() -> dict[Any, list[Any]]:
    grouped: dict[Any, list[Any]] = {}
    for function, (namespace, _) in _public_callables().items():
        grouped.setdefault(namespace, []).append(function)
    return grouped


def is_tensor_method_or_property(func: Any) -> bool:
    return _public_callables().get(func, (None, None))[0] is Tensor
