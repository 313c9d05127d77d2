"""Operators written in Python, with a derivative and a rule for meta tensors of their own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as torch

__all__ = ["CustomOpDef", "custom_op", "register_autograd", "register_fake"]

_Function = Callable[..., Any]
_operators: dict[str, CustomOpDef] = {}


class CustomOpDef:
    """What `custom_op` returns. Autograd sees one step, and not the operators inside it."""

    def __init__(self, name: str, function: _Function) -> None:
        functools.update_wrapper(self, function)
        self._name = name
        self._kernel = function
        self._signature = inspect.signature(function)
        self._fake: _Function | None = None
        self._backward: _Function | None = None
        self._setup_context: _Function | None = None

    def register_fake(self, fn: _Function, /) -> _Function:
        self._fake = fn
        return fn

    def register_autograd(self, backward: _Function, /, *, setup_context: _Function | None = None) -> None:
        self._backward, self._setup_context = backward, setup_context

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return _Call.apply(self, bound.kwargs, *bound.args)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._name})>"


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: CustomOpDef, keywords: dict[str, Any], *args: Any) -> Any:
        is_meta = any(isinstance(value, torch.Tensor) and value.is_meta for value in args)
        output = (operator._fake if is_meta and operator._fake else operator._kernel)(*args, **keywords)
        ctx.operator = operator
        if operator._setup_context is not None:
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            operator._setup_context(ctx=_Context(ctx), inputs=args, output=output, **extra)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if ctx.operator._backward is None:
            raise RuntimeError(
                f"Trying to backward through {ctx.operator._name} but no autograd formula was registered"
            )
        results = ctx.operator._backward(_Context(ctx), *grads)
        return None, None, *(results if isinstance(results, tuple) else (results,))


class _Context:
    """The context of a `_Call`, without the two arguments that are not the operator's."""

    _ctx: Any

    def __init__(self, ctx: Any) -> None:
        vars(self).update(_ctx=ctx, needs_input_grad=ctx.needs_input_grad[2:])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._ctx, name, value)


def custom_op(
    name: str,
    fn: _Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: object = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Makes `fn` an operator named "namespace::name". Without `fn`, returns a decorator."""
    if name.count("::") != 1:
        raise ValueError(f'expected a name of the form "namespace::name", but got {name!r}')

    def define(function: _Function) -> CustomOpDef:
        _operators[name] = CustomOpDef(name, function)
        return _operators[name]

    return define if fn is None else define(fn)


def _find(op: str | CustomOpDef) -> CustomOpDef:
    if isinstance(op, CustomOpDef):
        return op
    if op not in _operators:
        raise RuntimeError(f"operator {op} does not exist")
    return _operators[op]


def register_fake(op: str | CustomOpDef, func: _Function | None = None, /, *, lib: object = None) -> Any:
    """Gives the operator its rule for meta tensors. Without `func`, returns a decorator."""
    register = _find(op).register_fake
    return register if func is None else register(func)


def register_autograd(
    op: str | CustomOpDef, backward: _Function, /, *, setup_context: _Function | None = None, lib: object = None
) -> None:
    """Gives the operator its derivative. `setup_context(ctx, inputs, output)` saves what `backward` needs."""
    _find(op).register_autograd(backward, setup_context=setup_context)
