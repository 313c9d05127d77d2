"""Connectionist temporal classification."""

from __future__ import annotations

import math
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn._reduction import get_enum


def _log_sum(*terms: Tensor) -> Tensor:
    """logsumexp whose gradient is zero, not NaN, where every term is impossible."""
    stacked = torch.stack(terms)
    impossible = (stacked == -math.inf).all(0)
    return stacked.masked_fill(impossible, 0).logsumexp(0).masked_fill(impossible, -math.inf)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negated log-probability of all alignments of each target with its (time, batch, classes) log-probabilities.

    `targets` is padded to (batch, length), or concatenated. "mean" first divides each loss by its target's length.
    """
    number, batched = get_enum(reduction), log_probs.dim() == 3
    log_probs = log_probs if batched else log_probs.unsqueeze(1)
    frames, lengths = (torch.as_tensor(x).reshape(-1).tolist() for x in (input_lengths, target_lengths))
    steps, batch, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"blank must be in label range, but got {blank} for {classes} classes")
    if len(frames) != batch or len(lengths) != batch:
        raise RuntimeError(f"input_lengths and target_lengths must be of size batch_size, {batch}")
    if min(frames + lengths) < 0 or max(frames) > steps:
        raise RuntimeError(f"Expected lengths to be at least 0, and input_lengths at most {steps}, but got {frames}")
    if targets.dim() == 2 and max(lengths) > targets.size(1):
        raise RuntimeError(f"Expected targets to have size at least {max(lengths)} at dimension 1, got {targets.shape}")

    # The states: a blank, the first label, a blank, and so on. Two more in front are never reached.
    labels = torch.full((batch, 2 * max(lengths) + 3), blank, device=log_probs.device)
    for row, target, length in zip(
        labels, targets if targets.dim() == 2 else targets.split(lengths), lengths, strict=True
    ):
        row[3 : 3 + 2 * length : 2] = target[:length]
    cannot_skip = labels[:, 2:] == labels[:, :-2]
    emissions = log_probs.gather(2, labels[:, 2:].expand(steps, -1, -1))
    ends = labels.new_tensor(frames).unsqueeze(1)

    alpha = log_probs.new_full(cannot_skip.shape, -math.inf)
    alpha[:, 0] = 0
    for step, emission in enumerate(emissions.unbind()[: max(frames)]):
        before = torch.constant_pad_nd(alpha, (2, 0), -math.inf)
        reached = _log_sum(alpha, before[:, 1:-1], before[:, :-2].masked_fill(cannot_skip, -math.inf)) + emission
        alpha = torch.where(ends > step, reached, alpha)

    counts = labels.new_tensor(lengths)
    final_states = 2 * counts.unsqueeze(1) + torch.arange(2, device=counts.device)
    losses = -_log_sum(*torch.constant_pad_nd(alpha, (1, 0), -math.inf).gather(1, final_states).unbind(1))
    if zero_infinity:
        losses = losses.masked_fill(losses == math.inf, 0)
    if number == 0:
        return losses if batched else losses.squeeze(0)
    return losses.sum() if number == 2 else (losses / counts.clamp_min(1)).mean()
