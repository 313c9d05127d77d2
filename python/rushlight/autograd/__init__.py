"""Automatic differentiation."""

from __future__ import annotations

from rushlight import _C
from rushlight._C import Tensor
from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from . import function as function
    from . import graph as graph
    from ._gradcheck import gradcheck as gradcheck
    from ._gradcheck import gradgradcheck as gradgradcheck
    from .function import Function as Function

    Tensors = Tensor | Sequence[Tensor]
    Gradients = Tensor | Sequence[Tensor | None] | None

__all__ = ["backward", "grad"]


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    if tensors is None:
        return ()
    if hasattr(tensors, "ownership_token"):  # A `graph.GradientEdge`.
        return (_C._tensor_on_edge(tensors.node, tensors.output_nr),)
    items = tuple(tensors.values() if isinstance(tensors, dict) else tensors)
    for item in items:
        if isinstance(item, tuple):
            return tuple(_as_tuple(each)[0] if hasattr(each, "ownership_token") else each for each in items)
    return items


@_C._overridable
def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Gradients = None,
    inputs: Tensors | Mapping[str, Tensor] | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `grad` of the leaves that they depend on, or of `inputs` alone.

    `grad_tensors` weighs each of `tensors`, and may be left out for those with one element.
    """
    targets = _as_tuple(inputs)
    if inputs is not None and not targets:
        raise RuntimeError("`inputs` argument to `backward()` cannot be empty.")
    seeds = _as_tuple(grad_variables if grad_tensors is None else grad_tensors)
    retains = create_graph if retain_graph is None else retain_graph
    _C._run_backward(_as_tuple(tensors), seeds, targets, bool(retains), bool(create_graph), True)


@_C._overridable
def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Returns the gradients of `outputs` with respect to `inputs`, and leaves every `grad` as it is.

    An input that the outputs do not depend on is an error; with `allow_unused` its gradient is None, and with
    `materialize_grads` zeros. With `is_grads_batched`, the first dimension of `grad_outputs` numbers several passes.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True, but got: False.")
    roots, targets, seeds = _as_tuple(outputs), _as_tuple(inputs), _as_tuple(grad_outputs)
    retains = bool(create_graph if retain_graph is None else retain_graph)
    if is_grads_batched:
        gradients = _batched_grad(roots, targets, seeds, retains, bool(create_graph))
    else:
        gradients = _C._run_backward(roots, seeds, targets, retains, bool(create_graph), False)
    if materialize_grads:
        zeros_like = _C._VariableFunctions.zeros_like
        pairs = zip(gradients, targets, strict=True)
        gradients = tuple(zeros_like(x, requires_grad=bool(create_graph)) if g is None else g for g, x in pairs)
    elif not allow_unused:
        for index, gradient in enumerate(gradients):
            if gradient is None:
                raise RuntimeError(
                    f"The differentiated Tensor at index {index} appears to not have been used in the graph. "
                    "Set allow_unused=True if this is the desired behavior."
                )
    return dict(zip(inputs, gradients, strict=True)) if isinstance(inputs, dict) else gradients


def _batched_grad(
    roots: tuple[Tensor, ...], targets: tuple[Tensor, ...], seeds: tuple[Any, ...], retains: bool, creates: bool
) -> tuple[Any, ...]:
    count = next((len(seed) for seed in seeds if seed is not None), 0)
    if count == 0:
        raise RuntimeError("is_grads_batched=True needs grad_outputs with a first dimension that is not empty")
    from rushlight.func import vmap

    found: list[Tensor | None] = []

    def run(*own_seeds: Any) -> list[Tensor]:
        found.extend(_C._run_backward(roots, own_seeds, targets, retains, creates, False))
        return [gradient for gradient in found if gradient is not None]

    batches = iter(vmap(run, tuple(None if seed is None else 0 for seed in seeds))(*seeds))
    return tuple(None if gradient is None else next(batches) for gradient in found)


lazy_exports(
    globals(),
    {
        "anomaly_mode": ["detect_anomaly", "set_detect_anomaly"],
        "function": ["Function"],
        "grad_mode": ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled", "set_multithreading_enabled"],
        "_gradcheck": ["gradcheck", "gradgradcheck"],
        "rushlight.profiler": [
            "DeviceType",
            "ProfilerActivity",
            "_disable_profiler",
            "_profiler_enabled",
            "kineto_available",
        ],
        "variable": ["Variable"],
    },
    submodules=["anomaly_mode", "forward_ad", "function", "functional", "grad_mode", "graph", "profiler", "variable"],
)
