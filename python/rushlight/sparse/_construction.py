"""Sparse tensors from their parts. Indices are always checked: it takes one pass, and nothing later need doubt them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.sparse import _entries
from rushlight.sparse._entries import Entries
from rushlight.sparse._tensor import COMPRESSED, Contents, SparseTensor, arrange, pack, track


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def _as_indices(data: Any, device: torch.device) -> Tensor:
    indices = torch.as_tensor(data, device=device)
    return indices if indices.dtype == torch.int32 and isinstance(data, Tensor) else indices.long()


def _extent(coordinates: Tensor, dim: int, size: int | None) -> int:
    """The size of a dimension, which is as small as can be if it is not given."""
    if coordinates.numel() == 0 or coordinates.is_meta:
        return size or 0
    lowest, highest = int(coordinates.min()), int(coordinates.max())
    _require(lowest >= 0, f"found negative index {lowest} for dim {dim}")
    _require(
        size is None or highest < size,
        f"size is inconsistent with indices: for dim {dim}, size is {size} but found index {highest}",
    )
    return highest + 1 if size is None else size


def _check_size(size: Sequence[int] | None, sparse_dim: int, values: Tensor) -> Sequence[int | None]:
    """Returns the sizes of the sparse dimensions."""
    if size is None:
        return [None] * sparse_dim
    _require(
        len(size) == sparse_dim + values.dim() - 1 and tuple(size[sparse_dim:]) == values.shape[1:],
        f"size {tuple(size)} does not fit {sparse_dim} sparse dimensions and values of shape {tuple(values.shape)}",
    )
    return size[:sparse_dim]


def _finish(tensor: SparseTensor, values: Tensor, requires_grad: bool) -> Tensor:
    tensor = track(tensor, values)
    return tensor.requires_grad_() if requires_grad else tensor


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: torch.dtype | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A tensor that is zero but for `values[i]` at the coordinates `indices[:, i]`. Repeated coordinates add up.

    With only a size, it has no entries.
    """
    if values is None:
        shape = indices if size is None else size
        empty = _entries.empty(shape, len(shape), torch.empty(0, dtype=dtype, device=device))
        return pack(empty, torch.sparse_coo).requires_grad_(requires_grad)
    values = torch.atleast_1d(torch.as_tensor(values, dtype=dtype, device=device))
    indices = _as_indices(indices, values.device).long()
    _require(indices.dim() == 2, f"indices must be sparse_dim x nnz, but got: {list(indices.shape)}")
    _require(
        indices.shape[1] == len(values),
        f"indices and values must have same nnz, but got nnz from indices: {indices.shape[1]}, "
        f"nnz from values: {len(values)}",
    )
    sizes = _check_size(size, len(indices), values)
    shape = (*(_extent(indices[dim], dim, given) for dim, given in enumerate(sizes)), *values.shape[1:])
    entries = Entries(indices, values.detach(), shape, bool(is_coalesced) or len(values) < 2)
    if is_coalesced and not indices.is_meta:
        keys = entries.keys()
        _require(
            (keys[1:] > keys[:-1]).all(), "cannot set is_coalesced to true if indices are repeated or out of order"
        )
    return _finish(pack(entries, torch.sparse_coo), values, requires_grad)


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    layout: torch.layout,
    dtype: torch.dtype | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A CSR or CSC matrix. The entries of row (or column) i are those from `compressed_indices[i]` up to the next."""
    values = torch.atleast_1d(torch.as_tensor(values, dtype=dtype, device=device))
    starts, plain = _as_indices(compressed_indices, values.device), _as_indices(plain_indices, values.device)
    _require(layout is not torch.sparse_coo, "expected a compressed layout, but got torch.sparse_coo")
    arrange(
        _entries.empty([0] * (starts.dim() + 1), starts.dim() + 1, values), layout
    )  # Refuses what is not supported.
    dim, starts_name, plain_name = COMPRESSED[layout]
    _require(plain.shape == values.shape[:1], f"{plain_name} must have one index for each of {len(values)} values")
    _require(
        len(starts) > 0 and starts[0] == 0 and starts[-1] == len(values) and (starts[1:] >= starts[:-1]).all(),
        f"{starts_name} must rise from 0 to the number of values, {len(values)}",
    )
    sizes = _check_size(size, 2, values)
    _require(sizes[dim] in (None, len(starts) - 1), f"{starts_name} must have one more element than {sizes[dim]}")
    pair = (len(starts) - 1, _extent(plain, 1 - dim, sizes[1 - dim]))
    shape = (pair[dim], pair[1 - dim], *values.shape[1:])
    return _finish(SparseTensor(Contents((starts, plain), values.detach()), shape, layout), values, requires_grad)


def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix with compressed rows. See `sparse_compressed_tensor`."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **{**options, "layout": torch.sparse_csr})


def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix with compressed columns. See `sparse_compressed_tensor`."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **{**options, "layout": torch.sparse_csc})


def embedding_gradient(
    grad: Tensor, indices: Tensor, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    """The kernel of `embedding_sparse_backward`."""
    _require(not scale_grad_by_freq, "embedding_backward: scale_grad_by_freq not supported with sparse gradients")
    width = grad.shape[-1]
    entries = Entries(indices.reshape(1, -1).long(), grad.reshape(indices.numel(), width), (num_weights, width))
    return pack(entries.subset(entries.indices[0] != padding_idx), torch.sparse_coo)
