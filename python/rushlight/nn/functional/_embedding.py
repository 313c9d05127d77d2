"""Looking rows up in a table."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor

_BAG_MODES = ("sum", "mean", "max")


def _padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is None:
        return None
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"Padding_idx must be within num_embeddings, but got {padding_idx} for {rows} rows")
    return padding_idx % rows


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at `input`. Row `padding_idx` gets no gradient; rows above `max_norm` shrink in place."""
    padding = None if padding_idx is None else _padding_row(padding_idx, weight.size(0))
    if max_norm is not None:
        torch.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return torch.embedding(weight, input, -1 if padding is None else padding, scale_grad_by_freq, sparse)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Reduces the rows of each bag. A bag is a row of a 2-D `input`, or runs from one of `offsets` to the next."""
    if mode not in _BAG_MODES:
        raise ValueError("mode has to be one of sum, mean or max")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("max mode does not support scaling the gradient by the frequency, or sparse weights")
    if weight.dim() != 2:
        raise ValueError(f"weight has to be a 2D Tensor, but got Tensor of dimension {weight.dim()}")
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError(f"per_sample_weights {per_sample_weights.shape} must have the input's {input.shape}")
        if mode != "sum":
            raise NotImplementedError(f"per_sample_weights is only supported for mode='sum' (got mode='{mode}')")
        per_sample_weights = per_sample_weights.flatten()

    if input.dim() == 2:
        if offsets is not None:
            raise ValueError("if input is 2D, then offsets has to be None, as each row is one bag")
        offsets = torch.arange(input.size(0), dtype=input.dtype, device=input.device) * input.size(1)
        input, include_last_offset = input.flatten(), False
    elif input.dim() != 1:
        raise ValueError(f"input has to be 1D or 2D Tensor, but got Tensor of dimension {input.dim()}")
    elif offsets is None or offsets.dim() != 1:
        raise ValueError("offsets has to be a 1D Tensor when input is 1D")

    if max_norm is not None:
        torch.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    options = scale_grad_by_freq, _BAG_MODES.index(mode), sparse, per_sample_weights, include_last_offset
    return torch.embedding_bag(weight, input, offsets, *options, _padding_row(padding_idx, weight.size(0)))[0]
