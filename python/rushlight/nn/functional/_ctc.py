"""Connectionist temporal classification."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn._reduction import get_enum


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
    frames, lengths = (x.reshape(-1).tolist() if isinstance(x, Tensor) else x for x in (input_lengths, target_lengths))
    return torch.ctc_loss(log_probs, targets, frames, lengths, blank, get_enum(reduction), zero_infinity)
