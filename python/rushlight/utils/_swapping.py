"""`utils.swap_tensors`."""

from __future__ import annotations

import copyreg
import weakref

from rushlight import _C
from rushlight._C import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchanges the values, histories, classes and attributes of two tensors. Each object keeps its identity."""
    if weakref.getweakrefs(t1) or weakref.getweakrefs(t2):
        raise RuntimeError("Cannot swap a tensor because it has weakref associated with it")
    slots, other_slots = (copyreg._slotnames(type(t)) for t in (t1, t2))  # type: ignore[attr-defined]
    if set(slots) != set(other_slots):
        raise RuntimeError("Cannot swap t1 and t2 if they have different slots")
    _C._swap_tensor_impl(t1, t2)
    t1.__class__, t2.__class__ = type(t2), type(t1)
    t1.__dict__, t2.__dict__ = t2.__dict__, t1.__dict__
    for name in slots:
        values = {id(t): getattr(t, name) for t in (t1, t2) if hasattr(t, name)}
        for target, source in ((t1, t2), (t2, t1)):
            if id(source) in values:
                setattr(target, name, values[id(source)])
            elif id(target) in values:
                delattr(target, name)
