"""Batching rules for element-wise operators, views, reductions, joining and indexing."""

from __future__ import annotations

import functools
from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight.func._batching import Call, NeedsLoop, map_tensors, rewrite, rule
from rushlight.func._levels import Batched, debug_unwrap, wrap

_DIM_NAMES = ("dim", "dims", "dim0", "dim1", "dim2", "dimension")


def _shifted(dim: Any, rank: int) -> Any:
    """A sample's dimension, or a list of them, as the batch's."""
    if isinstance(dim, list):
        return [_shifted(each, rank) for each in dim]
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank + 1


def _shifted_dims(call: Call, rank: int) -> dict[str, Any]:
    return {name: _shifted(call[name], rank) for name in _DIM_NAMES if name in call.args}


def _promoted(call: Call, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Samples without dimensions count for less in type promotion, which their batch would not."""
    operands = {name: tensor for name, tensor in tensors.items() if name not in ("condition", "mask")}
    if len({tensor.dtype for tensor in operands.values()}) < 2:
        return tensors
    ranked = [[tensor.dtype for tensor in operands.values() if bool(tensor.dim()) == big] for big in (True, False)]
    dtypes = [functools.reduce(torch.promote_types, each) for each in ranked if each]
    common = dtypes[0]
    if len(dtypes) == 2:
        common = torch.result_type(torch.empty(1, dtype=common), torch.empty((), dtype=dtypes[1]))
    return tensors | {name: x.to(common) for name, x in operands.items() if name not in call.op.written}


@rule("elementwise copy_")
def _elementwise(call: Call) -> Any:
    tensors = call.tensors()
    if len(tensors) == 1:
        return call.run(**call.batches())
    if call.op.name != "copy_" and any(x.dim() == 0 and call.is_batched(x) for x in tensors.values()):
        tensors = _promoted(call, tensors)
    rank = max(tensor.dim() for tensor in tensors.values())
    if call.op.written and rank > call.first.dim():
        return NotImplemented
    return call.run(**{name: call.aligned(x, rank) if call.is_batched(x) else x for name, x in tensors.items()})


@rewrite("masked_fill.Tensor masked_fill_.Tensor")
def _masked_fill(call: Call) -> Any:
    if call["value"].dim() > 0:
        return NotImplemented
    filled = torch.where(call["mask"], call["value"].to(call.first.dtype), call.first)
    return call.first.copy_(filled) if call.op.written else filled


@rewrite("fill_.Tensor")
def _fill(call: Call) -> Any:
    return call.first.copy_(call["value"]) if call["value"].dim() == 0 else NotImplemented


@rule(
    "alias detach _conj _neg_view view_as_real clone _to_copy fill_.Scalar zero_ nan_to_num nan_to_num_ "
    "empty_like zeros_like ones_like full_like"
)
def _any_shape(call: Call) -> Any:
    if call.args.get("memory_format") in (torch.channels_last, torch.channels_last_3d):
        return call.run(**call.batches(), memory_format=None)
    return call.run(**call.batches())


def _on_last_dims(rank: int, names: str) -> None:
    """For operators that take any number of dimensions before the `rank` that they work on."""

    @rule(names)
    def batched(call: Call) -> Any:
        is_plain = len(call.tensors()) == 1 and call.first.dim() >= rank
        return call.run(**call.batches()) if is_plain else NotImplemented


_on_last_dims(0, "view.dtype")
_on_last_dims(1, "view_as_complex")
_on_last_dims(3, "pixel_shuffle pixel_unshuffle")
_on_last_dims(
    2,
    "tril tril_ triu triu_ linalg_inv linalg_inv_ex linalg_cholesky linalg_cholesky_ex linalg_lu_factor "
    "linalg_lu_factor_ex _linalg_det _linalg_slogdet linalg_qr _linalg_eigh _linalg_eig _linalg_svd linalg_matrix_exp",
)


@rule("constant_pad_nd _pad_from_self")
def _pad(call: Call) -> Any:
    return call.run(**call.batches()) if len(call["pad"]) <= 2 * call.first.dim() else NotImplemented


@rule("linalg_solve_triangular cholesky_solve linalg_solve")
def _solve(call: Call) -> Any:
    (a_name, a), (b_name, b) = call.tensors().items()
    is_vector = call.op.name == "linalg_solve" and call["left"] and (b.dim() == 1 or b.shape == a.shape[:-1])
    b = b.unsqueeze(-1) if is_vector else b
    if min(a.dim(), b.dim()) < 2:
        return NotImplemented
    rank = max(a.dim(), b.dim())
    solution = call.run(**{a_name: call.aligned(a, rank), b_name: call.aligned(b, rank)})
    return solution.squeeze(-1) if is_vector else solution


@rule(
    "squeeze.dim squeeze.dims transpose select slice diagonal unfold split.Tensor split_with_sizes unbind flip "
    "unsafe_split_with_sizes _softmax _safe_softmax _log_softmax _softmax_backward_data _log_softmax_backward_data "
    "cumsum cumprod cummax cummin logcumsumexp sort.stable topk kthvalue median.dim nanmedian.dim mode max.dim "
    "min.dim prod.dim_int gather scatter scatter_ scatter_add scatter_add_ scatter_reduce scatter_reduce_ "
    "_fft_c2c _fft_r2c _fft_c2r"
)
def _along_dims(call: Call) -> Any:
    rank = call.first.dim()
    if any(tensor.dim() != rank for tensor in call.tensors().values()):
        return NotImplemented
    if rank > 0:
        return call.run(**call.batches(), **_shifted_dims(call, rank))
    if call.op.name in ("squeeze", "transpose"):
        _shifted_dims(call, rank)
        return call.batch(call.first).view(call.batch_size)
    return NotImplemented


@rule(
    "sum.dim_IntList nansum mean.dim amax amin all.dims any.dims count_nonzero.dim_IntList var.correction "
    "var_mean.correction std.correction std_mean.correction logsumexp linalg_vector_norm"
)
def _reduce(call: Call) -> Any:
    rank, dims, batch = call.first.dim(), call["dim"], call.batch(call.first)
    if dims == [] and call.op.name in ("all", "any"):
        return call.run(self=batch)
    shifted = _shifted(dims or list(range(rank)), rank)
    if rank > 0:
        return call.run(self=batch, dim=shifted)
    return map_tensors(lambda result: result.view(call.batch_size), call.run(self=batch.unsqueeze(1), dim=[1]))


def _rows(call: Call) -> Tensor:
    return call.batch(call.first).reshape(call.batch_size, call.first.numel())


@rule("sum.default mean.default prod.default max.default min.default")
def _reduce_all(call: Call) -> Any:
    if call.op.name in ("max", "min"):
        return getattr(_rows(call), f"a{call.op.name}")(1)
    return getattr(_rows(call), call.op.name)(1, dtype=call["dtype"])


@rule("argmax argmin")
def _position(call: Call) -> Any:
    rank = call.first.dim()
    if call["dim"] is not None:
        return _along_dims(call)
    found = call.run(self=_rows(call), dim=1, keepdim=False)
    return found.view(call.batch_size, *[1] * rank) if call["keepdim"] else found


@rewrite("_local_scalar_dense")
def _item(call: Call) -> Any:
    values = call.batch(call.first)
    if call.level.has_copies and call.batch_size > 0 and bool(debug_unwrap(values == values[0]).all()):
        return values[0].item()
    raise NeedsLoop(
        "vmap: It looks like you're calling .item() on a Tensor, or using it in data-dependent control flow. "
        "Its value is not the same for every sample: use torch.where instead"
    )


@rule("view.default _unsafe_view")
def _view(call: Call) -> Any:
    batch, sizes = call.batch(call.first), call["size"]
    if call.batch_size == 0:
        sizes = torch.empty(call.first.shape, device="meta").view(sizes).shape
    return (batch.view if call.op.name == "view" else batch.reshape)(call.batch_size, *sizes)


@rule("expand")
def _expand(call: Call) -> Any:
    sizes = call["size"]
    if len(sizes) < call.first.dim() or -1 in sizes[: len(sizes) - call.first.dim()]:
        return NotImplemented
    return call.aligned(call.first, len(sizes)).expand(call.batch_size, *sizes)


@rule("repeat")
def _repeat(call: Call) -> Any:
    return call.aligned(call.first, len(call["repeats"])).repeat(1, *call["repeats"])


@rule("permute")
def _permute(call: Call) -> Any:
    return call.batch(call.first).permute(0, *_shifted(call["dims"], call.first.dim()))


@rule("unsqueeze")
def _unsqueeze(call: Call) -> Any:
    return call.batch(call.first).unsqueeze(_shifted(call["dim"], call.first.dim() + 1))


@rule("squeeze.default")
def _squeeze(call: Call) -> Any:
    return call.batch(call.first).squeeze(tuple(range(1, call.first.dim() + 1)))


@rule("t")
def _t(call: Call) -> Any:
    rank = call.first.dim()
    return call.batch(call.first).transpose(min(rank, 1), rank) if rank <= 2 else NotImplemented


@rule("roll")
def _roll(call: Call) -> Any:
    if call["dims"]:
        return _along_dims(call)
    return call.run(self=_rows(call), dims=[1]).view(call.batch_size, *call.first.shape)


def _allocate(model: Tensor, sizes: list[int], strides: list[int], **options: Any) -> Tensor:
    """A batch whose samples have these strides, and lie one after another."""
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(sizes[1:], strides, strict=True))
    return model.new_empty_strided(sizes, [span, *strides], **options)


@rule("as_strided")
def _as_strided(call: Call) -> Any:
    batch, offset = call.batch(call.first), call["storage_offset"]
    offset = 0 if offset is None else offset - batch.storage_offset()
    if batch.stride(0) == 0 and batch.requires_grad and call.batch_size > 1:
        # Autograd would share one gradient among the samples that are in the same memory.
        batch = _allocate(batch, list(batch.shape), list(call.first.stride())).copy_(batch)
    sizes, strides = [call.batch_size, *call["size"]], [batch.stride(0), *call["stride"]]
    return batch.as_strided(sizes, strides, batch.storage_offset() + offset)


@rewrite("squeeze_ unsqueeze_ transpose_ t_ as_strided_")
def _change_layout(call: Call) -> Any:
    sample = call.first
    assert type(sample) is Batched
    view = getattr(torch.ops.aten, call.op.name[:-1])(*call.args.values())
    sample.data = wrap(view._batch, call.level)
    sample._batch = view._batch
    return sample


@rewrite("resize_ resize_as_ set_")
def _rebind(call: Call) -> Any:
    raise RuntimeError(f"vmap: {call.op.name}() cannot move one sample of a batch to other memory")


@rule("new_empty new_zeros new_ones new_full")
def _new(call: Call) -> Any:
    return call.run(self=call.batch(call.first), size=[call.batch_size, *call["size"]])


@rule("new_empty_strided")
def _new_strided(call: Call) -> Any:
    sizes = [call.batch_size, *call["size"]]
    return _allocate(call.batch(call.first), sizes, call["stride"], dtype=call["dtype"], device=call["device"])


@rule("select_backward slice_backward diagonal_backward unfold_backward")
def _view_backward(call: Call) -> Any:
    sizes = call["input_sizes"]
    if not sizes:
        return NotImplemented
    return call.run(**call.batches(), **_shifted_dims(call, len(sizes)), input_sizes=[call.batch_size, *sizes])


@rule("value_selecting_reduction_backward")
def _selection_backward(call: Call) -> Any:
    sizes = call["sizes"]
    if not sizes:
        return NotImplemented
    return call.run(**call.batches(), **_shifted_dims(call, len(sizes)), sizes=[call.batch_size, *sizes])


@rewrite("select_scatter slice_scatter diagonal_scatter index_put masked_scatter")
def _write_to_copy(call: Call) -> Any:
    """The copy that these write to needs room for every sample."""
    return NotImplemented if call.is_batched(call.first) else call.run(self=wrap(call.batch(call.first), call.level))


@rule("cat stack")
def _join(call: Call) -> Any:
    tensors = call["tensors"]
    rank = tensors[0].dim()
    if any(tensor.dim() != rank for tensor in tensors) or (rank == 0 and call.op.name == "cat"):
        return NotImplemented
    dim = _shifted(call["dim"], rank + (call.op.name == "stack"))
    return call.run(tensors=[call.batch(tensor) for tensor in tensors], dim=dim)


class _Subscript:
    """The indices of a sample, as indices of the batch that have a first one for choosing the sample."""

    def __init__(self, call: Call) -> None:
        indices: list[Tensor | None] = []
        for index in call["indices"]:
            indices += torch.nonzero(index).unbind(1) if _is_mask(index) else [index]
        given = {place: index for place, index in enumerate(indices) if index is not None}
        self.rank = max(index.dim() for index in given.values())
        self.result_rank = call.first.dim() - len(given) + self.rank
        # Adjacent indices leave their dimensions in place. The batch's index pulls them to the front.
        start = min(given) if max(given) - min(given) < len(given) else 0
        self.in_front = tuple(range(1, self.rank + 1))
        self.in_place = tuple(dim + start for dim in self.in_front)
        self.samples = torch.arange(call.batch_size, device=call.first.device).view(-1, *[1] * self.rank)
        aligned = [call.aligned(x, self.rank) if x is not None and call.is_batched(x) else x for x in indices]
        self.indices = [self.samples, *aligned]


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _has_fixed_shape(call: Call) -> bool:
    indices = [index for index in call["indices"] if index is not None]
    return bool(indices) and not any(_is_mask(x) and (call.is_batched(x) or x.dim() == 0) for x in indices)


def _masks_fit(call: Call) -> bool:
    dim = 0
    for index in call["indices"]:
        if _is_mask(index) and index.shape != call.first.shape[dim : dim + index.dim()]:
            return False
        dim += index.dim() if _is_mask(index) else 1
    return True


@rule("index")
def _index(call: Call) -> Any:
    if not _has_fixed_shape(call) or not _masks_fit(call):
        return NotImplemented
    subscript = _Subscript(call)
    batch, indices = call.batch(call.first), subscript.indices
    if not call.is_batched(call.first):
        # A batch of one, so that the gradient is not gathered for each sample apart.
        batch, indices[0] = call.first.unsqueeze(0), torch.zeros_like(subscript.samples)
    return call.run(self=batch, indices=indices).movedim(subscript.in_front, subscript.in_place)


@rule("index_put_")
def _index_put(call: Call) -> Any:
    if not _has_fixed_shape(call) or not _masks_fit(call):
        return NotImplemented
    subscript = _Subscript(call)
    if call["values"].dim() > subscript.result_rank:
        return NotImplemented
    values = call.aligned(call["values"], subscript.result_rank).movedim(subscript.in_place, subscript.in_front)
    return call.run(self=call.batch(call.first), indices=subscript.indices, values=values)


@rule("index_select index_add index_add_ index_copy index_copy_ index_fill.int_Scalar index_fill_.int_Scalar")
def _by_index(call: Call) -> Any:
    sample, index = call.first, call["index"]
    if sample.dim() == 0 or index.dim() > 1:
        return NotImplemented
    dim = _shifted(call["dim"], sample.dim())
    if not call.is_batched(index):
        return call.run(**(call.batches() | {"index": index}), dim=dim)
    if call.op.name != "index_select":
        return NotImplemented
    indices = call.batch(index).reshape(call.batch_size, index.numel())
    if not call.is_batched(sample):
        return sample.index_select(dim - 1, indices.flatten()).unflatten(dim - 1, indices.shape).movedim(dim - 1, 0)
    sizes = [call.batch_size, *sample.shape[: dim - 1], index.numel(), *sample.shape[dim:]]
    spread = indices.view([size if d in (0, dim) else 1 for d, size in enumerate(sizes)]).expand(sizes)
    return call.batch(sample).gather(dim, spread.long())


@rule("embedding")
def _embedding(call: Call) -> Any:
    weight, indices = call["weight"], call["indices"]
    if call["scale_grad_by_freq"] or weight.dim() != 2:
        return NotImplemented
    if not call.is_batched(weight):
        return call.run(indices=call.batch(indices))
    rows = call.batch(weight.index_select(0, indices.reshape(-1))).view(call.batch_size, *indices.shape, weight.size(1))
    if call["padding_idx"] < 0:
        return rows
    return torch.where(call.batch(indices == call["padding_idx"]).unsqueeze(-1), rows.detach(), rows)


@rule("one_hot")
def _one_hot(call: Call) -> Any:
    if call["num_classes"] < 0:
        raise RuntimeError("When vmap-ing torch.nn.functional.one_hot, please provide an explicit positive num_classes")
    return call.run(**call.batches())


@rule("bucketize.Tensor searchsorted.Tensor")
def _search(call: Call) -> Any:
    others = [tensor for name, tensor in call.tensors().items() if name != "self"]
    if any(call.is_batched(tensor) or tensor.dim() != 1 for tensor in others):
        return NotImplemented
    return call.run(self=call.batch(call["self"]))
