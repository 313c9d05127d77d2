"""`Optimizer`: parameter groups, state, hooks and checkpoints, for our optimizers and for users' own."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.module import _add_hook, _clear_gradients
from rushlight.utils.hooks import RemovableHandle

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict = dict[str, Any]
Hook = Callable[..., Any]

_global_optimizer_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_optimizer_post_hooks: OrderedDict[int, Hook] = OrderedDict()


class _RequiredParameter:
    """The default of an option that every parameter group must give."""

    def __repr__(self) -> str:
        return "<required parameter>"


required = _RequiredParameter()


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    return _add_hook(_global_optimizer_post_hooks, hook)


def _use_grad_for_differentiable(func: Hook) -> Hook:
    """Runs a `step` method without gradients, unless its optimizer is `differentiable`."""

    @functools.wraps(func)
    def step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with torch.set_grad_enabled(self.defaults.get("differentiable", False)):
            return func(self, *args, **kwargs)

    return step


def _default_to_fused_or_foreach(
    params: list[Tensor], differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Whether a library's optimizer should be (fused, foreach). Here `_foreach` functions are no faster than a loop."""
    return False, False


def _get_scalar_dtype(is_fused: bool | None = None) -> torch.dtype:
    """The dtype of a step count."""
    return torch.float64 if torch.get_default_dtype() == torch.float64 and not is_fused else torch.float32


def _get_value(x: Any) -> Any:
    return x.item() if isinstance(x, Tensor) else x


def _moved_to(parameter: Tensor, value: Any, key: Any = None) -> Any:
    """Saved state on its parameter's device and, but for step counts, in its floating dtype."""
    if isinstance(value, Tensor):
        if key == "step":
            return value.clone()
        return value.to(parameter.device, parameter.dtype if parameter.is_floating_point() else value.dtype, copy=True)
    if isinstance(value, dict):
        return {name: _moved_to(parameter, item, name) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_moved_to(parameter, item) for item in value)
    return value


class Optimizer:
    """Updates parameters from their gradients. A subclass defines `step`, and keeps what it needs in `state`.

    `params` holds tensors, (name, tensor) pairs, or groups: dicts with "params" and any options that differ from
    `defaults`.
    """

    _optimizer_step_pre_hooks: OrderedDict[int, Hook]
    _optimizer_step_post_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_post_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_post_hooks: OrderedDict[int, Hook]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params argument given to the optimizer should be an iterable of Tensors or dicts")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        self._opt_called = False
        self._prepare_hooks()
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def _prepare_hooks(self) -> None:
        for event in ("step", "state_dict", "load_state_dict"):
            for moment in ("pre", "post"):
                self.__dict__.setdefault(f"_optimizer_{event}_{moment}_hooks", OrderedDict())
        kind: Any = type(self)
        if not getattr(kind.step, "hooked", False):
            kind.step = self.profile_hook_step(kind.step)
            kind.step.hooked = True

    @staticmethod
    def _group_tensors_by_device_and_dtype(tensorlistlist: list[list[Any]], with_indices: bool = False) -> Any:
        """Splits parallel lists by the device and dtype of the first list's tensors. An empty list stays empty."""
        groups: dict[Any, tuple[list[list[Any]], list[int]]] = {}
        for index, first in enumerate(tensorlistlist[0]):
            lists, indices = groups.setdefault((first.device, first.dtype), ([[] for _ in tensorlistlist], []))
            for part, whole in zip(lists, tensorlistlist, strict=True):
                part.extend(whole[index : index + 1])
            indices.extend([index] * with_indices)
        return groups

    def _accelerator_graph_capture_health_check(self) -> None:
        """Libraries' optimizers call this before a step. No graph is ever being captured."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    @staticmethod
    def profile_hook_step(func: Hook) -> Hook:
        """Wraps a `step` method in the step hooks."""

        @functools.wraps(func)
        def step(*args: Any, **kwargs: Any) -> Any:
            self = args[0]
            self._opt_called = True
            for hook in (*_global_optimizer_pre_hooks.values(), *self._optimizer_step_pre_hooks.values()):
                if (new := hook(self, args, kwargs)) is not None:
                    if not (isinstance(new, tuple) and len(new) == 2):
                        raise RuntimeError(f"A step pre-hook must return None or (new_args, new_kwargs), but got {new}")
                    args, kwargs = new
            loss = func(*args, **kwargs)
            for hook in (*self._optimizer_step_post_hooks.values(), *_global_optimizer_post_hooks.values()):
                hook(self, args, kwargs)
            return loss

        return step

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters once. `closure`, if given, computes the loss and the gradients, and is returned."""
        raise NotImplementedError

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            _clear_gradients(group["params"], set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group)}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("optimizer parameters need to be organized in ordered collections, not in sets")
        items = [given] if isinstance(given, Tensor) else list(given)
        params = param_group["params"] = [item[1] if isinstance(item, tuple) else item for item in items]
        if names := [item[0] for item in items if isinstance(item, tuple)]:
            param_group["param_names"] = names
        named_before = bool(self.param_groups) and "param_names" in self.param_groups[0]
        if len(names) not in (0, len(params)) or (self.param_groups and named_before != ("param_names" in param_group)):
            raise ValueError("all optimizer params should be with names, or all without")

        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(param).__name__}")
            if not (self.defaults.get("differentiable") or param.is_leaf or param.retains_grad):
                raise ValueError("can't optimize a non-leaf Tensor")
        distinct = set(map(id, params))
        if len(distinct) != len(params):
            warnings.warn("optimizer contains a parameter group with duplicate parameters", stacklevel=3)
        if any(id(param) in distinct for group in self.param_groups for param in group["params"]):
            raise ValueError("some parameters appear in more than one parameter group")
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"parameter group didn't specify a value of required optimization parameter {name}")
        self.param_groups.append(param_group)

    def _after(self, hooks: OrderedDict[int, Hook], state_dict: StateDict) -> StateDict:
        for hook in hooks.values():
            if (replacement := hook(self, state_dict)) is not None:
                state_dict = replacement
        return state_dict

    def state_dict(self) -> StateDict:
        """The state and the groups, with each parameter replaced by its position."""
        for hook in self._optimizer_state_dict_pre_hooks.values():
            hook(self)
        positions: dict[int, int] = {}
        for position, param in enumerate(param for group in self.param_groups for param in group["params"]):
            positions.setdefault(id(param), position)
        groups = [
            {name: value for name, value in group.items() if name != "params"}
            | {"params": [positions[id(param)] for param in group["params"]]}
            for group in self.param_groups
        ]
        state = {positions[id(key)] if isinstance(key, Tensor) else key: value for key, value in self.state.items()}
        return self._after(self._optimizer_state_dict_post_hooks, {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        state_dict = self._after(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        if len(groups) != len(self.param_groups):
            raise ValueError("loaded state dict has a different number of parameter groups")
        params: dict[Any, Tensor] = {}
        for saved, own in zip(groups, self.param_groups, strict=True):
            if len(saved["params"]) != len(own["params"]):
                raise ValueError("loaded state dict contains a parameter group that doesn't match the size of ours")
            params.update(zip(saved["params"], own["params"], strict=True))
            saved["params"] = own["params"]
            if "param_names" in own:
                saved.setdefault("param_names", own["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = _moved_to(params[key], value) if key in params else value
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        return _add_hook(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        return _add_hook(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add_hook(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add_hook(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add_hook(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add_hook(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._prepare_hooks()

    def __repr__(self) -> str:
        groups = [
            f"\nParameter Group {i}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for i, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(groups)})"
