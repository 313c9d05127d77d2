"""The backward graph's nodes, and hooks on it."""

from __future__ import annotations

from rushlight import _C
from rushlight._C import Tensor
from rushlight.utils.hooks import RemovableHandle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

__all__ = ["Node", "increment_version", "save_on_cpu", "saved_tensors_hooks"]

Node = _C._Node
_node_classes: dict[str, type] = {}


def _node_class(name: str) -> type:
    """Programs tell nodes apart by the names of their classes."""
    if name not in _node_classes:
        members = {"variable": property(_C._accumulated_variable)} if name == "AccumulateGrad" else {}
        _node_classes.setdefault(name, type(name, (Node,), {"__module__": "builtins", "__slots__": (), **members}))
    return _node_classes[name]


def _add_hook(hooks: Any, hook: Callable[..., Any]) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tells autograd about a write that it could not see, such as one through `data_ptr()`."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        _C._increment_version(each)


class saved_tensors_hooks:
    """Within it, autograd keeps `pack_hook(tensor)` for backward, and gets the tensor back from `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_tensors_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_tensors_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Within it, tensors that are saved for backward wait on the CPU."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda tensor: (tensor.device, tensor.cpu()), lambda packed: packed[1].to(packed[0]))
