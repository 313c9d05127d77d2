"""`Variable`, the name that tensors with gradients once had."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from rushlight import _C
from rushlight._C import Tensor


class VariableMeta(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=VariableMeta):
    _execution_engine = SimpleNamespace(queue_callback=_C._queue_callback)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        return _C._make_subclass(Tensor, Tensor() if data is None else data, bool(requires_grad))
