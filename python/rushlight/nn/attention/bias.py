"""Causal masks for `scaled_dot_product_attention`, for queries and keys of different lengths."""

from __future__ import annotations

import enum
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn import functional as F

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """Whether the first query lines up with the first key, or the last with the last."""

    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CausalBias(Tensor):
    """Stands for a causal mask as `attn_mask`. It is built only where `is_causal=True` would mean another."""

    def __new__(cls, *args: Any, **kwargs: Any) -> CausalBias:
        return Tensor._make_subclass(cls, torch.empty(0))

    def __init__(self, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> None:
        self.variant, self.seq_len_q, self.seq_len_kv = CausalVariant(variant), seq_len_q, seq_len_kv

    @property
    def _diagonal(self) -> int:
        return self.seq_len_kv - self.seq_len_q if self.variant is CausalVariant.LOWER_RIGHT else 0

    def _materialize(self, device: Any = None) -> Tensor:
        return torch.ones(self.seq_len_q, self.seq_len_kv, dtype=torch.bool, device=device).tril(self._diagonal)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.scaled_dot_product_attention:
            return _attend(*args, **(kwargs or {}))
        return super().__torch_function__(func, types, args, kwargs)

    def __repr__(self) -> str:
        return repr(self._materialize())


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: CausalBias,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    if is_causal:
        raise ValueError("CausalBias should not be used with causal=True")
    mask = attn_mask._materialize(query.device) if attn_mask._diagonal else None
    result: Tensor = F.scaled_dot_product_attention(query, key, value, mask, dropout_p, mask is None, **options)
    return result


def causal_upper_left(*size: int) -> CausalBias:
    """The mask of (queries, keys) in which the first query sees only the first key, as with `is_causal=True`."""
    return CausalBias(CausalVariant.UPPER_LEFT, *size)


def causal_lower_right(*size: int) -> CausalBias:
    """The mask of (queries, keys) in which the last query sees every key, as when decoding with a cache."""
    return CausalBias(CausalVariant.LOWER_RIGHT, *size)
