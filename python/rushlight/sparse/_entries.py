"""Algorithms on lists of coordinates and values. They use only dense operators, so they differentiate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import rushlight as torch
from rushlight import Tensor

_BLOCK_ELEMENTS = 1 << 18  # A product expands this much at a time, which stays in the cache.


class Entries(NamedTuple):
    """The elements of a sparse tensor. Those with equal coordinates add up."""

    indices: Tensor  # One row for each sparse dimension, and one column for each entry.
    values: Tensor  # One item for each entry, with the sizes of the dense dimensions.
    shape: tuple[int, ...]
    is_coalesced: bool = False  # Whether the coordinates are known to be distinct, and in row-major order.

    @property
    def sparse_dim(self) -> int:
        return self.indices.shape[0]

    @property
    def nnz(self) -> int:
        return self.indices.shape[1]

    def keys(self) -> Tensor:
        """Each entry's number in row-major order."""
        if self.sparse_dim == 0:
            return self.indices.new_zeros(self.nnz)
        keys = self.indices[0]
        for dim in range(1, self.sparse_dim):
            keys = self.indices[dim].add(keys, alpha=self.shape[dim])
        return keys

    def with_values(self, values: Tensor) -> Entries:
        return self._replace(values=values)

    def subset(self, which: Tensor) -> Entries:
        return self._replace(indices=self.indices[:, which], values=self.values[which])

    def subscript(self) -> tuple[Tensor, ...]:
        """Picks the entries' places from a dense tensor that has been given a leading dimension."""
        return (self.indices.new_zeros(self.nnz), *self.indices)


def empty(shape: Sequence[int], sparse_dim: int, like: Tensor) -> Entries:
    indices = like.new_empty((sparse_dim, 0), dtype=torch.int64)
    return Entries(indices, like.new_empty((0, *shape[sparse_dim:])), tuple(shape), True)


def from_dense(dense: Tensor, sparse_dim: int) -> Entries:
    is_set = dense.detach() != 0
    if sparse_dim < dense.dim():
        is_set = is_set.flatten(sparse_dim).any(-1)
    pattern = Entries(is_set.nonzero().t(), dense, tuple(dense.shape), True)
    return pattern.with_values(dense[None][pattern.subscript()])


def add_to_dense(dense: Tensor, entries: Entries) -> Tensor:
    dense[None].index_put_(entries.subscript(), entries.values, accumulate=True)
    return dense


def to_dense(entries: Entries) -> Tensor:
    return add_to_dense(entries.values.new_zeros(entries.shape), entries)


def coalesce(entries: Entries) -> Entries:
    if entries.is_coalesced:
        return entries
    keys = entries.keys()
    if bool((keys[1:] > keys[:-1]).all()):
        return entries._replace(is_coalesced=True)
    distinct, places = keys.unique(return_inverse=True)
    indices = entries.indices.new_empty((entries.sparse_dim, len(distinct))).index_copy_(1, places, entries.indices)
    values = entries.values.new_zeros((len(distinct), *entries.values.shape[1:])).index_add_(0, places, entries.values)
    return Entries(indices, values, entries.shape, True)


def with_sparse_dim(entries: Entries, sparse_dim: int) -> Entries:
    """The same tensor, with dimensions moved between the sparse and the dense ones."""
    if sparse_dim == entries.sparse_dim:
        return entries
    if sparse_dim > entries.sparse_dim:
        sizes = entries.shape[entries.sparse_dim : sparse_dim]
        block = entries.indices.new_ones(sizes).nonzero().t()
        indices = torch.cat([entries.indices.repeat_interleave(block.shape[1], 1), block.repeat(1, entries.nnz)])
        return entries._replace(indices=indices, values=entries.values.flatten(0, len(sizes)))
    leading = entries._replace(indices=entries.indices[:sparse_dim])
    distinct, places = leading.keys().unique(return_inverse=True)
    indices = entries.indices.new_empty((sparse_dim, len(distinct))).index_copy_(1, places, leading.indices)
    values = entries.values.new_zeros((len(distinct), *entries.shape[sparse_dim:]))
    values.index_put_((places, *entries.indices[sparse_dim:]), entries.values, accumulate=True)
    return Entries(indices, values, entries.shape, True)


def find(entries: Entries, wanted: Entries) -> tuple[Tensor, Tensor]:
    """Which of `wanted` are among the coalesced `entries`, and where."""
    keys, wanted_keys = entries.keys(), wanted.keys()
    places = torch.searchsorted(keys, wanted_keys)
    is_found = torch.cat([keys, keys.new_full((1,), -1)])[places] == wanted_keys
    return is_found, places[is_found]


def values_at(source: Entries | Tensor, wanted: Entries) -> Tensor:
    """The elements of `source` at the coordinates of `wanted`. A dense one may broadcast."""
    if isinstance(source, Tensor):
        return source.expand(wanted.shape)[None][wanted.subscript()]
    source = coalesce(with_sparse_dim(source, wanted.sparse_dim))
    is_found, places = find(source, wanted)
    return source.values.new_zeros(wanted.values.shape).index_put_((is_found,), source.values[places])


def concatenate(parts: Sequence[Entries], shape: Sequence[int]) -> Entries:
    indices = torch.cat([part.indices for part in parts], 1)
    return Entries(indices, torch.cat([part.values for part in parts]), tuple(shape))


def add(a: Entries, b: Entries) -> Entries:
    total = concatenate([a, with_sparse_dim(b, a.sparse_dim)], a.shape)
    # Merging keeps a running sum, such as a momentum, from growing with every addition.
    return coalesce(total)


def multiply(a: Entries, b: Entries) -> Entries:
    a, b = coalesce(a), coalesce(with_sparse_dim(b, a.sparse_dim))
    is_found, places = find(b, a)
    common = a.subset(is_found)
    return common.with_values(common.values * b.values[places])


def permute(entries: Entries, order: Sequence[int]) -> Entries:
    """`order` keeps the sparse dimensions first."""
    split = entries.sparse_dim
    sparse_order = list(order[:split])
    values = entries.values.permute(0, *(dim - split + 1 for dim in order[split:]))
    is_coalesced = entries.is_coalesced and sparse_order == sorted(sparse_order)
    return Entries(entries.indices[sparse_order], values, tuple(entries.shape[dim] for dim in order), is_coalesced)


def sum_over(entries: Entries, dims: Sequence[int]) -> Entries:
    split = entries.sparse_dim
    dense_dims = [dim - split + 1 for dim in dims if dim >= split]
    kept = [dim for dim in range(split) if dim not in dims]
    shape = tuple(size for dim, size in enumerate(entries.shape) if dim not in dims)
    values = entries.values.sum(dense_dims, dtype=entries.values.dtype) if dense_dims else entries.values
    return coalesce(Entries(entries.indices[kept], values.clone(), shape))


def _matches(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of positions at which `wanted` and `keys` are equal."""
    keys, order = keys.sort()
    first = torch.searchsorted(keys, wanted)
    counts = torch.searchsorted(keys, wanted, right=True) - first
    which = torch.repeat_interleave(counts)
    shifts = first - (counts.cumsum(0) - counts)
    return which, order[shifts[which] + torch.arange(len(which), device=keys.device)]


def index_select(entries: Entries, dim: int, index: Tensor) -> Entries:
    shape = (*entries.shape[:dim], len(index), *entries.shape[dim + 1 :])
    if dim >= entries.sparse_dim:
        return entries._replace(values=entries.values.index_select(dim - entries.sparse_dim + 1, index), shape=shape)
    coordinates, places = _matches(entries.indices[dim], index)
    chosen = entries.subset(places)
    chosen.indices[dim] = coordinates
    return Entries(chosen.indices, chosen.values, shape)


def times_dense(matrix: Entries, dense: Tensor) -> Tensor:
    """The matrix product, in the dtype that `dense` computes in."""
    if dense.dtype in (torch.float32, torch.float64):
        rows, columns = matrix.indices
        return torch._sum_rows(dense, columns, rows, matrix.values, matrix.shape[0])
    dtype = torch.float32 if dense.dtype in (torch.float16, torch.bfloat16) else dense.dtype
    dense = dense.contiguous()
    product = dense.new_zeros((matrix.shape[0], dense.shape[1]), dtype=dtype)
    # Autograd would keep every block anyway, and make a whole gradient of `dense` for each.
    records = torch.is_grad_enabled() and (dense.requires_grad or matrix.values.requires_grad)
    block = max(1, matrix.nnz if records else math.ceil(_BLOCK_ELEMENTS / max(1, dense.shape[1])))
    for (rows, columns), values in zip(matrix.indices.split(block, 1), matrix.values.split(block), strict=True):
        product.index_add_(0, rows, dense.index_select(0, columns).to(dtype) * values[:, None])
    return product


def times_sparse(a: Entries, b: Entries) -> Entries:
    in_a, in_b = _matches(b.indices[0], a.indices[1])
    indices = torch.stack([a.indices[0, in_a], b.indices[1, in_b]])
    return coalesce(Entries(indices, a.values[in_a] * b.values[in_b], (a.shape[0], b.shape[1])))
