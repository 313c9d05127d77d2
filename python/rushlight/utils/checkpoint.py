"""Activation checkpointing: keep a function's inputs, and run it again when backward needs what it computed."""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import rushlight as torch
from rushlight._lazy import lazy_exports
from rushlight.amp.autocast_mode import as_it_is_now
from rushlight.autograd.graph import saved_tensors_hooks

__all__ = ["CheckpointError", "CheckpointFunction", "checkpoint", "checkpoint_sequential", "noop_context_fn"]

_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(RuntimeError):
    """The second run of a function did not save the tensors that the first one did."""


def noop_context_fn() -> _Contexts:
    return contextlib.nullcontext(), contextlib.nullcontext()


def get_device_states(*args: Any) -> tuple[list[int], list[torch.Tensor]]:
    """The GPUs that the arguments are on, and their generators' states."""
    from rushlight.utils._pytree import tree_leaves

    gpus = sorted({leaf.get_device() for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor) and leaf.is_cuda})
    return gpus, [torch.cuda.get_rng_state(gpu) for gpu in gpus]


def set_device_states(devices: list[int], states: list[torch.Tensor], *, device_type: str | None = None) -> None:
    for gpu, state in zip(devices, states, strict=True):
        torch.cuda.set_rng_state(state, gpu)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], _Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Returns `function(*args, **kwargs)`, and trades the memory of its intermediate results for a second run.

    With `use_reentrant=False` the graph is recorded as usual, and only its saved tensors are dropped. The older
    way, which is the default, records nothing at first and runs a nested backward; it needs an input that requires
    a gradient, and does not work under `autograd.grad`. `context_fn` gives a context for each of the two runs.
    """
    if use_reentrant is None or use_reentrant:
        if kwargs:
            raise ValueError(f"Unexpected keyword arguments: {','.join(kwargs)}")
        if context_fn is not noop_context_fn or debug:
            raise ValueError("Passing `context_fn` or `debug` is only supported when use_reentrant=False.")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be one of ['default', 'none'], but got {determinism_check}")

    first_context, second_context = context_fn()
    if not torch.is_grad_enabled():
        with first_context:
            return function(*args, **kwargs)

    rng_state = _rng_states() if preserve_rng_state else []
    inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
    versions, autocasts = _versions(inputs), _autocasts()

    def run_again() -> None:
        if _versions(inputs) != versions:
            raise RuntimeError("an input of a checkpointed function has been modified by an inplace operation")
        with _replaying(rng_state, autocasts), second_context:
            function(*args, **kwargs)

    region = _Region(run_again, early_stop=early_stop, compare=determinism_check == "default")
    with saved_tensors_hooks(region.pack, region.unpack), first_context:
        return function(*args, **kwargs)


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values, with a new leaf in the place of each tensor. Libraries build checkpoints of their own with it."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, torch.Tensor) else x for x in inputs)


def check_backward_validity(inputs: Iterable[Any]) -> None:
    if not any(value.requires_grad for value in inputs if isinstance(value, torch.Tensor)):
        warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=2)


def _versions(tensors: list[torch.Tensor]) -> list[int]:
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _autocasts() -> tuple[Any, Any]:
    return as_it_is_now("cpu"), as_it_is_now("cuda")


def _rng_states() -> list[tuple[torch.Generator, torch.Tensor]]:
    return [(generator, generator.get_state()) for generator in torch.random.default_generators()]


@contextlib.contextmanager
def _replaying(rng_states: list[tuple[torch.Generator, torch.Tensor]], autocasts: tuple[Any, Any]) -> Iterator[None]:
    with torch.random.fork_rng(enabled=bool(rng_states)), torch.enable_grad(), autocasts[0], autocasts[1]:
        for generator, state in rng_states:
            generator.set_state(state)
        yield


def _describe(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.dtype, tensor.device


class _Slot:
    """What a node holds in the place of a saved tensor. It is full only between a second run and the node's turn."""

    __slots__ = ("__weakref__", "description", "tensor", "version")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.description = _describe(tensor)
        self.tensor: torch.Tensor | None = None
        self.version = 0


class _Finished(BaseException):
    """Abandons a second run once it has saved everything, past any `except Exception` in the user's code."""


class _Region:
    """One call of a checkpointed function. The n-th tensor that the second run saves fills the n-th slot."""

    def __init__(self, run_again: Callable[[], None], *, early_stop: bool, compare: bool) -> None:
        self._run_again = run_again
        self._early_stop = early_stop
        self._compare = compare
        self._slots: list[weakref.ref[_Slot]] = []

    def pack(self, tensor: torch.Tensor) -> _Slot:
        slot = _Slot(tensor)
        self._slots.append(weakref.ref(slot))
        return slot

    def unpack(self, slot: _Slot) -> torch.Tensor:
        if slot.tensor is None:
            self._fill_slots()
        tensor, slot.tensor = slot.tensor, None
        assert tensor is not None
        if tensor._version != slot.version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an inplace operation, "
                f"inside a checkpointed function: {slot.description}"
            )
        return tensor

    def _fill_slots(self) -> None:
        count = 0

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            nonlocal count
            slot = self._slots[count]() if count < len(self._slots) else None
            count += 1
            tensor = tensor.detach()
            if slot is not None:
                if self._compare and _describe(tensor) != slot.description:
                    raise CheckpointError(
                        "Recomputed values have different metadata than during the forward pass: "
                        f"saved tensor {count - 1} was {slot.description}, and is now {_describe(tensor)}"
                    )
                slot.tensor, slot.version = tensor, tensor._version
            if self._early_stop and count == len(self._slots):
                raise _Finished
            return tensor

        with contextlib.suppress(_Finished), saved_tensors_hooks(keep, lambda tensor: tensor):
            self._run_again()
        if count != len(self._slots):
            raise CheckpointError(
                "A different number of tensors was saved during the original forward and recomputation: "
                f"{len(self._slots)}, then {count}"
            )


class CheckpointFunction(torch.autograd.Function):
    """The re-entrant kind of checkpoint."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        ctx.function, ctx.autocasts = function, _autocasts()
        ctx.rng_state = _rng_states() if preserve_rng_state else []
        ctx.constants = {place: value for place, value in enumerate(args) if not isinstance(value, torch.Tensor)}
        ctx.save_for_backward(*(value if isinstance(value, torch.Tensor) else None for value in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        args = [
            ctx.constants[place] if tensor is None else tensor.detach().requires_grad_(tensor.requires_grad)
            for place, tensor in enumerate(ctx.saved_tensors)
        ]
        with _replaying(ctx.rng_state, ctx.autocasts):
            outputs = ctx.function(*args)
        pairs = [
            (output, grad)
            for output, grad in zip(outputs if isinstance(outputs, tuple) else (outputs,), grads, strict=True)
            if isinstance(output, torch.Tensor) and output.requires_grad
        ]
        if not pairs:
            raise RuntimeError("none of output has requires_grad=True, this checkpoint() is not necessary")
        torch.autograd.backward([output for output, _ in pairs], [grad for _, grad in pairs])
        return None, None, *(value.grad if isinstance(value, torch.Tensor) else None for value in args)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Runs `functions` one after another, in `segments` pieces. Each piece but the last is a checkpoint."""
    steps = list(functions)
    length = len(steps) // segments

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    for segment in range(segments - 1):
        input = checkpoint(run, segment * length, (segment + 1) * length, input, use_reentrant=use_reentrant, **kwargs)
    return run((segments - 1) * length, len(steps), input)


lazy_exports(
    globals(),
    {
        "rushlight.utils._selective_checkpoint": [
            "CheckpointPolicy",
            "SelectiveCheckpointContext",
            "create_selective_checkpoint_contexts",
        ]
    },
)
