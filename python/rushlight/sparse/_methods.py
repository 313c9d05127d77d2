"""The methods of `Tensor` that concern sparse layouts. Dense tensors have them too."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.sparse import _entries
from rushlight.sparse._tensor import (
    SparseTensor,
    coalesced,
    tracked_entries,
    tracked_pack,
    tracked_values,
    unpack,
)


def _sparse(tensor: Tensor, method: str, layout: torch.layout | None = None) -> SparseTensor:
    if not isinstance(tensor, SparseTensor) or layout not in (None, tensor.layout):
        raise RuntimeError(f"{method} expected {layout or 'a sparse'} tensor layout but got {tensor.layout}")
    return tensor


def _merged(tensor: SparseTensor, wanted: str) -> SparseTensor:
    if tensor.is_sparse and not tensor._contents.is_coalesced:
        raise RuntimeError(f"Cannot get {wanted} on an uncoalesced tensor, please call .coalesce() first")
    return tensor


def to_dense(self: Tensor, dtype: torch.dtype | None = None, *, masked_grad: bool | None = None) -> Tensor:
    """A dense tensor is returned as it is. The gradient of a sparse one has only its own entries."""
    return (_entries.to_dense(tracked_entries(self)) if isinstance(self, SparseTensor) else self).to(dtype)


def to_sparse(
    self: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: torch.layout | None = None,
    blocksize: Any = None,
    dense_dim: int | None = None,
) -> Tensor:
    """Converts to `layout`, by default COO. The last `dense_dim` dimensions stay dense within each entry."""
    layout = layout or torch.sparse_coo
    if blocksize is not None:
        raise NotImplementedError("Rushlight has no block-sparse layouts")
    if sparse_dim is None:
        sparse_dim = self.dim() - dense_dim if dense_dim is not None else self.sparse_dim() or self.dim()
    if not min(1, self.dim()) <= sparse_dim <= self.dim():
        raise RuntimeError(f"sparse_dim must be between 1 and {self.dim()}, but got {sparse_dim}")
    if not isinstance(self, SparseTensor):
        return tracked_pack(_entries.from_dense(self, sparse_dim), layout)
    if layout is self.layout and sparse_dim == self.sparse_dim():
        return self
    entries = _entries.coalesce(_entries.with_sparse_dim(tracked_entries(self), sparse_dim))
    return tracked_pack(entries.with_values(entries.values.clone()), layout)


def to_sparse_coo(self: Tensor) -> Tensor:
    """The tensor as a list of coordinates and values."""
    return to_sparse(self)


def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix with compressed rows."""
    return to_sparse(self, layout=torch.sparse_csr, dense_dim=dense_dim)


def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix with compressed columns."""
    return to_sparse(self, layout=torch.sparse_csc, dense_dim=dense_dim)


def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """This tensor's elements at the places where the sparse `mask` has entries."""
    places = unpack(_sparse(mask, "sparse_mask"))
    if self.shape != mask.shape:
        raise RuntimeError(f"sparse_mask(): operands have incompatible sizes {self.shape} and {mask.shape}")
    places = _entries.coalesce(places)
    source = tracked_entries(self) if isinstance(self, SparseTensor) else self
    return tracked_pack(places.with_values(_entries.values_at(source, places)), mask.layout)


def sparse_dim(self: Tensor) -> int:
    """How many dimensions are stored as indices."""
    return self.dim() - dense_dim(self)


def dense_dim(self: Tensor) -> int:
    """How many of the last dimensions are stored densely."""
    return int(self._contents.values.dim() - 1 if isinstance(self, SparseTensor) else self.dim())


def coalesce(self: Tensor) -> Tensor:
    """Sorts the entries, and adds up those in one place."""
    return coalesced(_sparse(self, "coalesce", torch.sparse_coo))


def is_coalesced(self: Tensor) -> bool:
    """Whether a sparse tensor's entries are known to be sorted and distinct."""
    return _sparse(self, "is_coalesced", torch.sparse_coo)._contents.is_coalesced


def _nnz(self: Tensor) -> int:
    return len(_values(self))


def _indices(self: Tensor) -> Tensor:
    return _sparse(self, "indices", torch.sparse_coo)._contents.indices[0].detach()


def _values(self: Tensor) -> Tensor:
    return _sparse(self, "values")._contents.values.detach()


def indices(self: Tensor) -> Tensor:
    """The coordinates of a coalesced sparse tensor's entries, as columns."""
    return _indices(_merged(_sparse(self, "indices"), "indices"))


def values(self: Tensor) -> Tensor:
    """A view of the entries' values, through which gradients flow."""
    return tracked_values(_merged(_sparse(self, "values"), "values"))


def crow_indices(self: Tensor) -> Tensor:
    """Where each row's entries start, in a tensor with compressed rows."""
    return _sparse(self, "crow_indices", torch.sparse_csr)._contents.indices[0].detach()


def col_indices(self: Tensor) -> Tensor:
    """The column of each entry, in a tensor with compressed rows."""
    return _sparse(self, "col_indices", torch.sparse_csr)._contents.indices[1].detach()


def ccol_indices(self: Tensor) -> Tensor:
    """Where each column's entries start, in a tensor with compressed columns."""
    return _sparse(self, "ccol_indices", torch.sparse_csc)._contents.indices[0].detach()


def row_indices(self: Tensor) -> Tensor:
    """The row of each entry, in a tensor with compressed columns."""
    return _sparse(self, "row_indices", torch.sparse_csc)._contents.indices[1].detach()
