"""Calling a module that has hooks. Loaded when the first such module is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules import module as shared
from rushlight.nn.modules.utils import _warn

Gradients = tuple[Any, ...]


def call_with_hooks(module: shared.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    pending = [*shared._global_forward_hooks.items(), *module._forward_hooks.items()]
    result = None

    def run_forward_hook(key: int, hook: Callable[..., Any]) -> Any:
        with_kwargs = key in module._forward_hooks_with_kwargs or key in shared._global_forward_hooks_with_kwargs
        replacement = hook(module, args, kwargs, result) if with_kwargs else hook(module, args, result)
        return result if replacement is None else replacement

    try:
        for key, hook in (*shared._global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()):
            args, kwargs = _run_pre_hook(module, key, hook, args, kwargs)

        full_hooks, node_hooks = module._get_backward_hooks()
        pre_hooks = module._get_backward_pre_hooks()
        taps = GradientTaps(module, full_hooks, pre_hooks) if full_hooks or pre_hooks else None
        if taps:
            args = taps.tap_inputs(args)

        result = module.forward(*args, **kwargs)

        # Read again, since a pre-hook or `forward` may have added or removed some.
        pending = [*shared._global_forward_hooks.items(), *module._forward_hooks.items()]
        while pending:
            result = run_forward_hook(*pending.pop(0))
    except Exception:
        for key, hook in pending:
            if key in module._forward_hooks_always_called or key in shared._global_forward_hooks_always_called:
                try:
                    result = run_forward_hook(key, hook)
                except Exception as error:
                    _warn(f"a forward hook with always_call=True raised while another error was in flight: {error}")
        raise

    if taps:
        result = taps.tap_outputs(result)
    if node_hooks:
        _hook_last_node(module, result, node_hooks)
    return result


def _run_pre_hook(module: shared.Module, key: int, hook: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    if key not in module._forward_pre_hooks_with_kwargs:
        new = hook(module, args)
        return (args if new is None else new if isinstance(new, tuple) else (new,)), kwargs
    new = hook(module, args, kwargs)
    if new is None:
        return args, kwargs
    if not (isinstance(new, tuple) and len(new) == 2):
        raise RuntimeError(f"forward pre-hook must return None or a tuple of (new_args, new_kwargs), but got {new}.")
    return new


def _hook_last_node(module: shared.Module, result: Any, hooks: list[Any]) -> None:
    """The deprecated kind of backward hook, which sees only the operator that made the first output."""
    while not isinstance(result, Tensor):
        result = next(v for v in result.values() if isinstance(v, Tensor)) if isinstance(result, dict) else result[0]
    if result.grad_fn is not None:
        for hook in hooks:
            result.grad_fn.register_hook(shared._WrappedHook(hook, module))


class BackwardHookFunction(torch.autograd.Function):
    """The identity, whose gradients go through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        return None, *ctx.callback(gradients)


class GradientTaps:
    """Runs the full backward hooks of one call, by tapping the gradients of its outputs and then of its inputs."""

    def __init__(self, module: shared.Module, hooks: list[Any], pre_hooks: list[Any]) -> None:
        self.module, self.hooks, self.pre_hooks = module, hooks, pre_hooks
        self.grad_output: Gradients | None = None

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = self._tap(args, self._on_input_gradients)
        self.input_count, self.inputs_tapped = len(args), tapped is not args
        return tapped

    def tap_outputs(self, result: Any) -> Any:
        if isinstance(result, tuple):
            tapped = self._tap(result, self._on_output_gradients)
            return type(result)(*tapped) if hasattr(result, "_fields") else type(result)(tapped)
        if not isinstance(result, Tensor):
            _warn(f"For backward hooks to be called, module output should be a Tensor or a tuple, not {type(result)}")
        return self._tap((result,), self._on_output_gradients)[0]

    @staticmethod
    def _tap(values: tuple[Any, ...], on_gradients: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
        places = [i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
        if not places or not torch.is_grad_enabled():
            return values
        count = len(values)

        def callback(gradients: Gradients) -> Gradients:
            by_place = dict(zip(places, gradients, strict=True))
            replaced = on_gradients(tuple(by_place.get(i) for i in range(count)))
            return tuple(replaced[i] for i in places)

        tapped = dict(zip(places, BackwardHookFunction.apply(callback, *(values[i] for i in places)), strict=True))
        return tuple(tapped.get(i, value) for i, value in enumerate(values))

    def _on_output_gradients(self, grad_output: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grad_output = _replacement(grad_output, hook(self.module, grad_output), "Backward pre hook", "grad_output")
        self.grad_output = grad_output
        # With no input that needs a gradient, the other tap never fires.
        if not self.inputs_tapped and any(g is not None for g in self._on_input_gradients((None,) * self.input_count)):
            raise RuntimeError("Backward hook for Modules where no input requires gradient should return None")
        return grad_output

    def _on_input_gradients(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is not None:  # A higher derivative may reach the inputs without passing the outputs.
            for hook in self.hooks:
                new = hook(self.module, grad_input, grad_output)
                grad_input = _replacement(grad_input, new, "Backward hook", "grad_input")
        return grad_input


def _replacement(old: Gradients, new: Any, hook: str, what: str) -> Gradients:
    if new is None:
        return old
    if len(new) != len(old):
        raise RuntimeError(f"{hook} returned an invalid number of {what}, got {len(new)}, but expected {len(old)}")
    return tuple(new)
