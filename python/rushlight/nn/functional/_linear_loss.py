"""A classifier's last projection together with its cross entropy."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn
from rushlight.nn._reduction import get_enum
from rushlight.utils.checkpoint import checkpoint


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target)`; the weight is (classes, ..., features).

    With `options`, the batch goes in chunks whose logits are computed again in backward, so they never all exist.
    """
    outputs, number = linear_weight.shape[:-1], get_enum(reduction)
    if not outputs or input.dim() not in ((1, 2) if len(outputs) == 1 else (2,)):
        raise RuntimeError(f"an input of shape {input.shape} does not fit a linear_weight of {linear_weight.shape}")
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected linear_bias shape {tuple(outputs)}, got {tuple(linear_bias.shape)}")
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    matrix, bias = linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten()

    def loss(rows: Tensor, labels: Tensor, number: int) -> Tensor:
        logits = _nn.linear(rows, matrix, bias).unflatten(-1, outputs)
        return _nn.cross_entropy_loss(logits, labels, weight, number, ignored, label_smoothing)

    if options is None or input.dim() == 1 or target.shape[:1] != input.shape[:1]:
        return loss(input, target, number)
    size = options.batch_chunk_size or input.size(1)  # Then a chunk's logits take as much memory as the weight.
    chunks = zip(input.split(size), target.split(size), strict=True)
    losses = torch.cat([checkpoint(loss, *chunk, 0, use_reentrant=False, preserve_rng_state=False) for chunk in chunks])
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    if target.is_floating_point():
        return losses.mean()
    counted, wide = target != ignored, torch.promote_types(losses.dtype, torch.float32)
    shares = counted if weight is None else weight[target * counted] * counted
    return (losses.sum(dtype=wide) / shares.sum(dtype=wide)).to(losses.dtype)
