"""Losses. `reduction` is "mean", "sum" or "none"; `size_average` and `reduce` are its deprecated spelling."""

from __future__ import annotations

import math

import rushlight as torch
from rushlight import Tensor
from rushlight._C import _nn
from rushlight.nn._reduction import get_enum, resolve
from rushlight.nn.modules.utils import _warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Flag = bool | None

_NONE, _MEAN, _SUM = 0, 1, 2


def _number(size_average: Flag, reduce: Flag, reduction: str) -> int:
    return get_enum(resolve(size_average, reduce, reduction))


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


def _regression(
    loss: Callable[..., Tensor],
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    *options: float,
    weighted_mean: bool = True,
) -> Tensor:
    if input.shape != target.shape:
        _warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "They are broadcast, which is rarely what was meant.",
            stacklevel=3,
        )
    if weight is None:
        return loss(input, target, reduction, *options)
    if weight.shape != input.shape:
        raise ValueError(f"Weights and input must have the same size, but got {weight.shape} and {input.shape}")
    losses = loss(input, target, _NONE, *options) * weight
    return losses.sum() / weight.sum() if reduction == _MEAN and weighted_mean else _reduced(losses, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    return _regression(_nn.mse_loss, input, target, weight, _number(size_average, reduce, reduction))


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    return _regression(_nn.l1_loss, input, target, weight, _number(size_average, reduce, reduction))


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Quadratic for errors below `beta`, and linear with slope one above."""
    return _regression(_nn.smooth_l1_loss, input, target, None, _number(size_average, reduce, reduction), beta)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error below `delta`, and linear with slope `delta` above."""
    return _regression(_nn.huber_loss, input, target, weight, get_enum(reduction), delta, weighted_mean=False)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target class. Classes run along dimension 1."""
    return _nn.nll_loss_nd(input, target, weight, _number(size_average, reduce, reduction), ignore_index)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of logits, whose classes run along dimension 1, against class indices or probabilities."""
    number = _number(size_average, reduce, reduction)
    return _nn.cross_entropy_loss(input, target, weight, number, ignore_index, label_smoothing)


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities. Each logarithm is at least -100."""
    _check_same_shape(input, target)
    return _nn.binary_cross_entropy(input, target, weight, _number(size_average, reduce, reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _check_same_shape(input, target)
    number = _number(size_average, reduce, reduction)
    return torch.binary_cross_entropy_with_logits(input, target, weight, pos_weight, number)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence of log-probabilities `input` from `target`. "batchmean" reduces as its definition does."""
    reduction = resolve(size_average, reduce, reduction)
    if reduction == "mean":
        _warn("reduction: 'mean' also divides by the size of the support; 'batchmean' gives the KL divergence")
    if reduction != "batchmean":
        return torch.kl_div(input, target, get_enum(reduction), log_target=log_target)
    total = torch.kl_div(input, target, _SUM, log_target=log_target)
    return total / input.size(0) if input.dim() else total


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Flag = None,
    eps: float = 1e-8,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`full` adds Stirling's approximation of log(target!)."""
    return torch.poisson_nll_loss(input, target, log_input, full, eps, _number(size_average, reduce, reduction))


def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """`input` holds the means. `var` is a number, or has the input's shape, perhaps without its last dimension."""
    if not isinstance(var, Tensor):
        var = torch.full_like(input, var)
    if not var.is_meta and (var < 0).any():
        raise ValueError("var has negative entry/entries")
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    mismatches = [size for size, wanted in zip(var.shape, input.shape, strict=False) if size != wanted]
    if var.dim() != input.dim() or mismatches not in ([], [1]):
        raise ValueError(f"var is of incorrect size: {var.shape}, for an input of {input.shape}")
    var = var.clone()
    with torch.no_grad():  # The floor guards the value, and leaves the gradient alone.
        var.clamp_(min=eps)
    losses = 0.5 * (var.log() + (input - target) ** 2 / var)
    return _reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, get_enum(reduction))


def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    return _nn.soft_margin_loss(input, target, _number(size_average, reduce, reduction))


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss of each class, averaged over the classes."""
    losses = -(target * _nn.log_sigmoid(input) + (1 - target) * _nn.log_sigmoid(-input))
    losses = losses if weight is None else losses * weight
    return _reduced(losses.mean(-1), _number(size_average, reduce, reduction))


def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """A sample's labels are the entries of its row of `target` before the first -1."""
    return _nn.multilabel_margin_loss(input, target, _number(size_average, reduce, reduction))


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    _check_multi_margin(p, weight)
    return _nn.multi_margin_loss(input, target, p, margin, weight, _number(size_average, reduce, reduction))


def _check_multi_margin(p: int, weight: Tensor | None) -> None:
    if p not in (1, 2):
        raise ValueError(f"only p == 1 and p == 2 supported, but got {p}")
    if weight is not None and weight.dim() != 1:
        raise ValueError(f"weight must be one-dimensional, but has shape {weight.shape}")


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    return torch.hinge_embedding_loss(input, target, margin, _number(size_average, reduce, reduction))


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    return torch.cosine_embedding_loss(input1, input2, target, margin, _number(size_average, reduce, reduction))


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    return torch.margin_ranking_loss(input1, input2, target, margin, _number(size_average, reduce, reduction))


def _check_margin(margin: float) -> None:
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    _check_margin(margin)
    number = _number(size_average, reduce, reduction)
    return torch.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, number)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """A `triplet_margin_loss` with any function as its distance."""
    _check_margin(margin)
    if not anchor.dim() == positive.dim() == negative.dim():
        raise RuntimeError(
            "The anchor, positive, and negative tensors are expected to have the same number of dimensions"
        )
    distance = distance_function or torch.pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = torch.minimum(far, distance(positive, negative))
    return _reduced((margin + near - far).clamp_min(0), get_enum(reduction))
