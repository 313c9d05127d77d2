"""Attention whose scores and mask are functions of the position. All scores are computed: no block is skipped."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import Tensor

__all__ = [
    "AuxOutput",
    "AuxRequest",
    "BlockMask",
    "and_masks",
    "create_block_mask",
    "create_mask",
    "flex_attention",
    "noop_mask",
    "or_masks",
]

_DEFAULT_SPARSE_BLOCK_SIZE = 128
_mask_mod_signature = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # Of the batch, head, query and key.
_score_mod_signature = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]  # Of the score, and the same.


class AuxRequest(NamedTuple):
    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    lse: Tensor | None = None
    max_scores: Tensor | None = None


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    return batch.new_ones((), dtype=torch.bool)


def and_masks(*mask_mods: _mask_mod_signature) -> _mask_mod_signature:
    return lambda *place: functools.reduce(operator.and_, (mod(*place) for mod in mask_mods), noop_mask(*place))


def or_masks(*mask_mods: _mask_mod_signature) -> _mask_mod_signature:
    return lambda *place: functools.reduce(operator.or_, (mod(*place) for mod in mask_mods), ~noop_mask(*place))


def _at_every_place(function: Callable[..., Tensor], shape: tuple[int, ...], device: Any, *values: Tensor) -> Tensor:
    """`function(*elements of values, *indices)` for each index of `shape`."""
    dims = range(len(shape))
    for dim in reversed(dims):
        function = torch.vmap(function, (*[0] * len(values), *(0 if other == dim else None for other in dims)))
    return function(*values, *(torch.arange(size, device=device) for size in shape))


def create_mask(
    mod_fn: _mask_mod_signature, B: int | None, H: int | None, Q_LEN: int, KV_LEN: int, device: Any = None
) -> Tensor:
    """The boolean tensor that `mod_fn` describes, in which True allows attention."""
    return _at_every_place(mod_fn, (B or 1, H or 1, Q_LEN, KV_LEN), device or torch.accelerator.current_accelerator())


def _outdated_mask_mod(*place: Tensor) -> Tensor:
    raise RuntimeError("A slice of a BlockMask has new positions; set its mask_mod and seq_lengths to match them")


class BlockMask:
    """A mask's function and its size. `create_block_mask` makes one."""

    def __init__(self, mask_mod: _mask_mod_signature, shape: tuple[int, ...], BLOCK_SIZE: tuple[int, int]) -> None:
        self.mask_mod, self.BLOCK_SIZE = mask_mod, BLOCK_SIZE
        self._batch, self.seq_lengths = shape[:2], shape[2:]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._batch, *self.seq_lengths)

    def to(self, device: Any) -> BlockMask:
        """Itself, since it holds no tensors."""
        return self

    def __getitem__(self, index: Any) -> BlockMask:
        return BlockMask(_outdated_mask_mod, self.shape, self.BLOCK_SIZE)

    def __repr__(self) -> str:
        return f"BlockMask(shape={self.shape})"


def create_block_mask(
    mask_mod: _mask_mod_signature,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: Any = None,
    BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
    _compile: bool = False,
    **kernel_options: object,
) -> BlockMask:
    """`mask_mod(batch, head, query, key)` says whether that query may attend to that key."""
    blocks = (BLOCK_SIZE, BLOCK_SIZE) if isinstance(BLOCK_SIZE, int) else BLOCK_SIZE
    return BlockMask(mask_mod, (B or 1, H or 1, Q_LEN, KV_LEN), blocks)


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: _score_mod_signature | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: object = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """Attention over (batch, heads, length, features), with each score replaced by `score_mod(score, *its place)`."""
    if not query.dim() == key.dim() == value.dim() == 4:
        raise NotImplementedError(f"query, key and value must be 4D, but are {query.shape}, {key.shape}, {value.shape}")
    shape = (*query.shape[:3], key.size(2))
    heads, key_heads = query.size(1), key.size(1)
    if heads % key_heads if enable_gqa else heads != key_heads:
        raise ValueError(f"query has {heads} heads and key {key_heads}; with enable_gqa=True, a multiple would do")
    mask = None
    if block_mask is not None:
        if tuple(block_mask.seq_lengths) != shape[2:]:
            raise ValueError(f"block_mask was created for lengths {block_mask.seq_lengths}, but they are {shape[2:]}")
        mask = create_mask(block_mask.mask_mod, *shape, device=query.device)  # type: ignore[misc]
    if score_mod is None and not return_lse and return_aux is None:
        return torch._C._nn.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=enable_gqa)

    wide = torch.promote_types(query.dtype, torch.float32)
    key, value = (each.repeat_interleave(heads // key_heads, 1) for each in (key, value))
    scores = query.to(wide) @ key.to(wide).mT * (query.size(3) ** -0.5 if scale is None else scale)
    if score_mod is not None:
        scores = _at_every_place(score_mod, shape, query.device, scores).to(wide)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    is_blind = scores.isneginf().all(3, keepdim=True)  # A query that sees no key gives zeros, and no NaN gradient.
    finite = scores.masked_fill(is_blind, 0)
    output = finite.softmax(3).masked_fill(is_blind, 0).to(value.dtype) @ value
    if not return_lse and return_aux is None:
        return output
    lse = finite.logsumexp(3).masked_fill(is_blind.squeeze(3), -math.inf)
    if return_aux is None:
        return output, lse
    return output, AuxOutput(lse if return_aux.lse else None, scores.amax(3) if return_aux.max_scores else None)
