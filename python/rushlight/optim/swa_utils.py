"""Averaging a model's weights over training: evenly (SWA) or exponentially (EMA)."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module
from rushlight.optim.lr_scheduler import LRScheduler, Rates, _check, _half_cosine, _per_group, _read, _write
from rushlight.optim.optimizer import Optimizer

Average = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage = Callable[[list[Tensor], list[Tensor], Any], None]


def get_swa_avg_fn() -> Average:
    return lambda average, current, count: average + (current - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    _check(0 <= decay <= 1, f"Invalid decay value {decay}; it must be in [0, 1]")
    return lambda average, current, _: decay * average + (1 - decay) * current


def _for_each(function: Average) -> MultiAverage:
    def update(averages: list[Tensor], currents: list[Tensor], count: Any) -> None:
        with torch.no_grad():
            for average, current in zip(averages, currents, strict=True):
                average.copy_(function(average, current, count))

    return update


def get_swa_multi_avg_fn() -> MultiAverage:
    return _for_each(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    return _for_each(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that holds the average of the weights given to `update_parameters`."""

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = copy.deepcopy(model).to(device=device)
        self.register_buffer("n_averaged", torch.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        own, given = ([x.detach() for x in (*m.parameters(), *m.buffers())] for m in (self.module, model))
        given = [new.to(old.device) for old, new in zip(own, given, strict=True)]
        averaged = 0 if not self.n_averaged else len(own) if self.use_buffers else len(list(model.parameters()))
        if averaged:
            update = self.multi_avg_fn or _for_each(self.avg_fn or get_swa_avg_fn())
            update(own[:averaged], given[:averaged], self.n_averaged)
        for old, new in zip(own[averaged:], given[averaged:], strict=True):
            old.copy_(new)
        self.n_averaged += 1


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measures the statistics of every batch normalization afresh, in one pass over `loader`."""
    momenta = {module: module.momentum for module in model.modules() if isinstance(module, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    for module in momenta:
        module.reset_running_stats()
        module.momentum = None
    try:
        model.train()
        with torch.no_grad():
            for batch in loader:
                input = batch[0] if isinstance(batch, (list, tuple)) else batch
                model(input if device is None else input.to(device))
    finally:
        for module, momentum in momenta.items():
            module.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Anneals to the constant rate `swa_lr` in `anneal_epochs`."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float,
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        _check(
            anneal_strategy in ("cos", "linear"), f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy}"
        )
        _check(isinstance(anneal_epochs, int) and anneal_epochs >= 0, f"Invalid anneal_epochs: {anneal_epochs}")
        _write(optimizer, "swa_lr", _per_group(optimizer, "swa_lr", swa_lr))
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _gap(self, step: int) -> float:
        """The share of the way to `swa_lr` that is left."""
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return _half_cosine(done) if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> Rates:
        gap, previous = self._gap(self._step_count - 1), self._gap(self._step_count - 2)
        pairs = zip(_read(self.optimizer, "lr"), _read(self.optimizer, "swa_lr"), strict=True)
        return [goal + (lr - goal) * gap / previous if previous else goal for lr, goal in pairs]
