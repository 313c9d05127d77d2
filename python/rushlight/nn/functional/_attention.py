"""Multi-head attention, with its projections."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn


def _additive(mask: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    """A mask to add to the scores. In a boolean one, True forbids attention."""
    if mask.dtype == torch.bool:
        return torch.zeros_like(mask, dtype=dtype).masked_fill_(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"only bool and floating types of {name} are supported, but got {mask.dtype}")
    return mask


def _merged_mask(attn_mask: Tensor | None, key_padding_mask: Tensor | None, q: Tensor, keys: int) -> Tensor | None:
    """The sum of both masks, which broadcasts to (batch, heads, queries, keys)."""
    batch, heads, queries, _ = q.shape
    mask = None
    if attn_mask is not None:
        expected = (queries, keys) if attn_mask.dim() == 2 else (batch * heads, queries, keys)
        if attn_mask.shape != expected:
            found = f"The shape of the {attn_mask.dim()}D attn_mask is {attn_mask.shape}"
            raise RuntimeError(f"{found}, but should be {expected}.")
        mask = _additive(attn_mask, "attn_mask", q.dtype)
        mask = mask if mask.dim() == 2 else mask.unflatten(0, (batch, heads))
    if key_padding_mask is not None:
        if key_padding_mask.shape != (batch, keys):
            raise AssertionError(f"Expected key_padding_mask of shape {(batch, keys)}, got {key_padding_mask.shape}")
        padding = _additive(key_padding_mask, "key_padding_mask", q.dtype).reshape(batch, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return mask


def _thirds(packed: Tensor | None, dim: int = 0) -> tuple[Any, Any, Any]:
    if packed is None:
        return None, None, None
    for_queries, for_keys, for_values = packed.chunk(3, dim)
    return for_queries, for_keys, for_values


def _in_projection(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    w_q: Tensor,
    w_k: Tensor,
    w_v: Tensor,
    b_q: Tensor | None = None,
    b_k: Tensor | None = None,
    b_v: Tensor | None = None,
) -> Sequence[Tensor]:
    return _nn.linear(q, w_q, b_q), _nn.linear(k, w_k, b_k), _nn.linear(v, w_v, b_v)


def _in_projection_packed(q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None = None) -> Sequence[Tensor]:
    """Projects the queries, keys and values by the thirds of one layer."""
    return _thirds(_nn.linear(q, w, b), -1) if q is k is v else _in_projection(q, k, v, *_thirds(w), *_thirds(b))


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for inputs of shape (length, batch, features) or (length, features).

    `is_causal` is a promise that `attn_mask` is the causal mask, which lets the kernel skip half of the work.
    """
    if query.dim() not in (2, 3) or not query.dim() == key.dim() == value.dim() or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(f"query {query.shape}, key {key.shape} and value {value.shape} do not fit together")
    width = embed_dim_to_check
    if query.size(-1) != width:
        raise AssertionError(f"was expecting embedding dimension of {width}, but got {query.size(-1)}")
    if width % num_heads:
        raise AssertionError(f"embed_dim {width} not divisible by num_heads {num_heads}")
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint; see generate_square_subsequent_mask")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("bias_k and bias_v must be given together")
    batched = query.dim() == 3
    if not batched and key_padding_mask is not None:
        key_padding_mask = key_padding_mask.unsqueeze(0)

    if in_proj_weight is not None and not use_separate_proj_weight:
        q, k, v = _in_projection_packed(query, key, value, in_proj_weight, in_proj_bias)
    else:
        weights: tuple[Any, Any, Any] = q_proj_weight, k_proj_weight, v_proj_weight
        q, k, v = _in_projection(query, key, value, *weights, *_thirds(in_proj_bias))

    def split_heads(x: Tensor) -> Tensor:
        return (x if x.dim() == 3 else x.unsqueeze(1)).unflatten(2, (num_heads, width // num_heads)).permute(1, 2, 0, 3)

    q, k, v = map(split_heads, (q, k, v))
    k = k if static_k is None else static_k.unflatten(0, q.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, q.shape[:2])
    causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if causal else _merged_mask(attn_mask, key_padding_mask, q, k.size(2))

    extras = (
        []
        if bias_k is None or bias_v is None
        else [(split_heads(bias_k.reshape(1, -1)), split_heads(bias_v.reshape(1, -1)))]
    )
    extras += [(k.new_zeros(()), v.new_zeros(()))] * add_zero_attn
    for extra in extras:
        k, v = (torch.cat([x, row.expand(*x.shape[:2], 1, x.size(3))], 2) for x, row in zip((k, v), extra, strict=True))
        mask = None if mask is None else _nn.pad(mask, (0, 1))

    dropout_p = dropout_p if training else 0.0
    attention = None
    if need_weights:
        scores = (q * math.sqrt(num_heads / width)) @ k.transpose(2, 3)
        attention = torch.dropout((scores if mask is None else scores + mask).softmax(-1), dropout_p, True)
        output = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
        attention = attention if batched else attention.squeeze(0)
    else:
        output = _nn.scaled_dot_product_attention(q, k, v, mask, dropout_p, causal)
    output = _nn.linear(output.permute(2, 0, 1, 3).flatten(2).contiguous(), out_proj_weight, out_proj_bias)
    return output if batched else output.squeeze(1), attention
