"""Both modes of differentiation, on the ordinary autograd graph.

Each call differentiates with respect to new aliases of its arguments, so nested calls cannot confuse their
perturbations. Inside `vmap` the aliases are repeated for every sample. Samples do not affect each other, so one plain
backward pass over the whole batch then gives each its own gradient.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor
from rushlight.func._levels import batch_of, debug_unwrap, only_levels, sample_of, state
from rushlight.func._tangents import following, modes, transposing
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_map_only, tree_unflatten

_numbers = itertools.count()


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _records() -> bool:
    return torch.is_grad_enabled() or bool(modes.markers)


def flatten_tensors(tree: Any, requirement: str) -> tuple[list[Tensor], TreeSpec]:
    leaves, spec = tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{requirement}, got {type(leaf)}")
    return leaves, spec


class Recording:
    """One run of a function, with the graph that leads from its arguments to its outputs."""

    def __init__(
        self, name: str, func: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool, is_forward: bool = False
    ) -> None:
        self._number = next(_numbers)
        self._levels = state.levels
        self._name = name
        self.primals, self.input_spec = flatten_tensors(primals, f"{name}: Expected every primal to be a Tensor")
        for level in self._levels:
            level.has_copies = True
        is_recording = _records()
        with torch.inference_mode(False), torch.enable_grad():
            # Adding it changes no value, and makes a copy that the function may write to.
            markers = [self._leaf(torch.tensor(-0.0, device="cpu"))] if is_forward else []
            self._inputs = [self._alias(self._whole(x), is_recording) for x in self.primals]
            versions = [x._version for x in self._inputs]
            arguments = [self._sample(x + markers[0].to(x.dtype) if is_forward else x) for x in self._inputs]
            with following((*modes.markers, *markers)):
                output = func(*tree_unflatten(arguments, self.input_spec))
            if not is_forward and versions != [x._version for x in self._inputs]:
                raise RuntimeError(
                    f"{name}: an argument that is being differentiated was used in an in-place operation"
                )
            if has_aux and not (isinstance(output, tuple) and len(output) == 2):
                raise RuntimeError(f"{name}: output of function f should be a tuple: (output, aux) if has_aux is True")
            self.output: Any = output[0] if has_aux else output
            self._aux: Any = output[1] if has_aux else None
            self.outputs, self.output_spec = flatten_tensors(self.output, f"{name}: Expected f to return only tensors")
            if not self.outputs:
                raise RuntimeError(f"{name}: Expected f to be a function that has non-empty output")
            self._outputs = [self._whole(x) for x in self.outputs]
        self._is_recording = is_recording
        self._is_followed = self._has_outer_history(self._outputs)

    def _whole(self, sample: Tensor) -> Tensor:
        return functools.reduce(batch_of, reversed(self._levels), sample)

    def _sample(self, whole: Tensor) -> Tensor:
        return functools.reduce(sample_of, self._levels, whole)

    def _leaf(self, tensor: Tensor) -> Tensor:
        tensor._transform_number = self._number  # type: ignore[attr-defined]
        return tensor.requires_grad_()

    def _alias(self, whole: Tensor, keeps_history: bool) -> Tensor:
        if keeps_history and whole.requires_grad:
            return whole.view_as(whole)
        if whole.is_inference():
            return self._leaf(whole.clone())
        # Unlike detach(), this keeps a tangent of autograd.forward_ad.
        return self._leaf(whole.clone() if _C._is_in_dual_level() and not whole.requires_grad else whole.detach())

    def _has_outer_history(self, tensors: Sequence[Tensor]) -> bool:
        """Whether an enclosing transform, or the program's own backward(), may want to differentiate these."""
        if not self._is_recording:
            return False
        leaves = _C._leaves_behind(tuple(map(debug_unwrap, tensors)))
        return any(getattr(leaf, "_transform_number", -1) < self._number for leaf in leaves)

    def _released(self, tree: Any) -> Any:
        """Without the history that only this recording had a use for."""
        return tree_map_only(Tensor, lambda x: x if self._has_outer_history([x]) else x.detach(), tree)

    def value(self) -> Any:
        return self._released(self.output)

    def aux(self) -> Any:
        return self._released(self._aux)

    def _differentiate(
        self, outputs: Sequence[Tensor | None], inputs: list[Tensor], seeds: list[Tensor], retains: bool, records: bool
    ) -> list[Tensor | None]:
        """A backward pass over whole batches, which has no business with the levels that they came from."""
        pairs = [(x, seed) for x, seed in zip(outputs, seeds, strict=True) if x is not None and x.requires_grad]
        if not pairs or not inputs:
            return [None] * len(inputs)
        roots, weights = zip(*pairs, strict=True)
        with only_levels(tuple(level for level in state.levels if level not in self._levels)):
            return list(torch.autograd.grad(roots, inputs, weights, retains or records, records, allow_unused=True))

    def _should_record(self, seeds: list[Tensor]) -> bool:
        return _records() and (self._is_followed or any(seed.requires_grad for seed in seeds))

    def _samples(self, results: list[Tensor | None], models: list[Tensor]) -> list[Tensor]:
        pairs = zip(results, models, strict=True)
        return [torch.zeros_like(model) if whole is None else self._sample(whole) for whole, model in pairs]

    def pull_back(self, cotangents: list[Tensor], retains: bool = True, records: bool | None = None) -> list[Tensor]:
        seeds = [self._whole(x) for x in cotangents]
        records = self._should_record(seeds) if records is None else records
        return self._samples(self._differentiate(self._outputs, self._inputs, seeds, retains, records), self.primals)

    @functools.cached_property
    def _transposed(self) -> tuple[list[Tensor], list[Tensor | None]]:
        """Stand-ins for the cotangents, and the gradients as a linear function of them."""
        with torch.inference_mode(False), torch.enable_grad(), transposing():
            weights = [self._leaf(torch.zeros_like(x)) if x.requires_grad else x for x in self._outputs]
            return weights, self._differentiate(self._outputs, self._inputs, weights, True, True)

    def push_forward(self, tangents: list[Tensor], strict: bool = False) -> list[Tensor]:
        """The backward pass of the backward pass, which multiplies by the Jacobian itself."""
        weights, gradients = self._transposed
        seeds = [self._whole(x) for x in tangents]
        wanted = [x for x in weights if x.requires_grad]
        found = iter(self._differentiate(gradients, wanted, seeds, True, self._should_record(seeds)))
        results = [next(found) if x.requires_grad else None for x in weights]
        if strict and any(result is None for result in results):
            raise RuntimeError(f"{self._name}: The output of f is independent of the inputs, which strict=True forbids")
        return self._samples(results, self.outputs)


def select_arguments(
    func: Callable[..., Any], argnums: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """`func` as a function of the arguments at `argnums` alone, and those arguments."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers:
        raise RuntimeError("argnums must be non-empty")
    for number in numbers:
        if not isinstance(number, int):
            raise RuntimeError(f"argnums must be int or Tuple[int, ...], got: {type(number)}")
        if not -len(args) <= number < len(args):
            raise RuntimeError(f"Got argnum={number}, but only {len(args)} positional inputs")
    places = [number % len(args) for number in numbers]
    if len(set(places)) < len(places):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")

    def partial(*selected: Any) -> Any:
        replaced = dict(zip(places, selected, strict=True))
        return func(*(replaced.get(place, value) for place, value in enumerate(args)), **kwargs)

    return partial, tuple(args[place] for place in places)


def _gradient(func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> tuple[Any, Recording]:
    name = "grad_and_value(f)(*args)"
    recording = Recording(name, *select_arguments(func, argnums, args, kwargs), has_aux)
    output = recording.output
    if not isinstance(output, Tensor):
        raise RuntimeError(f"{name}: Expected f(*args) to return a Tensor, got {type(output)}")
    if output.dim() != 0:
        raise RuntimeError(f"{name}: Expected f(*args) to return a scalar Tensor, got tensor with {output.dim()} dims")
    if output.is_complex():
        raise RuntimeError("grad can be implicitly created only for real scalar outputs")
    one = torch.ones((), dtype=output.dtype, device=output.device)
    # The program may still want to differentiate aux, which can share a part of this graph.
    gradients = tree_unflatten(recording.pull_back([one], retains=has_aux), recording.input_spec)
    return gradients if isinstance(argnums, tuple) else gradients[0], recording


def grad(func: Callable[..., Any], argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar `func` with respect to the arguments at `argnums`.

    With `has_aux`, `func` returns `(output, aux)`, and the new function `(gradient, aux)`.
    """

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, recording = _gradient(func, argnums, has_aux, args, kwargs)
        return (result, recording.aux()) if has_aux else result

    return gradient


def grad_and_value(func: Callable[..., Any], argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `grad`, but the new function returns the gradient and what `func` returned."""

    @functools.wraps(func, updated=())
    def gradient_and_value(*args: Any, **kwargs: Any) -> Any:
        result, recording = _gradient(func, argnums, has_aux, args, kwargs)
        return result, (recording.value(), recording.aux()) if has_aux else recording.value()

    return gradient_and_value


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from cotangents of that to a tuple of the primals' gradients."""
    recording = Recording("vjp(f, *primals)", func, primals, has_aux)
    for output in recording.outputs:
        if not _is_inexact(output):
            raise RuntimeError(f"vjp(f, ...): All outputs of f must be floating-point or complex, got {output.dtype}")

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        leaves, spec = flatten_tensors(cotangents, "Expected every cotangent to be a Tensor")
        if spec != recording.output_spec:
            raise RuntimeError(
                "Expected pytree structure of cotangents to be the same as pytree structure of outputs to the "
                f"function: {spec} and {recording.output_spec}"
            )
        _check_shapes("cotangent", leaves, recording.outputs)
        return tree_unflatten(recording.pull_back(leaves, retain_graph, create_graph), recording.input_spec)

    return (recording.value(), pull_back, recording.aux()) if has_aux else (recording.value(), pull_back)


def _check_shapes(kind: str, vectors: list[Tensor], models: list[Tensor]) -> None:
    for vector, model in zip(vectors, models, strict=True):
        if vector.shape != model.shape:
            raise RuntimeError(f"Mismatch in shape: a {kind} has {vector.shape}, but its tensor has {model.shape}")


def _push_tree(recording: Recording, tangents: Any, strict: bool = False) -> Any:
    leaves, spec = flatten_tensors(tangents, "Expected every tangent to be a Tensor")
    if spec != recording.input_spec:
        raise RuntimeError(
            f"Expected primals and tangents to have the same python structure: {recording.input_spec} and {spec}"
        )
    _check_shapes("tangent", leaves, recording.primals)
    leaves = [tangent.to(primal.dtype) for tangent, primal in zip(leaves, recording.primals, strict=True)]
    return tree_unflatten(recording.push_forward(leaves, strict), recording.output_spec)


def jvp(
    func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of `tangents`."""
    name = "jvp(f, primals, tangents)"
    if not isinstance(primals, tuple):
        raise RuntimeError(f"{name}: Expected primals to be a tuple. E.g. it should be valid to call f(*primals)")
    recording = Recording(name, func, primals, has_aux, is_forward=True)
    result = (recording.value(), _push_tree(recording, tangents, strict))
    return (*result, recording.aux()) if has_aux else result


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and a function that gives its derivative in any direction without running it again."""
    recording = Recording("linearize(f, *primals)", func, primals, False, is_forward=True)
    return recording.value(), lambda *tangents: _push_tree(recording, tangents)
