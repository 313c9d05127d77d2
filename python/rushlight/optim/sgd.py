"""Stochastic gradient descent, with classical or Nesterov momentum."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn
from rushlight.optim._rule import Options, UpdateRule, has_kernel
from rushlight.optim.optimizer import ParamsT


class SGD(UpdateRule):
    """Gradient descent, with optional momentum and weight decay."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    def _step_parameter(self, param: Tensor, grad: Tensor, options: Options) -> None:
        velocity = self.state[param].get("momentum_buffer") if options.momentum else None
        if (velocity is not None or not options.momentum) and has_kernel(param, grad, options):
            momentum = options.momentum, options.dampening, options.nesterov
            _nn._sgd_step_(param, grad, velocity, options.weight_decay, *momentum, options.lr)
            return
        grad = self._decayed(param, grad, options)
        if options.momentum:
            if velocity is None:
                if param.is_cuda and torch.cuda.is_current_stream_capturing():
                    raise RuntimeError("Take a step before the capture, or each replay would start the momentum anew")
                velocity = self.state[param]["momentum_buffer"] = grad.detach().clone()
            else:
                velocity.mul_(options.momentum).add_(grad, alpha=1 - options.dampening)
            grad = grad.add(velocity, alpha=options.momentum) if options.nesterov else velocity
        param.add_(grad, alpha=-options.lr)
