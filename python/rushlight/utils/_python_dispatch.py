"""Questions about tensor subclasses that wrap other tensors."""

from __future__ import annotations

import rushlight as torch


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether `t` is a tensor subclass that can be taken apart into its inner tensors and put together again."""
    return isinstance(t, torch.Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")
