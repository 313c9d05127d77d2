"""`autograd.Function` and custom operators inside transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight as torch
from rushlight._C import Tensor
from rushlight.autograd import function as autograd_function
from rushlight.autograd.function import Function, FunctionCtx
from rushlight.func._batching import check_written, highest_level, loop
from rushlight.func._levels import Level, batch_of, is_at, outside, sample_of, state, within
from rushlight.func._tangents import following, gated, has_tangent, modes
from rushlight.func._vmap import per_leaf
from rushlight.library._overload import CustomOverload
from rushlight.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


def _run_own_rule(rule: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], level: Level) -> Any:
    in_dims = tree_map(lambda x: 0 if is_at(x, level) else None, args)
    batches = tree_map(lambda x: batch_of(x, level) if is_at(x, level) else x, args)
    with outside(level):
        result = rule(VmapInfo(level.batch_size, level.randomness), in_dims, *batches, **kwargs)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("Expected the vmap staticmethod to have two returns, an output and out_dims")
    outputs, spec = tree_flatten(result[0])
    dims = per_leaf(result[1], spec)
    if dims is None:
        raise RuntimeError("The vmap staticmethod returned an incompatible (output, out_dims) tuple")
    pairs = zip(outputs, dims, strict=True)
    samples = [x if dim is None or x is None else sample_of(x.movedim(dim, 0), level) for x, dim in pairs]
    return tree_unflatten(samples, spec)


class _Context(FunctionCtx):
    """The `ctx` that a user's Function sees, while a `_Proxy` has the real one."""

    saved_tensors: tuple[Any, ...]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _run_forward(function: type[Function], ctx: _Context, args: tuple[Any, ...]) -> Any:
    if function.setup_context is Function.setup_context:
        return function.forward(ctx, *args)
    output = function.forward(*args)
    function.setup_context(ctx, args, output)
    return output


def _backward_of(function: type[Function]) -> Callable[..., Any]:
    return function.backward if function.vjp is Function.vjp else function.vjp


class _Proxy(Function):
    """Runs another Function, which is its first argument, and keeps what that one saves for either mode."""

    generate_vmap_rule = True

    @staticmethod
    def keep(ctx: Any, inner: _Context, convert: Callable[[Any], Any]) -> None:
        for_backward, for_forward = inner.to_save, inner.saved_for_forward or ()
        ctx.backward_count = len(for_backward)
        saved = [convert(x) for x in (*for_backward, *for_forward)]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.mark_dirty(*map(convert, inner.dirty_tensors))
        ctx.mark_non_differentiable(*map(convert, inner.non_differentiable))
        ctx.set_materialize_grads(inner.materialize_grads)
        inner.to_save = inner.dirty_tensors = inner.non_differentiable = ()
        inner.saved_for_forward = None
        ctx.attributes = vars(inner)

    @staticmethod
    def restore(ctx: Any, is_forward: bool, convert: Callable[[int, Any], Any]) -> _Context:
        inner = _Context()
        saved = [convert(index, x) for index, x in enumerate(ctx.saved_tensors)]
        vars(inner).update(ctx.attributes)
        inner.saved_tensors = tuple(saved[ctx.backward_count :] if is_forward else saved[: ctx.backward_count])
        return inner


class _Mapped(_Proxy):
    """The rule that `generate_vmap_rule` asks for: `vmap` of forward, of backward and of jvp."""

    @staticmethod
    def forward(ctx: Any, call: tuple[type[Function], Level, tuple[Any, ...]], *batches: Any) -> Any:
        function, level, args = call
        ctx.function, ctx.info = function, (level.batch_size, level.randomness)
        ctx.is_batched = [is_at(x, level) for x in args]
        inner = _Context()
        inner.needs_input_grad = ctx.needs_input_grad[1:]
        with within(level):
            output = _run_forward(function, inner, args)
            outputs = _as_tuple(output)
            # Every output is batched, so that each sample has its own gradient.
            wholes = {id(x): batch_of(x, level) for x in outputs if isinstance(x, Tensor)}
        saved = (*inner.to_save, *(inner.saved_for_forward or ()))
        ctx.is_saved_batched = [is_at(x, level) or id(x) in wholes for x in saved]
        _Proxy.keep(ctx, inner, lambda x: wholes.get(id(x), x._batch if is_at(x, level) else x))
        ctx.batched_attributes = {key: x._batch for key, x in vars(inner).items() if is_at(x, level)}
        results = tuple(wholes.get(id(x), x) for x in outputs)
        return results if isinstance(output, tuple) else results[0]

    @staticmethod
    def resume(ctx: Any, is_forward: bool, level: Level) -> _Context:
        inner = _Proxy.restore(ctx, is_forward, lambda i, x: sample_of(x, level) if ctx.is_saved_batched[i] else x)
        vars(inner).update({key: sample_of(x, level) for key, x in ctx.batched_attributes.items()})
        return inner

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        with within(level := Level(*ctx.info)):
            samples = [None if grad is None else sample_of(grad, level) for grad in grads]
            results = _as_tuple(_backward_of(ctx.function)(_Mapped.resume(ctx, False, level), *samples))
            batches = [None if x is None else batch_of(x, level) for x in results]
        shared = [index for index, is_batched in enumerate(ctx.is_batched) if not is_batched]
        return None, *(x.sum(0) if x is not None and index in shared else x for index, x in enumerate(batches))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        with within(level := Level(*ctx.info)):
            pairs = zip(tangents, ctx.is_batched, strict=True)
            samples = [sample_of(x, level) if is_batched and x is not None else x for x, is_batched in pairs]
            results = _as_tuple(ctx.function.jvp(_Mapped.resume(ctx, True, level), *samples))
            return tuple(None if x is None else batch_of(x, level) for x in results)


def _zeros_maker(value: Any) -> Callable[[], Tensor] | None:
    if not isinstance(value, Tensor):
        return None
    return functools.partial(torch.zeros, value.shape, dtype=value.dtype, device=value.device)


class _Transpose(Function):
    """A linear function that is only there to be differentiated, and whose backward is `push`."""

    @staticmethod
    def forward(ctx: Any, push: Callable[..., Any], zeros: list[Any], *weights: Any) -> Any:
        ctx.push = push
        return tuple(None if make is None else make() for make in zeros)

    @staticmethod
    def backward(ctx: Any, *tangents: Any) -> Any:
        return None, None, *ctx.push(tangents)


class _WithTangents(_Proxy):
    """Leads the tangents of `func.jvp` through a Function's own `jvp`, instead of through its backward twice."""

    @staticmethod
    def forward(ctx: Any, function: type[Function], *args: Any) -> Any:
        ctx.function, ctx.zeros = function, [_zeros_maker(x) for x in args]
        inner = _Context()
        inner.needs_input_grad = ctx.needs_input_grad[1:]
        output = _run_forward(function, inner, args)
        _Proxy.keep(ctx, inner, lambda x: x)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        inner = _Proxy.restore(ctx, modes.is_transposing, lambda _, x: x)
        if not modes.is_transposing:
            return None, *_as_tuple(_backward_of(ctx.function)(inner, *grads))
        function, is_wanted = ctx.function, [grad is not None for grad in grads]

        def push(tangents: tuple[Any, ...]) -> list[Any]:
            pairs = zip(_as_tuple(function.jvp(inner, *tangents)), is_wanted, strict=True)
            return [tangent if wanted else None for tangent, wanted in pairs]

        with following(()):
            return None, *autograd_function._apply(_Transpose, (push, ctx.zeros, *grads))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        return ctx.function.jvp(_Proxy.restore(ctx, True, lambda _, x: x), *tangents)


def _apply_with_tangents(function: type[Function], args: tuple[Any, ...]) -> Any:
    if not any(map(has_tangent, args)):
        with following(()):
            return autograd_function._apply(function, args)
    records = torch.is_grad_enabled()
    with torch.enable_grad():
        args = args if records else tuple(gated(x) if isinstance(x, Tensor) else x for x in args)
        with following(()):
            return autograd_function._apply(_WithTangents, (function, *args))


def _apply(function: type[Function], args: tuple[Any, ...]) -> Any:
    level = highest_level(tree_leaves(args[1:] if function is _Mapped else args)) if state.levels else None
    if level is None:
        return _apply_with_tangents(function, args) if modes.markers else autograd_function._apply(function, args)
    has_own_rule = function.vmap is not Function.vmap
    if has_own_rule == function.generate_vmap_rule:
        problem = "has both generate_vmap_rule=True and an overridden vmap staticmethod"
        problem = problem if has_own_rule else "does not have vmap support: set generate_vmap_rule, or define vmap()"
        raise RuntimeError(f"You tried to vmap over {function.__name__}, but it {problem}")
    if has_own_rule:
        return _run_own_rule(function.vmap, args, {}, level)
    with outside(level):
        batches = [batch_of(x, level) if is_at(x, level) else x for x in args]
        output = _apply(_Mapped, ((function, level, args), *batches))
    samples = tuple(sample_of(x, level) if isinstance(x, Tensor) else x for x in _as_tuple(output))
    return samples if isinstance(output, tuple) else samples[0]


def _call_custom(op: CustomOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    level = highest_level((*args, *kwargs.values())) if state.levels else None
    if level is None:
        return NotImplemented
    if op._vmap is not None:
        return _run_own_rule(op._vmap, args, kwargs, level)
    arguments = op._schema.arguments
    named = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    written = [argument.name for argument in arguments if argument.is_write]
    check_written(op.name(), (named[name] for name in written), level)
    return loop(op.name(), lambda own: op._call((), own), named, written, level)


autograd_function._transformed_apply = _apply
CustomOverload._batched_call = staticmethod(_call_custom)
