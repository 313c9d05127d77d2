"""The backward graph's nodes, and hooks on it."""

from __future__ import annotations

import _thread
from collections import namedtuple

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd.grad_mode import _DecoratorContextManager
from rushlight.utils.hooks import RemovableHandle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]

Node = _C._Node
_node_classes: dict[str, type] = {}

GradientEdge = namedtuple("GradientEdge", ["node", "output_nr", "ownership_token"], defaults=[None])
GradientEdge.__doc__ = "Where a tensor's gradient arrives. `backward` and `grad` take it in the place of the tensor."


class _RawSavedTensor:
    def __init__(self, node: Any, name: str) -> None:
        self._node, self._name = node, name

    def register_hooks(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        """Packs this one tensor now, as `saved_tensors_hooks` would have."""
        _C._pack_kept_tensor(self._node, self._name, pack_hook, unpack_hook)


class _BuiltinNode(_C._Node):  # type: ignore[misc,valid-type]
    """Shows what it kept of an argument or result as `_saved_self`, `_saved_result` and so on."""

    requires_grad = True

    def __call__(self, *grads: Tensor | None) -> Any:
        return _C._call_node(self, grads)

    @property
    def metadata(self) -> Any:
        return self.__dict__.setdefault("_metadata", {})

    def _kept_attributes(self) -> dict[str, str]:
        kept = _C._kept_names(self)
        raw = {f"_raw_saved_{name}": name for name, is_tensor in kept if is_tensor}
        return raw | {f"_saved_{name}": name for name, _ in kept}

    def __getattr__(self, attribute: str) -> Any:
        if (name := self._kept_attributes().get(attribute)) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {attribute!r}")
        return _RawSavedTensor(self, name) if attribute.startswith("_raw") else _C._kept_value(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._kept_attributes()]


def _node_class(name: str) -> type:
    """Programs tell nodes apart by the names of their classes."""
    if name not in _node_classes:
        members: dict[str, Any] = {}
        if name in ("AccumulateGrad", "CopyBackwards", "CopySlices"):
            members["name"] = lambda self: f"torch::autograd::{name}"
        if name == "AccumulateGrad":
            members["variable"] = property(_C._accumulated_variable)
        _node_classes.setdefault(
            name, type(name, (_BuiltinNode,), {"__module__": "builtins", "__slots__": (), **members})
        )
    return _node_classes[name]


def _add_hook(hooks: Any, hook: Callable[..., Any]) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    if (node := _C._gradient_node(tensor)) is None:
        raise RuntimeError("It is not possible to get the gradient edge for a Tensor that does not require gradients")
    return GradientEdge(node, tensor.output_nr)


class _MultiHandle:
    def __init__(self, handles: list[RemovableHandle]) -> None:
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all"
) -> _MultiHandle:
    """Calls `fn` once in each backward pass that reaches any of `tensors`.

    With "all" it gets a list of their gradients, with None for those not reached; with "any", the first to arrive.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"Expects mode to be one of ('all', 'any') but got {mode}")
    watched = {index: tensor for index, tensor in enumerate(tensors) if mode == "all" or tensor.requires_grad}
    nodes = {index: get_gradient_edge(tensor).node for index, tensor in watched.items()}
    arrivals: dict[int, dict[int, Tensor]] = {}  # By pass.

    def hook_for(index: int) -> Callable[[Tensor], None]:
        def arrive(gradient: Tensor) -> None:
            number = _C._current_graph_task_id()
            arrived = arrivals.setdefault(number, {})
            arrived[index] = gradient
            is_last = len(arrived) == sum(map(_C._will_engine_execute_node, nodes.values()))
            if is_last:
                del arrivals[number]
            if mode == "any" and len(arrived) == 1:
                fn(gradient)
            elif mode == "all" and is_last:
                fn([arrived.get(position) for position in nodes])

        return arrive

    return _MultiHandle([tensor.register_hook(hook_for(index)) for index, tensor in watched.items()])


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tells autograd about a write that it could not see, such as one through `data_ptr()`."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        _C._increment_version(each)


class _Refusals(_thread._local):
    def __init__(self) -> None:
        self.messages: list[str] = []


_refusals = _Refusals()


class disable_saved_tensors_hooks(_DecoratorContextManager):
    """Within it, `saved_tensors_hooks` raises a RuntimeError with `error_message`."""

    def __init__(self, error_message: str) -> None:
        self.error_message = error_message

    def __enter__(self) -> None:
        if _C._has_saved_tensors_hooks():
            raise RuntimeError(self.error_message)
        _refusals.messages.append(self.error_message)

    def __exit__(self, *exception: object) -> None:
        _refusals.messages.pop()

    def clone(self) -> disable_saved_tensors_hooks:
        return type(self)(self.error_message)


class saved_tensors_hooks:
    """Within it, autograd keeps `pack_hook(tensor)` for backward, and gets the tensor back from `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        if _refusals.messages:
            raise RuntimeError(_refusals.messages[-1])
        _C._push_saved_tensors_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_tensors_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Within it, tensors that are saved for backward wait on the CPU."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(  # A copy that does not block goes to pinned memory.
            lambda tensor: (tensor.device, tensor.to("cpu", non_blocking=pin_memory)),
            lambda packed: packed[1].to(packed[0], non_blocking=pin_memory),
        )


class allow_mutation_on_saved_tensors(saved_tensors_hooks):
    """Within it, autograd saves copies, so that the tensors themselves may be overwritten before backward."""

    def __init__(self) -> None:
        super().__init__(Tensor.clone, lambda copy: copy)
