"""Checkpoints that keep the results of costly operators, and compute only the others again."""

from __future__ import annotations

import enum
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight as torch
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils._pytree import tree_leaves, tree_map_only


class CheckpointPolicy(enum.Enum):
    """What to do with an operator's result. No compiler weighs these, so a preference is always followed."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3


class SelectiveCheckpointContext(NamedTuple):
    """The first argument of a policy."""

    is_recompute: bool


def _versions(result: Any) -> list[int]:
    return [each._version for each in tree_leaves(result) if isinstance(each, torch.Tensor)]


class _Selecting(TorchDispatchMode):
    def __init__(self, policy: Callable[..., Any], kept: Any, *, is_recompute: bool, allows_writes: bool) -> None:
        super().__init__()
        self._policy, self._kept, self._allows_writes = policy, kept, allows_writes
        self._context = SelectiveCheckpointContext(is_recompute)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        saving = (True, CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_SAVE)
        # A view or a write must reach the tensors of the run that it is in.
        is_pure = not any(result.alias_info for result in func._schema.returns) and not func._schema.is_mutable
        if not is_pure or self._policy(self._context, func, *args, **(kwargs or {})) not in saving:
            return func(*args, **(kwargs or {}))
        if not self._context.is_recompute:
            result = func(*args, **(kwargs or {}))
            aliases = tree_map_only(torch.Tensor, torch.Tensor.detach, result)
            self._kept[func].append((aliases, _versions(aliases)))
            return result
        if not self._kept[func]:
            raise RuntimeError(
                f"Trying to backward an extra time: no result of {func} is left from the first run of the checkpoint"
            )
        result, versions = self._kept[func].popleft()
        if not self._allows_writes and versions != _versions(result):
            raise RuntimeError(f"Tensor cached during selective activation checkpoint has been mutated: that of {func}")
        return result


def create_selective_checkpoint_contexts(policy_fn_or_list: Any, allow_cache_entry_mutation: bool = False) -> Any:
    """The pair for a `context_fn` to return. It takes the operators to keep, or a `policy(context, op, *args)`."""
    policy = policy_fn_or_list
    if isinstance(policy, list):
        if not all(isinstance(op, torch._ops.OpOverload) for op in policy):
            raise ValueError(
                f"Expected each op to be an OpOverload, such as torch.ops.aten.mm.default, but got {policy}"
            )

        def policy(context: Any, op: Any, /, *args: Any, **kwargs: Any) -> bool:
            return op in policy_fn_or_list

    kept: Any = defaultdict(deque)
    return tuple(
        _Selecting(policy, kept, is_recompute=is_recompute, allows_writes=allow_cache_entry_mutation)
        for is_recompute in (False, True)
    )
