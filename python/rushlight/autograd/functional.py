"""Jacobians, Hessians and their products with vectors, for functions from tensors to tensors.

`inputs`, and what `func` returns, are each a tensor or a tuple of them, and the results are nested likewise. A
derivative that is zero because an output does not depend on an input is an error if `strict` is true. The results
can be differentiated further if `create_graph` is true.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight.autograd import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors = tuple[Tensor, ...]


def _as_tensors(values: Any, what: str) -> Tensors:
    tensors = values if isinstance(values, tuple) else (values,)
    for value in tensors:
        if not isinstance(value, Tensor):
            raise TypeError(f"The {what} must be either a Tensor or a tuple of Tensors but got {type(value)}.")
    return tensors


class _Evaluation:
    """One call of `func`, on stand-ins for the inputs that require gradients."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict, self._given = create_graph, strict, inputs
        self.inputs = tuple(
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tensors(inputs, "inputs")
        )
        self._returned = func(*self.inputs)
        self.outputs = _as_tensors(self._returned, "outputs of the user-provided function")

    def pull_back(self, outputs: Tensors, inputs: Tensors, vectors: Sequence[Any], recorded: bool = False) -> Tensors:
        used = [i for i, output in enumerate(outputs) if output.requires_grad]
        gradients: Any = [None] * len(inputs)
        if used:
            roots, seeds = [outputs[i] for i in used], [vectors[i] for i in used]
            gradients = grad(roots, inputs, seeds, True, recorded or self.create_graph, allow_unused=True)
        if self.strict and (len(used) < len(outputs) or any(gradient is None for gradient in gradients)):
            raise RuntimeError(
                "An output of the user-provided function, or of its jacobian, is independent of an input. "
                "This is not allowed in strict mode."
            )
        return tuple(torch.zeros_like(x) if g is None else g for g, x in zip(gradients, inputs, strict=True))

    def push_forward(self, outputs: Tensors, vectors: Sequence[Any]) -> Tensors:
        """Pulling back is linear in its vector, and so its own derivative is the transposed map."""
        weights = tuple(torch.zeros_like(output, requires_grad=True) for output in outputs)
        return self.pull_back(self.pull_back(outputs, self.inputs, weights, recorded=True), weights, vectors)

    def gradient(self, caller: str) -> Tensors:
        if isinstance(self._returned, tuple) or self.outputs[0].numel() != 1:
            raise RuntimeError(f"The function given to {caller} should return a single Tensor with a single element")
        return self.pull_back(self.outputs, self.inputs, [None], recorded=True)

    def shaped(self, values: Sequence[Any], like_inputs: bool) -> Any:
        values = [x.detach() if isinstance(x, Tensor) and not self.create_graph else x for x in values]
        return tuple(values) if isinstance(self._given if like_inputs else self._returned, tuple) else values[0]

    def with_outputs(self, values: Tensors, like_inputs: bool) -> tuple[Any, Any]:
        return self.shaped(self.outputs, like_inputs=False), self.shaped(values, like_inputs)

    def jacobian_row(self, output: Tensor) -> Any:
        rows = []
        for index in range(output.numel()):
            seed = torch.zeros(output.shape, dtype=output.dtype, device=output.device)
            seed.view(-1)[index] = 1
            rows.append(self.pull_back((output,), self.inputs, [seed]))
        blocks = [
            torch.stack([row[k] for row in rows]).view(output.shape + x.shape)
            if rows
            else x.new_zeros(output.shape + x.shape)
            for k, x in enumerate(self.inputs)
        ]
        return self.shaped(blocks, like_inputs=True)


def _vectors(v: Any, models: Tensors) -> Tensors:
    if v is None:
        if len(models) != 1 or models[0].numel() != 1:
            raise RuntimeError("The vector v can only be None if it stands for a single Tensor with a single element.")
        return (torch.ones_like(models[0]),)
    vectors = _as_tensors(v, "v")
    if [x.shape for x in vectors] != [x.shape for x in models]:
        raise RuntimeError(
            f"v has invalid size: should be {[x.shape for x in models]} but got {[x.shape for x in vectors]}."
        )
    return vectors


@torch.enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The outputs, and `v` times the Jacobian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_outputs(call.pull_back(call.outputs, call.inputs, _vectors(v, call.outputs)), like_inputs=True)


@torch.enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The outputs, and the Jacobian times `v`."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.outputs, _vectors(v, call.inputs)), like_inputs=False)


@torch.enable_grad()
def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The output, and `v` times the Hessian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_outputs(
        call.pull_back(call.gradient("vhp"), call.inputs, _vectors(v, call.inputs)), like_inputs=True
    )


@torch.enable_grad()
def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The output, and the Hessian times `v`."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.gradient("hvp"), _vectors(v, call.inputs)), like_inputs=True)


@torch.enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, a tensor of both their shapes. It takes one pass for each element of the outputs."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.shaped([call.jacobian_row(output) for output in call.outputs], like_inputs=False)


@torch.enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """For each pair of inputs, a tensor of both their shapes."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.shaped([call.jacobian_row(part) for part in call.gradient("hessian")], like_inputs=True)
