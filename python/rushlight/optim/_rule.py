"""The base of the optimizers that update each parameter on its own."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.optim.optimizer import Optimizer, ParamsT, _use_grad_for_differentiable

State = dict[str, Any]
Options = SimpleNamespace

_LABELS = {"lr": "learning rate", "eps": "epsilon value"}
_NOT_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay", "initial_accumulator_value")


def require(valid: Any, label: str, value: Any) -> None:
    if not valid:
        raise ValueError(f"Invalid {label}: {value}")


def scalar(value: float) -> Tensor:
    """A number in the state, such as a step count. It stays on the CPU, where reading it is free."""
    return torch.tensor(float(value), dtype=torch.promote_types(torch.get_default_dtype(), torch.float32), device="cpu")


def zeros(param: Tensor, *names: str) -> State:
    return {name: torch.zeros_like(param) for name in names}


def has_kernel(param: Tensor, grad: Tensor, options: Options) -> bool:
    """Whether a one-pass kernel can take this step without copies. Subclasses and modes know only aten's operators."""
    has_device = param.is_cpu or param.is_cuda
    plain = has_device and param.is_contiguous() and param.is_floating_point() and not options.differentiable
    return plain and not torch._C._is_seen_by_python(param, grad)


def _number(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_number, value))
    return value.item() if isinstance(value, Tensor) else value


def _as_real(value: Any) -> Any:
    return torch.view_as_real(value) if isinstance(value, Tensor) and value.is_complex() else value


class UpdateRule(Optimizer):
    """A subclass gives a parameter's first state and its update. This class has the loop, and the shared options.

    `foreach` and `fused` change nothing: a kernel is used wherever there is one.
    """

    _takes_sparse_gradients = False
    _counts_on_device = False

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        for name in _NOT_NEGATIVE:
            if not isinstance(value := defaults.get(name, 0), tuple):
                require(value >= 0, _LABELS.get(name, f"{name} value"), value)
        for i, beta in enumerate(defaults.get("betas", ())):
            require(0 <= beta < 1, f"beta parameter at index {i}", beta)
        if defaults.get("fused") and (defaults["foreach"] or defaults["differentiable"]):
            raise RuntimeError("`fused` cannot be combined with `foreach` or `differentiable`")
        super().__init__(params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Old checkpoints lack some options, and count steps in plain numbers."""
        super().__setstate__(state)
        for group in self.param_groups:
            for name, default in self.defaults.items():
                group.setdefault(name, default)
        for saved in self.state.values():
            if isinstance(saved.get("step"), (int, float)):
                saved["step"] = scalar(saved["step"])

    def _first_state(self, param: Tensor, options: Options) -> State:
        raise NotImplementedError

    def _update(self, param: Tensor, grad: Tensor, state: State, step: float, options: Options) -> None:
        """Changes `param` and the tensors of `state` in place. `step` counts from one; complex values are pairs."""
        raise NotImplementedError

    def _decayed(self, param: Tensor, grad: Tensor, options: Options) -> Tensor:
        """Applies weight decay, to the gradient or, if it is decoupled, to the parameter. Returns the gradient."""
        if not options.weight_decay:
            return grad
        if getattr(options, "decoupled_weight_decay", False):
            param.mul_(1 - options.lr * options.weight_decay)
            return grad
        return grad.add(param, alpha=options.weight_decay)

    def _step_parameter(self, param: Tensor, grad: Tensor, options: Options) -> None:
        if not (state := self.state[param]):
            state.update(self._first_state(param, options))
        if grad.is_sparse:
            self._step_entries(param, grad.coalesce(), state, options)
        else:
            self._step_elements(param, grad, state, options)

    def _step_entries(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        """Updates only the elements that a sparse gradient has entries for."""
        if not self._takes_sparse_gradients:
            raise RuntimeError(f"{type(self).__name__} does not support sparse gradients, please consider SparseAdam")
        if getattr(options, "weight_decay", 0):
            raise RuntimeError("weight_decay option is not compatible with sparse gradients")
        places = tuple(grad.indices())
        values, parts = param[places], {name: whole[places] for name, whole in state.items() if name != "step"}
        self._step_elements(values, grad.values(), state | parts, options)
        param[places] = values
        for name, part in parts.items():
            state[name][places] = part

    def _next_step(self, param: Tensor, state: State, options: Options) -> Any:
        """A number, or a tensor if the count must go on in each replay of a CUDA graph."""
        if param.is_cuda:
            stays_on_device = self._counts_on_device and options.capturable
            if not (stays_on_device and state["step"].is_cuda) and torch.cuda.is_current_stream_capturing():
                raise RuntimeError(
                    "A CUDA graph can only count the steps of Adam or AdamW, with capturable=True, after a first step"
                )
            if stays_on_device:
                state["step"] = state["step"].to(param.device)
                return state["step"].add_(1)
        return state["step"].add_(1).item()

    def _step_elements(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        step = self._next_step(param, state, options) if "step" in state else 0
        if param.is_complex():
            param, grad = _as_real(param), _as_real(grad.resolve_conj())
            state = {name: _as_real(value) for name, value in state.items()}
        self._update(param, grad, state, step, options)

    @_use_grad_for_differentiable
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            options = Options(**{name: _number(value) for name, value in group.items()})
            maximize = group.get("maximize")
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    self._step_parameter(param, -grad if maximize else grad, options)
        return loss
