"""The class of sparse tensors, and the way between it and `Entries`, with and without autograd."""

from __future__ import annotations

import copy
from typing import Any

import rushlight as torch
from rushlight import Tensor, _printing, _utils
from rushlight._wrappers import OperatorTable, Wrapper
from rushlight.sparse import _entries
from rushlight.sparse._entries import Entries

operators = OperatorTable("sparse", "to_dense")

# For each layout that compresses a dimension: that dimension, and the names of the two vectors of indices.
COMPRESSED = {
    torch.sparse_csr: (0, "crow_indices", "col_indices"),
    torch.sparse_csc: (1, "ccol_indices", "row_indices"),
}


class Contents:
    """What a sparse tensor shares with its aliases. An in-place operator may replace all of it."""

    def __init__(self, indices: tuple[Tensor, ...], values: Tensor, is_coalesced: bool = False) -> None:
        self.indices = indices  # A matrix of coordinates, or the compressed and the plain vector.
        self.values = values
        self.is_coalesced = is_coalesced


class SparseTensor(Wrapper):
    _operators = operators
    _contents: Contents
    _layout: torch.layout

    def __new__(cls, contents: Contents, shape: tuple[int, ...], layout: torch.layout) -> SparseTensor:
        values = contents.values
        tensor: SparseTensor = Tensor._make_wrapper_subclass(
            cls, shape, strides=[0] * len(shape), dtype=values.dtype, device=values.device
        )
        tensor._contents, tensor._layout = contents, layout
        return tensor

    @property
    def layout(self) -> torch.layout:  # type: ignore[override]
        return self._layout

    @property
    def is_sparse(self) -> bool:  # type: ignore[override]
        return self._layout is torch.sparse_coo

    @property
    def is_sparse_csr(self) -> bool:  # type: ignore[override]
        return self._layout is torch.sparse_csr

    def is_contiguous(self, memory_format: Any = None) -> bool:
        return False

    def __repr__(self, *, tensor_contents: str | None = None) -> str:
        names = ("indices",) if self.is_sparse else COMPRESSED[self._layout][1:]
        parts = zip((*names, "values"), (*self._contents.indices, self._contents.values), strict=True)
        lines = []
        for name, part in parts:
            size = "" if part.numel() and not part.is_meta else f", size={tuple(part.shape)}"
            lines.append(f"{name}=tensor({_printing.contents(part, len(f'tensor({name}=tensor('))}{size})")
        keywords = [f"size={tuple(self.shape)}", f"nnz={len(self._contents.values)}"]
        if self.dtype not in (torch.get_default_dtype(), torch.complex64, torch.int64, torch.bool):
            keywords.append(f"dtype={self.dtype}")
        keywords.append(f"layout={self._layout}")
        return self._text(",\n       ".join(lines), keywords, on_new_line=self.is_sparse)

    def __reduce_ex__(self, protocol: Any) -> Any:
        contents = self._contents
        flags = (contents.is_coalesced,) if self.is_sparse else ()
        return _utils._rebuild_sparse_tensor, (self._layout, (*contents.indices, contents.values, self.shape, *flags))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        result = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        state = {name: value for name, value in vars(self).items() if name not in ("_contents", "_layout")}
        vars(result).update(copy.deepcopy(state, memo))
        return result


def unpack(tensor: SparseTensor) -> Entries:
    """The entries, without history. Their values are the tensor's own."""
    contents, shape = tensor._contents, tuple(tensor.shape)
    if tensor.is_sparse:
        return Entries(contents.indices[0], contents.values, shape, contents.is_coalesced)
    starts, plain = contents.indices
    pair = [torch.repeat_interleave(starts[1:] - starts[:-1]), plain]
    return Entries(torch.stack(pair if tensor.is_sparse_csr else pair[::-1]).long(), contents.values, shape)


def arrange(entries: Entries, layout: torch.layout) -> Entries:
    """Puts the entries in the order in which `layout` keeps them."""
    if layout is torch.sparse_coo:
        return entries
    if layout not in COMPRESSED:
        raise NotImplementedError(f"Rushlight has the sparse layouts COO, CSR and CSC, and not {layout}")
    if entries.sparse_dim != 2:
        raise NotImplementedError(f"{layout} needs two sparse dimensions and no batch, but got {entries.sparse_dim}")
    if layout is torch.sparse_csr:
        return _entries.coalesce(entries)
    swap = [1, 0, *range(2, len(entries.shape))]
    return _entries.permute(_entries.coalesce(_entries.permute(entries, swap)), swap)


def _contents_of(entries: Entries, layout: torch.layout) -> Contents:
    if layout is torch.sparse_coo:
        return Contents((entries.indices,), entries.values, entries.is_coalesced)
    dim = COMPRESSED[layout][0]
    lines = torch.arange(entries.shape[dim] + 1, device=entries.indices.device)
    return Contents((torch.searchsorted(entries.indices[dim], lines), entries.indices[1 - dim]), entries.values)


def pack(entries: Entries, layout: torch.layout) -> SparseTensor:
    """The inverse of `unpack`."""
    return SparseTensor(_contents_of(arrange(entries, layout), layout), entries.shape, layout)


def with_values(tensor: SparseTensor, values: Tensor) -> SparseTensor:
    contents = tensor._contents
    return SparseTensor(Contents(contents.indices, values, contents.is_coalesced), tuple(tensor.shape), tensor.layout)


def _gradient_at(grad: Tensor, entries: Entries) -> Tensor:
    return _entries.values_at(tracked_entries(grad) if isinstance(grad, SparseTensor) else grad, entries)


class _FromValues(torch.autograd.Function):
    """Gives `template`, which holds `values` without their history, that history."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, template: SparseTensor) -> Tensor:
        ctx.template = template
        return with_values(template, values.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _gradient_at(grad, unpack(ctx.template)), None


class _Values(torch.autograd.Function):
    """The values of a tensor that has no two entries in one place."""

    @staticmethod
    def forward(ctx: Any, tensor: SparseTensor) -> Tensor:
        ctx.template = with_values(tensor, tensor._contents.values)
        return tensor._contents.values.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return track(with_values(ctx.template, grad.detach()), grad)


class _Coalesce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: SparseTensor) -> Tensor:
        entries = unpack(tensor)
        merged = _entries.coalesce(entries)
        is_shared = merged.values is entries.values
        return pack(merged.with_values(merged.values.clone()) if is_shared else merged, tensor.layout)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


def is_recorded(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def track(tensor: SparseTensor, values: Tensor) -> SparseTensor:
    result: SparseTensor = _FromValues.apply(values, tensor) if is_recorded(values) else tensor
    return result


def tracked_values(tensor: SparseTensor) -> Tensor:
    return _Values.apply(tensor) if is_recorded(tensor) else tensor._contents.values.detach()


def coalesced(tensor: SparseTensor) -> SparseTensor:
    result: SparseTensor = tensor if tensor._contents.is_coalesced else _Coalesce.apply(tensor)
    return result


def tracked_entries(tensor: SparseTensor) -> Entries:
    """Like `unpack`, but gradients flow from the values back to the tensor."""
    if not is_recorded(tensor):
        return unpack(tensor)
    # Entries in one place would each claim the whole gradient of that place.
    tensor = coalesced(tensor)
    return unpack(tensor).with_values(tracked_values(tensor))


def tracked_pack(entries: Entries, layout: torch.layout) -> SparseTensor:
    entries = arrange(entries, layout)
    contents = _contents_of(entries.with_values(entries.values.detach()), layout)
    return track(SparseTensor(contents, entries.shape, layout), entries.values)
