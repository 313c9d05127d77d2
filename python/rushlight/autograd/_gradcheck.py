"""Checks gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.autograd import forward_ad, grad


class GradcheckError(RuntimeError):
    pass


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def _is_differentiable(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _as_real(tensor: Tensor) -> Tensor:
    """A complex number counts as two real ones, which makes every Jacobian real."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _flat(tensor: Tensor) -> Tensor:
    return _as_real(tensor.detach()).reshape(-1).to(torch.float64, copy=True)


def _numerical_jacobians(evaluate: Callable[[], list[Tensor]], x: Tensor, eps: float) -> list[Tensor]:
    """For each output, a row for each real number in `x`."""
    data = x.data
    steps = [eps, eps * 1j] if x.is_complex() else [eps]
    rows = []
    for flat_index in range(x.numel()):
        index: list[int] = []
        for size in reversed(x.shape):
            flat_index, position = divmod(flat_index, size)
            index.insert(0, position)
        element = data[tuple(index)]
        original = element.item()
        for step in steps:
            element.fill_(original + step)
            above = [_flat(output) for output in evaluate()]
            element.fill_(original - step)
            below = [_flat(output) for output in evaluate()]
            element.fill_(original)
            rows.append([(a - b) / (2 * eps) for a, b in zip(above, below, strict=True)])
    return [torch.stack(column) for column in zip(*rows, strict=True)]


def _analytical_jacobians(output: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """For each input, a column for each real number in `output`."""
    count = _flat(output).numel()
    jacobians = [torch.zeros(_flat(x).numel(), count, dtype=torch.float64) for x in inputs]
    for column in range(count if output.requires_grad else 0):
        seed = torch.zeros(output.shape, dtype=output.dtype)
        _as_real(seed).view(-1)[column] = 1
        gradients = grad(output, inputs, seed, retain_graph=True, allow_unused=True)
        for jacobian, gradient in zip(jacobians, gradients, strict=True):
            if gradient is not None:
                jacobian[:, column] = _flat(gradient)
    return jacobians


def _forward_jacobians(func: Callable[..., Any], inputs: tuple[Any, ...], position: int) -> list[Tensor]:
    """For each output, a row for each real number in one input."""
    x, rows = inputs[position], []
    for index in range(_flat(x).numel()):
        direction = torch.zeros(x.shape, dtype=x.dtype)
        _as_real(direction).view(-1)[index] = 1
        with forward_ad.dual_level():
            arguments = list(inputs)
            arguments[position] = forward_ad.make_dual(x, direction)
            duals = [forward_ad.unpack_dual(y) for y in _as_tuple(func(*arguments)) if _is_differentiable(y)]
            rows.append([_flat(torch.zeros_like(y) if tangent is None else tangent) for y, tangent in duals])
    return [torch.stack(column) for column in zip(*rows, strict=True)]


def _compare(
    func: Callable[..., Any],
    inputs: tuple[Any, ...],
    eps: float,
    tolerances: tuple[float, float],
    backward: bool,
    forward: bool,
) -> None:
    positions = [i for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad]
    if not positions:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none of the them have")

    def evaluate() -> list[Tensor]:
        return [output for output in _as_tuple(func(*inputs)) if _is_differentiable(output)]

    variables = [inputs[i] for i in positions]
    outputs = evaluate()
    by_backward = [_analytical_jacobians(output, variables) for output in outputs] if backward else []
    checks_all = not any(output.requires_grad for output in outputs)
    for k, position in enumerate(positions):
        computed = {
            "Jacobian": [jacobians[k] for jacobians in by_backward],
            "Jacobian computed with forward mode": _forward_jacobians(func, inputs, position) if forward else [],
        }
        numerical = _numerical_jacobians(evaluate, inputs[position], eps)
        for what, jacobians in computed.items():
            for j, (analytical, expected) in enumerate(zip(jacobians, numerical, strict=False)):
                if (checks_all or outputs[j].requires_grad) and not torch.allclose(analytical, expected, *tolerances):
                    raise GradcheckError(
                        f"{what} mismatch for output {j} with respect to input {position},\n"
                        f"numerical:{expected}\nanalytical:{analytical}\n"
                    )


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """True if backward gives the Jacobian of `func` that finite differences give. Use double precision.

    The whole Jacobian is always compared, whatever `fast_mode` says.
    """
    try:
        _compare(func, _as_tuple(inputs), eps, (rtol, atol), check_backward_ad, check_forward_ad)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` of the backward pass, as a function of the inputs and of `grad_outputs` (random by default)."""
    inputs = _as_tuple(inputs)

    def differentiable_outputs(arguments: Sequence[Any]) -> list[Tensor]:
        return [y for y in _as_tuple(func(*arguments)) if isinstance(y, Tensor) and y.requires_grad]

    def random_like(output: Tensor) -> Tensor:
        pairs = torch.randn(*output.shape, 2, dtype=output.dtype)
        return (pairs[..., 0] if gen_non_contig_grad_outputs else pairs[..., 0].clone()).detach().requires_grad_()

    seeds = (
        [random_like(y) for y in differentiable_outputs(inputs)] if grad_outputs is None else _as_tuple(grad_outputs)
    )

    def backward(*arguments: Any) -> tuple[Tensor, ...]:
        own, weights = arguments[: len(inputs)], arguments[len(inputs) :]
        variables = [x for x in own if isinstance(x, Tensor) and x.requires_grad]
        gradients = grad(differentiable_outputs(own), variables, weights, create_graph=True, allow_unused=True)
        return tuple(gradient for gradient in gradients if gradient is not None)

    return gradcheck(
        backward,
        (*inputs, *seeds),
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
