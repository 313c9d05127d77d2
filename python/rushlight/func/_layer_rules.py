"""Batching rules for products, convolutions, normalisations and losses."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight.func._batching import Call, map_tensors, rewrite, rule
from rushlight.func._levels import wrap

_NO_REDUCTION, _MEAN = 0, 1
_FACTOR_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}


@rule("matmul _matmul mm bmm mv dot")
def _matmul(call: Call) -> Any:
    left, right = call.tensors().values()
    ranks = (left.dim(), right.dim())
    if 0 in ranks or ranks != _FACTOR_RANKS.get(call.op.name, ranks):
        return NotImplemented
    if not call.is_batched(right) and right.dim() <= 2:
        return call.batch(left) @ right
    if not call.is_batched(left) and left.dim() <= 2:
        # With the shared factor on the right, the batch is only more rows of one product.
        if right.dim() == 1:
            return call.batch(right) @ left.t()
        product = call.batch(right).mT @ left.t()
        return product.mT.contiguous() if left.dim() == 2 else product
    factors = (left.unsqueeze(0) if ranks[0] == 1 else left, right.unsqueeze(1) if ranks[1] == 1 else right)
    product = torch.matmul(*(call.aligned(x, max(*ranks, 2)) if call.is_batched(x) else x for x in factors))
    added = [dim for dim, rank in zip((-2, -1), ranks, strict=True) if rank == 1]
    return product.squeeze(added) if added else product


@rewrite("addmm baddbmm addmv addr")
def _add_product(call: Call) -> Any:
    addend, left, right = call.tensors().values()
    if addend.dtype != left.dtype or addend.dtype == torch.bool:
        return NotImplemented
    multiply = {"addmm": torch.mm, "baddbmm": torch.bmm, "addmv": torch.mv, "addr": torch.outer}[call.op.name]
    product = multiply(left, right)
    product = product if call["alpha"] == 1 else product * call["alpha"]
    return product if call["beta"] == 0 else product.add(addend.expand_as(product), alpha=call["beta"])


@rewrite("linear _linear")
def _linear(call: Call) -> Any:
    sample, weight, bias = call.args.values()
    if weight.dim() != 2 or sample.dim() == 0 or (bias is not None and bias.dim() != 1):
        return NotImplemented
    if not call.is_batched(weight) and not call.is_batched(bias):
        return wrap(call.run(input=call.batch(sample)), call.level)
    # In this order, the gradient of the weight comes out with the weight's own strides.
    rows = sample.reshape(sample.shape[:-1].numel(), sample.size(-1))
    product = (weight @ rows.t()).t().contiguous().view(*sample.shape[:-1], weight.size(0))
    return product if bias is None else product + bias


def _unfolded(call: Call, results: Any, count: int) -> Any:
    return map_tensors(lambda result: result.unflatten(0, (call.batch_size, count)), results)


def _folded(call: Call, tensors: dict[str, Tensor], **replaced: Any) -> Any:
    """Runs an operator that treats each item of its first dimension alone, on the items of all samples."""
    folded = {name: call.batch(tensor).flatten(0, 1) for name, tensor in tensors.items()}
    return _unfolded(call, call.run(**folded, **replaced), call.first.size(0))


_POOLS = "max_pool{0}d_with_indices adaptive_max_pool{0}d avg_pool{0}d _adaptive_avg_pool{0}d"
_RESAMPLERS = (
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d "
    "_upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa"
)
_BY_PLANE = f"{_POOLS.format(2)} {_POOLS.format(3)} {_RESAMPLERS}".split()


@rule(" ".join(f"{name}.default {name}_backward.default" for name in _BY_PLANE))
@rule("max_unpool2d max_unpool3d grid_sampler_2d grid_sampler_3d channel_shuffle")
def _by_item(call: Call) -> Any:
    if call.first.dim() < 3:
        return NotImplemented
    if "input_size" not in call.args:
        return _folded(call, call.tensors())
    count, *sizes = call["input_size"]
    return _folded(call, call.tensors(), input_size=[call.batch_size * count, *sizes])


@rule("im2col col2im")
def _by_image(call: Call) -> Any:
    has_items = call.first.dim() == (4 if call.op.name == "im2col" else 3)
    return _folded(call, call.tensors()) if has_items else call.run(**call.batches())


@rule("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward")
def _attention(call: Call) -> Any:
    tensors = call.tensors()
    if (mask := tensors.get("attn_mask")) is not None:
        tensors["attn_mask"] = mask.expand(call["query"].size(0), *(1, 1, 1, *mask.shape)[-3:])
    return _folded(call, tensors)


def _as_channels(call: Call, images: Tensor) -> Tensor:
    """The images of all samples side by side, so that each sample is a group of channels."""
    return call.batch(images).transpose(0, 1).flatten(1, 2)


def _from_channels(call: Call, images: Tensor) -> Tensor:
    return images.unflatten(1, (call.batch_size, -1)).transpose(0, 1).contiguous()


def _per_channel(values: Tensor | None, images: Tensor) -> Tensor | None:
    return None if values is None else values.view(values.size(0), *[1] * (images.dim() - 2))


def _affine(values: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    result = values if weight is None else values * weight
    return (result if bias is None else result + bias).to(values.dtype)


@rewrite("convolution")
def _convolution(call: Call) -> Any:
    images, weight, bias = call["input"], call["weight"], call["bias"]
    if images.dim() != weight.dim() or call.batch_size == 0:
        return NotImplemented
    if call.is_batched(weight):
        weights = call.batch(weight).flatten(0, 1)
        biases = None if bias is None else call.batch(bias).flatten()
        groups = call["groups"] * call.batch_size
        result = call.run(input=_as_channels(call, images), weight=weights, bias=biases, groups=groups)
        return wrap(_from_channels(call, result), call.level)
    if call.is_batched(bias):
        return call.run(bias=None) + _per_channel(bias, images)
    return wrap(_folded(call, {"input": images}), call.level)


@rule("convolution_backward")
def _convolution_backward(call: Call) -> Any:
    grad, images, weight = call["grad_output"], call["input"], call["weight"]
    if call.batch_size == 0:
        return NotImplemented
    for_input, for_weight, for_bias = call["output_mask"]
    folds = not call.is_batched(weight)
    results: list[Tensor | None] = [None, None, None]
    if for_input and folds:
        results[0] = _folded(call, {"grad_output": grad, "input": images}, output_mask=[True, False, False])[0]
    if for_weight or (for_input and not folds):
        of_input, of_weight, _ = call.run(
            grad_output=_as_channels(call, grad),
            input=_as_channels(call, images),
            weight=call.batch(weight).flatten(0, 1),
            bias_sizes=None,
            groups=call["groups"] * call.batch_size,
            output_mask=[for_input and not folds, for_weight, False],
        )
        results[0] = _from_channels(call, of_input) if for_input and not folds else results[0]
        results[1] = _unfolded(call, of_weight, weight.size(0)) if for_weight else None
    if for_bias:
        results[2] = call.batch(grad.sum([0, *range(2, grad.dim())]))
    return results


def _wrapped(call: Call, results: Any) -> Any:
    return map_tensors(lambda batch: wrap(batch, call.level), results)


def _without_batched_parameters(call: Call) -> dict[str, None]:
    """A kernel takes one weight and bias. Those that differ between samples have to be applied after it."""
    names = [name for name in ("weight", "bias") if name in call.args]
    return dict.fromkeys(names) if any(call.is_batched(call[name]) for name in names) else {}


@rewrite("native_layer_norm _fused_rms_norm")
def _layer_norm(call: Call) -> Any:
    if call.first.dim() < len(call["normalized_shape"]):
        return NotImplemented
    removed = _without_batched_parameters(call)
    result, *statistics = _wrapped(call, call.run(input=call.batch(call.first), **removed))
    return _affine(result, call["weight"], call.args.get("bias")) if removed else result, *statistics


@rewrite("native_layer_norm_backward")
def _layer_norm_backward(call: Call) -> Any:
    grad, sample, weight = call["grad_out"], call["input"], call["weight"]
    if call.is_batched(weight) or call["rstd"].dim() != sample.dim() or call["rstd"].dtype != grad.dtype:
        return NotImplemented
    for_input, for_weight, for_bias = call["output_mask"]
    batches = {name: call.batch(call[name]) for name in ("grad_out", "input", "mean", "rstd")}
    shape = call["normalized_shape"]
    return (
        wrap(call.run(**batches, output_mask=[True, False, False])[0], call.level) if for_input else None,
        (grad * ((sample - call["mean"]) * call["rstd"])).sum_to_size(shape) if for_weight else None,
        grad.sum_to_size(shape) if for_bias else None,
    )


@rewrite("native_group_norm")
def _group_norm(call: Call) -> Any:
    removed = _without_batched_parameters(call)
    folded = _folded(call, {"input": call.first}, N=call.batch_size * call["N"], **removed)
    result, *statistics = _wrapped(call, folded)
    if removed:
        result = _affine(result, _per_channel(call["weight"], result), _per_channel(call["bias"], result))
    return result, *statistics


@rewrite("native_batch_norm")
def _batch_norm(call: Call) -> Any:
    running = [call[name] for name in ("running_mean", "running_var") if call[name] is not None]
    if not any(map(call.is_batched, (call.first, *running))):
        result, *statistics = call.run(weight=None, bias=None)
        return _affine(result, _per_channel(call["weight"], result), _per_channel(call["bias"], result)), *statistics
    if call["training"] and not all(map(call.is_batched, running)):
        raise RuntimeError(
            "Batch norm got a batched tensor as input while the running_mean or running_var, which will be updated in "
            "place, were not batched. Use eval mode, or replace_all_batch_norm_modules_()"
        )
    if call.batch_size == 0:
        return NotImplemented
    vectors = {name: batch.flatten() for name, batch in call.batches().items() if name != "input"}
    result, *statistics = call.run(input=_as_channels(call, call.first), **vectors)
    for name in ("running_mean", "running_var") if call["training"] and running else ():
        # As in the kernel, this is not counted as a write: backward has saved these, though it will not read them.
        target = call.batch(call[name]).data
        target.copy_(vectors[name].view(target.shape))
    rows = [each.view(call.batch_size, each.numel() // call.batch_size) for each in statistics]
    return _wrapped(call, [_from_channels(call, result), *rows])


@rule("native_batch_norm_backward")
def _batch_norm_backward(call: Call) -> Any:
    if call.batch_size == 0:
        return NotImplemented
    images = {name: _as_channels(call, call[name]) for name in ("grad_out", "input")}
    of_input, *others = call.run(
        **({name: batch.flatten() for name, batch in call.batches().items() if name not in images} | images)
    )
    return None if of_input is None else _from_channels(call, of_input), *_unfolded(call, others, call.first.size(1))


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NO_REDUCTION else losses.mean() if reduction == _MEAN else losses.sum()


@rewrite("mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits")
def _loss(call: Call) -> Any:
    tensors = call.tensors()
    rank = max(tensor.dim() for tensor in tensors.values())
    losses = call.run(**{name: call.aligned(x, rank) for name, x in tensors.items()}, reduction=_NO_REDUCTION)
    return _reduced(wrap(losses, call.level), call["reduction"])


def _has_one_class_each(scores: Tensor, target: Tensor) -> bool:
    return scores.dim() > 0 and target.shape == (scores.shape[:1] + scores.shape[2:] if scores.dim() > 1 else ())


@rewrite("nll_loss_backward")
def _nll_loss_backward(call: Call) -> Any:
    grad = call.first
    if sum(map(call.is_batched, call.args.values())) > 1 or not call.is_batched(grad):
        return NotImplemented
    slopes = call.run(grad_output=torch.ones(grad.shape, dtype=grad.dtype, device=grad.device))
    return slopes * (grad.unsqueeze(1) if grad.dim() > 0 and slopes.dim() > 1 else grad)


@rewrite("nll_loss_forward")
def _nll_loss(call: Call) -> Any:
    scores, target, weight = call["self"], call["target"], call["weight"]
    if call.is_batched(weight) or not _has_one_class_each(scores, target):
        return NotImplemented
    rows, classes = call.batch(scores), call.batch(target)
    if scores.dim() > 1:
        rows, classes = rows.flatten(0, 1), classes.flatten(0, 1)
    losses = call.run(self=rows, target=classes, reduction=_NO_REDUCTION)[0]
    losses = wrap(losses.view(call.batch_size, *target.shape), call.level)
    if call["reduction"] == _NO_REDUCTION and scores.dim() > 1:
        return losses, scores.new_zeros(())
    counts = target != call["ignore_index"]
    total = (counts if weight is None else weight.detach()[target.long() * counts] * counts).sum(dtype=scores.dtype)
    return losses.sum() / total if call["reduction"] == _MEAN else losses.sum(), total
