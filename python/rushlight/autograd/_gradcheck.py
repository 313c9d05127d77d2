"""Checks gradients against finite differences."""

from __future__ import annotations

import warnings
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
    return (
        _as_real(tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense())
        .reshape(-1)
        .to(torch.float64, copy=True)
    )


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
    jacobians = [torch.zeros(_flat(x).numel(), count, dtype=torch.float64, device=x.device) for x in inputs]
    for column in range(count if output.requires_grad else 0):
        seed = torch.zeros(output.shape, dtype=output.dtype, device=output.device)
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
        direction = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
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


def _check_inputs(inputs: tuple[Any, ...]) -> None:
    for index, x in enumerate(inputs):
        if not isinstance(x, Tensor) or not x.requires_grad:
            continue
        if x.dtype not in (torch.float64, torch.complex128):
            warnings.warn(
                f"Input #{index} requires gradient and is not a double precision floating point or complex, so this "
                "check will likely fail",
                stacklevel=3,
            )
        if any(stride == 0 and size > 1 for stride, size in zip(x.stride(), x.shape, strict=True)):
            raise RuntimeError(
                f"The {index}th input has a dimension with stride 0, so its elements cannot be varied one by one. "
                "Call contiguous() on it first"
            )


def _check_reentrant(func: Callable[..., Any], inputs: tuple[Any, ...], tolerance: float) -> None:
    variables = [x for x in inputs if isinstance(x, Tensor) and x.requires_grad]
    outputs = [y for y in _as_tuple(func(*inputs)) if isinstance(y, Tensor) and y.requires_grad]
    seeds = [torch.ones_like(y) for y in outputs]
    passes = (grad(outputs, variables, seeds, retain_graph=True, allow_unused=True) for _ in range(2))
    for first, second in zip(*passes, strict=True):
        if first is not None and not torch.allclose(_flat(first), _flat(second), 0, tolerance, equal_nan=True):
            raise GradcheckError(
                f"Backward is not reentrant: two passes over one graph differ by more than nondet_tol={tolerance}"
            )


def _on_dense_inputs(func: Any, inputs: tuple[Any, ...], masked: bool) -> tuple[Any, tuple[Any, ...]]:
    """The same function of dense tensors. With `masked`, only the elements that a sparse input holds count."""
    sparse = {
        index: x.detach()
        for index, x in enumerate(inputs)
        if isinstance(x, Tensor) and x.requires_grad and x.layout != torch.strided
    }

    def as_sparse(dense: Tensor, model: Tensor) -> Tensor:
        if masked:
            return dense.sparse_mask(model)
        every = torch.ones_like(dense).to_sparse(layout=model.layout, dense_dim=model.dense_dim())
        return dense.sparse_mask(every)

    def call(*arguments: Any) -> Any:
        result = func(*(as_sparse(x, sparse[i]) if i in sparse else x for i, x in enumerate(arguments)))
        if any(isinstance(y, Tensor) and y.layout != torch.strided for y in _as_tuple(result)):
            raise ValueError("Sparse output is not supported at gradcheck: call to_dense() on it")
        return result

    return call, tuple(sparse[i].to_dense().requires_grad_() if i in sparse else x for i, x in enumerate(inputs))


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
    func, inputs = _on_dense_inputs(func, _as_tuple(inputs), bool(masked))
    _check_inputs(inputs)
    try:
        _compare(func, inputs, eps, (rtol, atol), check_backward_ad, check_forward_ad)
        if check_backward_ad:
            _check_reentrant(func, inputs, nondet_tol)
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
        pairs = torch.randn(*output.shape, 2, dtype=output.dtype, device=output.device)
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
