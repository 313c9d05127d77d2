"""Turns real tensors into meta tensors that are related to one another in the same ways."""

from __future__ import annotations

import weakref
from typing import Any

import rushlight as torch
from rushlight import _C
from rushlight._C import Tensor


class MetaConverter:
    """Keeps strides, offsets, lazy bits, shared storages, views, gradients and `requires_grad`.

    A tensor that it has seen gives the same meta tensor again, and it keeps no real tensor alive.
    """

    def __init__(self) -> None:
        self._converted: dict[int, Any] = {}  # By the identity of a real tensor or storage.

    def __call__(self, t: Any) -> Any:
        """Anything but a tensor is returned as it is. A sparse, quantized or wrapper tensor gives NotImplemented."""
        if not isinstance(t, Tensor):
            return t
        if _C._has_torch_dispatch(t):
            return NotImplemented
        if id(t) not in self._converted:
            with torch.inference_mode(t.is_inference()):
                meta = self._remember(t, self._view(t) if t._is_view() else self._base(t))
            if t._grad is not None:
                meta.grad = self(t._grad)
        return self._converted[id(t)]

    meta_tensor = __call__

    def _remember(self, real: Any, meta: Any) -> Any:
        self._converted[id(real)] = meta
        weakref.finalize(real, _forget, weakref.ref(self), id(real))
        return meta

    def _storage(self, t: Tensor) -> Any:
        real = t.untyped_storage()
        weakref.finalize(t, lambda kept: None, real)  # A storage keeps its identity only while Python holds it.
        if id(real) in self._converted:
            return self._converted[id(real)]
        return self._remember(real, torch.UntypedStorage(real.nbytes(), device="meta"))

    def _base(self, t: Tensor) -> Tensor:
        meta = torch.empty(0, dtype=t.dtype, device="meta")
        meta.set_(self._storage(t), t.storage_offset(), t.shape, t.stride())
        meta = meta._conj() if t.is_conj() else meta
        meta = (torch._neg_view(meta) if t.is_neg() else meta).detach()
        if t.is_leaf:
            cls = torch.nn.Parameter if isinstance(t, torch.nn.Parameter) else Tensor
            return Tensor._make_subclass(cls, meta, t.requires_grad)
        # An in-place operator gives it a history without moving it.
        return meta.copy_(torch.empty((), dtype=t.dtype, device="meta", requires_grad=True))

    def _view(self, t: Tensor) -> Tensor:
        base = self(t._base)
        with torch.set_grad_enabled(not (t.is_leaf and base.requires_grad)):
            meta = _C._replay_view(base, t)
        return meta.requires_grad_() if t.requires_grad and not meta.requires_grad else meta


def _forget(converter: weakref.ref[MetaConverter], key: int) -> None:
    if (alive := converter()) is not None:
        alive._converted.pop(key, None)
