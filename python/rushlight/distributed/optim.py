"""`ZeroRedundancyOptimizer`: each rank keeps the optimizer's state for only its share of the parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist
from rushlight.distributed._groups import _get_default_group
from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook
from rushlight.distributed.utils import _broadcast_coalesced
from rushlight.optim.optimizer import Optimizer, ParamsT, StateDict
from rushlight.utils._pytree import tree_map_only

__all__ = ["ZeroRedundancyOptimizer"]

_BROADCAST_BYTES = 25 << 20
_MEMBERSHIP = ("params", "param_names")


def _options(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name not in _MEMBERSHIP}


class ZeroRedundancyOptimizer(Optimizer, Joinable):
    """Each rank updates its share with an `optimizer_class(**defaults)`, and sends the others the result.

    The gradients must already be equal on all ranks. `state_dict` has the form of the plain optimizer's, so a
    checkpoint loads on any number of ranks; all must call `consolidate_state_dict` before one takes it.
    """

    def __init__(
        self,
        params: ParamsT,
        optimizer_class: type[Optimizer],
        process_group: Any = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        if overlap_with_ddp:
            raise NotImplementedError("ZeroRedundancyOptimizer has no overlap_with_ddp in Rushlight")
        self.process_group = _get_default_group() if process_group is None else process_group
        self.world_size, self.rank = dist.get_world_size(self.process_group), dist.get_rank(self.process_group)
        self.global_rank = dist.get_rank()
        self._shares: list[list[Tensor]] = [[] for _ in range(self.world_size)]
        self._loads = [0] * self.world_size
        self._make_local: Callable[..., Optimizer] = lambda groups: optimizer_class(groups, **defaults)
        self._consolidated: dict[int, Any] | None = None
        self.optim: Any = None
        Optimizer.__init__(self, params, dict(defaults))
        Joinable.__init__(self)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        owners = {}
        for parameter in sorted(param_group["params"], key=Tensor.numel, reverse=True):
            owner = owners[id(parameter)] = self._loads.index(min(self._loads))
            self._loads[owner] += parameter.numel()
            self._shares[owner].append(parameter)
        local = {**_options(param_group), "params": [p for p in param_group["params"] if owners[id(p)] == self.rank]}
        if self.optim is None:
            self.optim = self._make_local([local])
            self.defaults = self.optim.defaults
        else:
            self.optim.add_param_group(local)
        param_group.update(_options(self.optim.param_groups[-1]))

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        Join.notify_join_context(self)
        return self._step_and_share(closure, **kwargs)

    def _step_and_share(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            local.update(_options(group))  # A scheduler changes ours.
        loss = self.optim.step(**kwargs) if closure is None else self.optim.step(closure=closure, **kwargs)
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            group.update(_options(local))
        for owner, share in enumerate(self._shares):
            _broadcast_coalesced(self.process_group, share, _BROADCAST_BYTES, owner)
        self._consolidated = None
        return loss

    def _positions(self, optimizer: Optimizer) -> dict[int, int]:
        parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
        return {id(parameter): position for position, parameter in enumerate(parameters)}

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Gathers the state, in main memory, on the group's rank `to`."""
        positions = self._positions(self)
        own = {positions[id(parameter)]: state for parameter, state in self.optim.state.items()}
        shares: Any = [None] * self.world_size if self.rank == to else None
        dist.gather_object(tree_map_only(Tensor, Tensor.cpu, own), shares, group=self.process_group, group_dst=to)
        if shares is not None:
            self._consolidated = {position: state for share in shares for position, state in share.items()}

    def state_dict(self) -> StateDict:
        if self._consolidated is None:
            raise RuntimeError(
                "Optimizer state has not been consolidated on this rank since the last step. "
                f"Please call `consolidate_state_dict(to={self.rank})` on all ranks beforehand."
            )
        return {**super().state_dict(), "state": dict(sorted(self._consolidated.items()))}

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Every rank is given the whole state, and keeps its share."""
        super().load_state_dict({**state_dict, "state": {}})
        saved_keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        positions = self._positions(self)
        groups = [
            {**_options(group), "params": [saved_keys[positions[id(parameter)]] for parameter in local["params"]]}
            for group, local in zip(self.param_groups, self.optim.param_groups, strict=True)
        ]
        state = {
            key: state_dict["state"][key] for group in groups for key in group["params"] if key in state_dict["state"]
        }
        self.optim.load_state_dict({"state": state, "param_groups": groups})
        self._consolidated = None

    def join_hook(self, **kwargs: Any) -> JoinHook:
        return _KeepStepping(self)

    @property
    def join_device(self) -> torch.device:
        device: torch.device = self.param_groups[0]["params"][0].device
        return device

    @property
    def join_process_group(self) -> Any:
        return self.process_group


class _KeepStepping(JoinHook):
    """A rank without data still owns its share."""

    def __init__(self, optimizer: ZeroRedundancyOptimizer) -> None:
        self._optimizer = optimizer

    def main_hook(self) -> None:
        self._optimizer._step_and_share()
