"""Operations whose backward is written in Python."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight._switches import SuppressLayers, tracing

__all__ = ["BackwardCFunction", "Function", "FunctionCtx", "FunctionMeta", "InplaceFunction", "once_differentiable"]


class FunctionCtx:
    """What `forward` tells `backward`, and autograd."""

    needs_input_grad: tuple[bool, ...]
    to_save: tuple[Tensor | None, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    saved_for_forward: tuple[Tensor | None, ...] | None = None
    materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, which raises if one has been written meanwhile."""
        for index, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    f"save_for_backward can only save variables, but argument {index} is of type "
                    f"{type(tensor).__name__}"
                )
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` within `jvp`."""
        self.saved_for_forward = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Names the inputs that `forward` wrote to. It must return them."""
        self.dirty_tensors = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        self.non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an output that has no gradient."""
        self.materialize_grads = bool(value)


class BackwardCFunction(_C._FunctionBase, FunctionCtx):
    """The `ctx` of one call, which is also the `grad_fn` of its outputs."""

    _forward_cls: type[Function]

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self._saved_tensors() if self.saved_for_forward is None else self.saved_for_forward

    saved_variables = saved_tensors
    requires_grad = True

    @property
    def metadata(self) -> Any:
        return self.__dict__.setdefault("_metadata", {})

    @metadata.setter
    def metadata(self, value: Any) -> None:
        self._metadata = value

    def apply(self, *grads: Any) -> Any:
        function = self._forward_cls
        return (function.backward if function.vjp is Function.vjp else function.vjp)(self, *grads)


class FunctionMeta(type):
    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        cls._backward_cls = type(f"{name}Backward", (BackwardCFunction,), {"_forward_cls": cls})


class Function(FunctionCtx, metaclass=FunctionMeta):
    """Subclass it with static `forward` and `backward` methods, and call `apply`.

    Either `forward` takes `ctx` first, or it does not and `setup_context(ctx, inputs, output)` fills the context.
    """

    generate_vmap_rule = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Legacy autograd function with non-static forward method is deprecated: call apply()")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("You must implement the forward function for custom autograd.Function.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        raise NotImplementedError("setup_context is not implemented.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError(
            "You must implement either the backward or vjp method for your custom autograd.Function to use it with "
            "backward mode AD."
        )

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        raise NotImplementedError(
            "You must implement the jvp function for custom autograd.Function to use it with forward mode AD."
        )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> Any:
        """Returns the outputs for whole batches, and their batch dimensions. `generate_vmap_rule` derives it."""
        raise NotImplementedError("To use autograd.Function with vmap, define vmap() or set generate_vmap_rule=True.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        sets_up_apart = cls.setup_context is not Function.setup_context
        if sets_up_apart or kwargs:
            args = _positional(cls.forward, args, kwargs, takes_context=not sets_up_apart)
        if tracing.tracer is not None:
            return tracing.tracer.call_in_python(cls.apply, args)
        return _transformed_apply(cls, args)


def _apply(function: type[Function], args: tuple[Any, ...]) -> Any:
    sets_up_apart = function.setup_context is not Function.setup_context
    ctx = function._backward_cls()
    if _C._is_in_dual_level() and not _C._suppressed_layers() & _C._FORWARD_LAYER:
        with SuppressLayers(_C._FORWARD_LAYER):
            return _run(function, ctx, args, sets_up_apart, pushes_forward=True)
    return _run(function, ctx, args, sets_up_apart, pushes_forward=False)


_transformed_apply = _apply  # `torch.func` puts its own here when it is imported.


def _run(function: type[Function], ctx: Any, args: tuple[Any, ...], sets_up_apart: bool, pushes_forward: bool) -> Any:
    ctx.needs_input_grad = ctx._connect_inputs(args)
    was_enabled = _C._set_grad_enabled(False)
    try:
        output = function.forward(*args) if sets_up_apart else function.forward(ctx, *args)
        if sets_up_apart:
            function.setup_context(ctx, args, output)
    finally:
        _C._set_grad_enabled(was_enabled)
    outputs = output if isinstance(output, tuple) else (output,)
    outputs = ctx._connect_results(args, outputs, ctx.dirty_tensors, ctx.non_differentiable, ctx.to_save)
    if pushes_forward:
        _push_forward(function, ctx, args, outputs)
    # The context must not keep its own outputs.
    ctx.dirty_tensors = ctx.non_differentiable = ctx.to_save = ()
    ctx.saved_for_forward = None
    return outputs if isinstance(output, tuple) else outputs[0]


def _push_forward(function: type[Function], ctx: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    tangents = [_C._tangent_of(x) if isinstance(x, Tensor) else None for x in args]
    if all(tangent is None for tangent in tangents):
        return
    for index, x in enumerate(args):
        if tangents[index] is None and isinstance(x, Tensor) and ctx.materialize_grads:
            tangents[index] = x.new_zeros(x.shape)
    ctx.saved_for_forward = ctx.saved_for_forward or ()
    returned = function.jvp(ctx, *tangents)
    pushed = returned if isinstance(returned, tuple) else (returned,)
    if len(pushed) != len(outputs):
        raise RuntimeError(f"Function's jvp returned {len(pushed)} forward gradients for {len(outputs)} outputs")
    for output, tangent in zip(outputs, pushed, strict=True):
        if tangent is not None and not any(output is other for other in ctx.non_differentiable):
            _C._set_tangent(output, tangent)


def _positional(
    forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], takes_context: bool
) -> tuple[Any, ...]:
    """The arguments in the order of `forward`'s parameters, since `backward` returns a gradient for each in turn."""
    import inspect

    bound = inspect.signature(forward).bind(*[None] * takes_context, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"apply() cannot pass keyword-only arguments to forward(): {', '.join(bound.kwargs)}")
    return bound.args[takes_context:]


class InplaceFunction(Function):
    """An old base class, which adds nothing."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class _Undifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor | None) -> Any:
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that autograd cannot follow, so that a second derivative raises instead of being wrong."""

    @wraps(backward)
    def wrapper(ctx: Any, *grads: Any) -> Any:
        was_enabled = _C._set_grad_enabled(False)
        try:
            result = backward(ctx, *grads)
        finally:
            _C._set_grad_enabled(was_enabled)
        if not was_enabled or not any(isinstance(grad, Tensor) and grad.requires_grad for grad in grads):
            return result
        gradients = result if isinstance(result, tuple) else (result,)
        return _Undifferentiable.apply(*(None if g is None else g.detach().requires_grad_() for g in gradients))

    return wrapper
