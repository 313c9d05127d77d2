"""Schedules for the learning rate. Call a scheduler's `step` after the optimizer's."""

from __future__ import annotations

import math
import types
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight import Tensor
from rushlight.optim.optimizer import Optimizer, StateDict

Rates = list[Any]  # One number or tensor for each parameter group.


def _read(optimizer: Optimizer, key: str) -> Rates:
    return [group[key].clone() if isinstance(group[key], Tensor) else group[key] for group in optimizer.param_groups]


def _write(optimizer: Optimizer, key: str, values: Rates) -> None:
    for group, value in zip(optimizer.param_groups, values, strict=True):
        if key == "momentum" and "betas" in optimizer.defaults:
            group["betas"] = (value, *group["betas"][1:])
        elif isinstance(group.get(key), Tensor):
            group[key].fill_(value)
        else:
            group[key] = value


def _per_group(optimizer: Optimizer, name: str, value: Any) -> Rates:
    count = len(optimizer.param_groups)
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"Expected {count} values for {name}, one for each parameter group, but got {len(value)}")
    return list(value)


def _check(valid: bool, message: str) -> None:
    if not valid:
        raise ValueError(message)


def _checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def _half_cosine(fraction: float) -> float:
    """Falls from one to zero."""
    return (1 + math.cos(math.pi * fraction)) / 2


def _function_state(function: Any) -> dict[str, Any] | None:
    """A callable object's attributes go into checkpoints; a function does not."""
    return None if function is None or isinstance(function, types.FunctionType) else vars(function).copy()


class LRScheduler:
    """A subclass defines `get_lr`, from `last_epoch` and either `base_lrs` or the groups' current rates."""

    _get_lr_called_within_step = False
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = _checked(optimizer)
        for i, (group, lr) in enumerate(zip(optimizer.param_groups, _read(optimizer, "lr"), strict=True)):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"param 'initial_lr' is not specified in param_groups[{i}] when resuming a scheduler")
            group.setdefault("initial_lr", lr)
        self.base_lrs = _read(optimizer, "initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> Rates:
        raise NotImplementedError

    def get_last_lr(self) -> Rates:
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        if self._step_count == 1 and vars(self.optimizer).get("_opt_called") is False:
            message = "Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the first rate"
            warnings.warn(message, stacklevel=2)
        if epoch is not None:
            warnings.warn("The epoch parameter in `scheduler.step()` is deprecated", stacklevel=2)
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rates = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._get_lr_called_within_step = True
        _write(self.optimizer, "lr", rates())
        self._get_lr_called_within_step = False
        self._last_lr: Rates = _read(self.optimizer, "lr")

    def state_dict(self) -> StateDict:
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: StateDict) -> None:
        vars(self).update(state_dict)


class _LRScheduler(LRScheduler):
    """The base's old name."""


class _FunctionLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(_checked(optimizer), "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: Rates) -> Rates:
        return [lr * function(self.last_epoch) for lr, function in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"lr_lambdas": list(map(_function_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=False):
            if state is not None:
                vars(function).update(state)


class LambdaLR(_FunctionLR):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionLR):
    """The previous rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        rates = _read(self.optimizer, "lr")
        return rates if self._is_initial else self._scaled(rates)


class _FactorLR(LRScheduler):
    """Scales the current rate, not the initial one, so that several schedulers can act on one optimizer."""

    def _factor(self, epoch: int) -> float:
        """The rate over the initial rate."""
        raise NotImplementedError

    def _ratio(self, epoch: int) -> float:
        """The rate over the previous rate."""
        if epoch == 0:
            return self._factor(0)
        previous = self._factor(epoch - 1)
        return 1 if self._is_initial or previous == 0 else self._factor(epoch) / previous

    def get_lr(self) -> Rates:
        return [lr * self._ratio(self.last_epoch) for lr in _read(self.optimizer, "lr")]

    def _get_closed_form_lr(self) -> Rates:
        return [lr * self._factor(self.last_epoch) for lr in self.base_lrs]


class StepLR(_FactorLR):
    """Multiplies by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _ratio(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_FactorLR):
    """Multiplies by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for milestone, count in self.milestones.items() if milestone <= epoch)

    def _ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_FactorLR):
    """Multiplies by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _ratio(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_FactorLR):
    """Scales by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        _check(0 <= factor <= 1, "Constant multiplicative factor expected to be between 0 and 1.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _ratio(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_FactorLR):
    """Scales by a factor that moves evenly from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _check(0 < start_factor <= 1, "Starting multiplicative factor expected to be greater than 0 and at most 1.")
        _check(0 <= end_factor <= 1, "Ending multiplicative factor expected to be between 0 and 1.")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        done = min(epoch / self.total_iters, 1) if self.total_iters else 0
        return self.start_factor + (self.end_factor - self.start_factor) * done


class PolynomialLR(_FactorLR):
    """Scales by (1 - epoch / total_iters) ** power."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(1 - min(epoch / self.total_iters, 1), self.power) if self.total_iters else 1


class CosineAnnealingLR(LRScheduler):
    """Falls along a cosine to `eta_min` in `T_max` epochs, and then rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _get_closed_form_lr(self) -> Rates:
        height = _half_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (lr - self.eta_min) * height for lr in self.base_lrs]

    def get_lr(self) -> Rates:
        rates = _read(self.optimizer, "lr")
        if self._is_initial:
            return rates
        height, previous = (_half_cosine(epoch / self.T_max) for epoch in (self.last_epoch, self.last_epoch - 1))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # No ratio leads up from the bottom.
            return [lr + (base - self.eta_min) * height for lr, base in zip(rates, self.base_lrs, strict=True)]
        return [self.eta_min + (lr - self.eta_min) * height / previous for lr in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine in `T_0` epochs, and restarts `T_mult` times slower. Epochs may be fractions."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check(isinstance(T_0, int) and T_0 > 0, f"Expected positive integer T_0, but got {T_0}")
        _check(isinstance(T_mult, int) and T_mult >= 1, f"Expected integer T_mult >= 1, but got {T_mult}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        return [self.eta_min + (lr - self.eta_min) * _half_cosine(self.T_cur / self.T_i) for lr in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        else:
            _check(epoch >= 0, f"Expected non-negative epoch, but got {epoch}")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._update_lr(math.floor(epoch))


def _check_momentum(optimizer: Optimizer) -> bool:
    """Whether the optimizer's momentum is its first beta."""
    has_momentum = "momentum" in optimizer.defaults or "betas" in optimizer.defaults
    _check(has_momentum, "optimizer must support momentum or beta1 with `cycle_momentum` option enabled")
    return "betas" in optimizer.defaults


class CyclicLR(LRScheduler):
    """Moves the rate up and down between two bounds, and the momentum the opposite way. Step it after each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | list[float],
        max_lr: float | list[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float = 0.8,
        max_momentum: float = 0.9,
        last_epoch: int = -1,
    ) -> None:
        known = mode in ("triangular", "triangular2", "exp_range")
        _check(known or scale_fn is not None, "mode is invalid and scale_fn is None")
        base_lrs = _per_group(_checked(optimizer), "base_lr", base_lr)
        if last_epoch == -1:
            _write(optimizer, "lr", base_lrs)
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _check_momentum(optimizer)
            self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
            if last_epoch == -1:
                _write(optimizer, "max_momentum", self.max_momentums)
                _write(optimizer, "base_momentum", self.base_momentums)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return (
            math.pow(self.gamma, x)
            if self.mode == "exp_range"
            else math.pow(0.5, x - 1)
            if self.mode == "triangular2"
            else 1
        )

    def get_lr(self) -> Rates:
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            bounds = zip(self.base_momentums, self.max_momentums, strict=True)
            _write(self.optimizer, "momentum", [high - (high - low) * height for low, high in bounds])
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_scale_fn_custom": _function_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"] is not None:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


class OneCycleLR(LRScheduler):
    """One rise to `max_lr` and a fall to far below the start, with the momentum opposite. Step it after each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | list[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.85,
        max_momentum: float | list[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        valid = all(isinstance(count, int) and count > 0 for count in counts)
        _check(valid, f"Expected positive integer total_steps, or epochs and steps_per_epoch, but got {counts}")
        _check(0 <= pct_start <= 1, f"Expected float between 0 and 1 pct_start, but got {pct_start}")
        _check(
            anneal_strategy in ("cos", "linear"), f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy}"
        )
        self.total_steps = math.prod(counts)

        # Each phase ends at a step, and moves between two of the groups' own settings.
        start, peak = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
        rise, end = float(pct_start * self.total_steps) - 1, self.total_steps - 1
        phases = [(rise, start, peak), *[(2 * rise, peak, start)] * three_phase]
        phases.append((end, phases[-1][2], ("min_lr", "max_momentum")))
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": step, "start_lr": a[0], "end_lr": b[0], "start_momentum": a[1], "end_momentum": b[1]}
            for step, a, b in phases
        ]
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        peaks = _per_group(_checked(optimizer), "max_lr", max_lr)
        if cycle_momentum:
            self.use_beta1 = _check_momentum(optimizer)
        if last_epoch == -1:
            for group, lr in zip(optimizer.param_groups, peaks, strict=True):
                group.update(initial_lr=lr / div_factor, max_lr=lr, min_lr=lr / div_factor / final_div_factor)
            if cycle_momentum:
                _write(optimizer, "max_momentum", _per_group(optimizer, "max_momentum", max_momentum))
                _write(optimizer, "base_momentum", _per_group(optimizer, "base_momentum", base_momentum))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step, begin = self.last_epoch, 0
        _check(step <= self.total_steps, f"Tried to step {step} times. The number of total steps is {self.total_steps}")
        for phase in self._schedule_phases:
            if step <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            begin = phase["end_step"]
        done = (step - begin) / (phase["end_step"] - begin) if phase["end_step"] != begin else 1
        left = _half_cosine(done) if self._anneal_func_type == "cos" else 1 - done

        def annealed(name: str) -> Rates:
            starts, ends = (_read(self.optimizer, phase[f"{side}_{name}"]) for side in ("start", "end"))
            return [end + (start - end) * left for start, end in zip(starts, ends, strict=True)]

        if self.cycle_momentum:
            _write(self.optimizer, "momentum", annealed("momentum"))
        return annealed("lr")


class ReduceLROnPlateau(LRScheduler):
    """Multiplies by `factor` when the metric given to `step` has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _check(factor < 1, "Factor should be < 1.0.")
        _check(mode in ("min", "max"), f"mode {mode} is unknown!")
        _check(threshold_mode in ("rel", "abs"), f"threshold mode {threshold_mode} is unknown!")
        self.optimizer, self.min_lrs = optimizer, _per_group(_checked(optimizer), "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, _read(optimizer, "lr")
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < bar if self.mode == "min" else a > bar

    def _reduce_lr(self, epoch: int) -> None:
        if self.default_min_lr is not None and len(self.min_lrs) != len(self.optimizer.param_groups):
            self.min_lrs = _per_group(self.optimizer, "min_lr", self.default_min_lr)  # A group was added.
        pairs = zip(_read(self.optimizer, "lr"), _per_group(self.optimizer, "min_lr", self.min_lrs), strict=True)
        changes = [(float(lr), max(float(lr) * self.factor, floor)) for lr, floor in pairs]
        _write(self.optimizer, "lr", [new if old - new > self.eps else old for old, new in changes])

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        value = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = _read(self.optimizer, "lr")


class _CombinedLR(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        name = type(self).__name__
        _check(len(schedulers) > 0, f"{name} expects at least one scheduler, but got no scheduler.")
        self.optimizer, self._schedulers = optimizer or schedulers[0].optimizer, schedulers
        for scheduler in schedulers:
            _check(not isinstance(scheduler, ReduceLROnPlateau), f"{name} does not support `ReduceLROnPlateau`")
            _check(scheduler.optimizer is self.optimizer, f"{name} expects all schedulers to share one optimizer")
        self._last_lr = _read(self.optimizer, "lr")

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)

    def _leaves(self) -> Iterable[LRScheduler]:
        for scheduler in self._schedulers:
            yield from scheduler._leaves() if isinstance(scheduler, _CombinedLR) else [scheduler]


class ChainedScheduler(_CombinedLR):
    """Steps several schedulers at once, so that their factors multiply."""

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = _read(self.optimizer, "lr")


class SequentialLR(_CombinedLR):
    """Hands over from one scheduler to the next at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: list[LRScheduler], milestones: list[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        _check(len(milestones) == len(schedulers) - 1, "SequentialLR expects one more scheduler than milestones")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Each scheduler took its first step when it was made. Only the first one's should stand.
        _write(optimizer, "lr", _read(optimizer, "initial_lr"))
        for scheduler in self._leaves():
            scheduler.last_epoch -= 1
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = self._schedulers[0].get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        self._update_lr()

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if epoch == 0 or self.last_epoch in self._milestones:
            scheduler._update_lr(0)
        else:
            scheduler.step()
        self._last_lr = scheduler.get_last_lr()
