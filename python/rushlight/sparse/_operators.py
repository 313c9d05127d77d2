"""The operators that take sparse tensors. They run below autograd, which differentiates them as it does dense ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight._wrappers import name_of
from rushlight.sparse import _entries
from rushlight.sparse._entries import Entries
from rushlight.sparse._tensor import Contents, SparseTensor, operators, pack, unpack, with_values

implements = operators.implements

# f(0) is 0 for each of these, so they need only see the values.
_ZERO_PRESERVING = (
    "abs asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac log1p nan_to_num rad2deg relu round sgn sign "
    "sin sinh sqrt tan tanh trunc"
)


def wrap_dim(dim: int, rank: int) -> int:
    bound = max(rank, 1)
    if not -bound <= dim < bound:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-bound}, {bound - 1}], but got {dim})")
    return dim % bound


def _without(shape: Sequence[int], dim: int) -> tuple[int, ...]:
    return (*shape[:dim], *shape[dim + 1 :])


def _dense(tensor: Tensor) -> Tensor:
    return _entries.to_dense(unpack(tensor)) if isinstance(tensor, SparseTensor) else tensor


def _assign(target: Tensor, result: Tensor) -> Tensor:
    """Completes an in-place operator."""
    if result.shape != target.shape:
        raise RuntimeError(f"output with shape {list(target.shape)} doesn't match the shape {list(result.shape)}")
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")
    if not isinstance(target, SparseTensor):
        return target.copy_(_dense(result))
    if not isinstance(result, SparseTensor):
        raise RuntimeError("the result is dense, so it cannot be stored in a sparse tensor; use the out-of-place form")
    contents = (result if result.layout is target.layout else pack(unpack(result), target.layout))._contents
    vars(target._contents).update(vars(contents), values=contents.values.to(target.dtype))
    return target


def _finish(operator: Any, self: Tensor, result: Tensor) -> Tensor:
    return _assign(self, result) if name_of(operator).endswith("_") else result


def _functional(operator: Any) -> Any:
    return getattr(torch, name_of(operator).removesuffix("_"))


@implements("alias detach")
def _alias(operator: Any, self: SparseTensor) -> Tensor:
    return SparseTensor(self._contents, tuple(self.shape), self.layout)


@implements("clone _to_copy")
def _copy(operator: Any, self: SparseTensor, *, dtype: Any = None, device: Any = None, **options: Any) -> Tensor:
    contents = self._contents
    indices = tuple(part.to(device=device, copy=True) for part in contents.indices)
    values = contents.values.to(device=device, dtype=dtype, copy=True)
    return SparseTensor(Contents(indices, values, contents.is_coalesced), tuple(self.shape), self.layout)


@implements("copy_")
def _copy_into(operator: Any, self: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    if isinstance(self, SparseTensor) != isinstance(source, SparseTensor):
        raise RuntimeError("copy_() between dense and sparse Tensors is not implemented; use to_dense() or to_sparse()")
    return _assign(self, source.to(self.device, self.dtype, copy=True))


@implements("zero_ zeros_like empty_like")
def _zeros(operator: Any, self: SparseTensor, *, dtype: Any = None, device: Any = None, **options: Any) -> Tensor:
    like = torch.empty(0, dtype=dtype or self.dtype, device=device or self.device)
    return _finish(operator, self, pack(_entries.empty(self.shape, self.sparse_dim(), like), self.layout))


@implements("neg neg_ conj_physical")
def _linear(operator: Any, self: SparseTensor) -> Tensor:
    values = operator(self._contents.values)
    return self if values is self._contents.values else with_values(self, values)


@implements("_conj")
def _conjugate(operator: Any, self: SparseTensor) -> Tensor:
    return with_values(self, self._contents.values.conj())


@implements(" ".join(f"{name} {name}_" for name in _ZERO_PRESERVING.split()) + " isinf isnan signbit")
def _on_values(operator: Any, self: SparseTensor, *args: Any, **kwargs: Any) -> Tensor:
    entries = _entries.coalesce(unpack(self))
    values = _functional(operator)(entries.values, *args, **kwargs)
    return _finish(operator, self, pack(entries.with_values(values), self.layout))


@implements("pow pow_")
def _power(operator: Any, self: Any, exponent: Any) -> Tensor:
    if not isinstance(exponent, (int, float)) or exponent <= 0:
        raise operators.refusal(operator, "unless the exponent is a positive number")
    return _on_values(operator, self, exponent)


@implements("add add_ sub sub_")
def _add(operator: Any, self: Any, other: Any, alpha: Any = 1) -> Tensor:
    if not isinstance(self, Tensor) or not isinstance(other, Tensor):
        raise operators.refusal(operator, "and numbers")
    if not isinstance(other, SparseTensor):
        return _finish(operator, self, _functional(operator)(_dense(self), other, alpha=alpha))
    if self.shape != other.shape:
        raise RuntimeError(
            f"add: expected 'self' and 'other' to have same size, but got {list(self.shape)} and {list(other.shape)}"
        )
    dtype = torch.promote_types(self.dtype, other.dtype)
    terms = unpack(other)
    factor = -alpha if name_of(operator).startswith("sub") else alpha
    values = terms.values.to(dtype)
    terms = terms.with_values(values if factor == 1 else torch.zeros((), dtype=dtype).add(values, alpha=factor))
    if isinstance(self, SparseTensor):
        return _finish(operator, self, pack(_entries.add(unpack(self), terms), self.layout))
    if name_of(operator).endswith("_") and dtype == self.dtype:
        return _entries.add_to_dense(self, terms)
    return _finish(operator, self, _entries.add_to_dense(self.to(dtype, copy=True), terms))


@implements("mul mul_ div div_")
def _scale(operator: Any, self: Any, other: Any, **rounding: Any) -> Tensor:
    divides = name_of(operator).startswith("div")
    if divides and isinstance(other, SparseTensor):
        raise operators.refusal(operator, "as divisors")
    sparse, factor = (self, other) if isinstance(self, SparseTensor) else (other, self)
    entries = unpack(sparse)
    if rounding.get("rounding_mode") or (divides and not sparse.is_floating_point()):
        entries = _entries.coalesce(entries)
    if isinstance(factor, SparseTensor):
        if factor.shape != sparse.shape:
            raise RuntimeError(f"mul: sparse operands must have one shape, but got {self.shape} and {other.shape}")
        return _finish(operator, self, pack(_entries.multiply(entries, unpack(factor)), sparse.layout))
    if isinstance(factor, Tensor) and factor.dim() > 0:
        factor = _entries.values_at(factor, entries)
    if name_of(operator).endswith("_") and sparse is self and entries.values is self._contents.values:
        operator(entries.values, factor, **rounding)
        return sparse
    values = _functional(operator)(entries.values, factor, **rounding)
    return _finish(operator, self, pack(entries.with_values(values), sparse.layout))


@implements("permute")
def _permute(operator: Any, self: SparseTensor, dims: Sequence[int]) -> Tensor:
    order, split = [wrap_dim(dim, self.dim()) for dim in dims], self.sparse_dim()
    if sorted(order) != list(range(self.dim())):
        raise RuntimeError(f"permute(): {list(dims)} is not an order of the {self.dim()} dimensions")
    if any(dim >= split for dim in order[:split]):
        raise operators.refusal(operator, "to swap a sparse dimension with a dense one")
    if self.is_sparse:
        return pack(_entries.permute(unpack(self), order), self.layout)
    # The compressed rows of a matrix are the compressed columns of its transpose.
    layout = torch.sparse_csr if self.is_sparse_csr == (order[0] == 0) else torch.sparse_csc
    values = self._contents.values.permute(0, *(dim - 1 for dim in order[2:]))
    return SparseTensor(Contents(self._contents.indices, values), tuple(self.shape[dim] for dim in order), layout)


@implements("transpose")
def _transpose(operator: Any, self: SparseTensor, dim0: int, dim1: int) -> Tensor:
    swaps = {wrap_dim(a, self.dim()): wrap_dim(b, self.dim()) for a, b in ((dim0, dim1), (dim1, dim0))}
    return _permute(operator, self, [swaps.get(dim, dim) for dim in range(self.dim())])


@implements("t")
def _t(operator: Any, self: SparseTensor) -> Tensor:
    if self.sparse_dim() > 2 or self.dense_dim() > 0:
        raise RuntimeError(
            "t() expects a tensor with <= 2 sparse and 0 dense dimensions, "
            f"but got {self.sparse_dim()} sparse and {self.dense_dim()} dense dimensions"
        )
    return _transpose(operator, self, 0, -1)


def _unsqueezed(entries: Entries, dim: int) -> Entries:
    indices, shape = entries.indices, (*entries.shape[:dim], 1, *entries.shape[dim:])
    if dim > entries.sparse_dim:
        return entries._replace(values=entries.values.unsqueeze(dim - entries.sparse_dim + 1), shape=shape)
    indices = torch.cat([indices[:dim], indices.new_zeros((1, entries.nnz)), indices[dim:]])
    return entries._replace(indices=indices, shape=shape)


@implements("unsqueeze")
def _unsqueeze(operator: Any, self: SparseTensor, dim: int) -> Tensor:
    return pack(_unsqueezed(unpack(self), wrap_dim(dim, self.dim() + 1)), torch.sparse_coo)


@implements("select")
def _select(operator: Any, self: SparseTensor, dim: int, index: int) -> Tensor:
    dim, entries = wrap_dim(dim, self.dim()), unpack(self)
    size, shape = self.size(dim), _without(self.shape, dim)
    if not -size <= index < size:
        raise IndexError(
            f"select(): index {index} out of range for tensor of size {list(self.shape)} at dimension {dim}"
        )
    if dim >= entries.sparse_dim:
        values = entries.values.select(dim - entries.sparse_dim + 1, index)
        return pack(entries._replace(values=values, shape=shape), self.layout)
    entries = entries.subset(entries.indices[dim] == index % size)
    entries = entries._replace(indices=entries.indices[list(_without(range(entries.sparse_dim), dim))], shape=shape)
    return pack(entries, torch.sparse_coo) if entries.sparse_dim else _entries.to_dense(entries)


@implements("index_select")
def _index_select(operator: Any, self: Any, dim: int, index: Tensor) -> Tensor:
    if isinstance(index, SparseTensor) or index.dim() != 1 or index.dtype not in (torch.int32, torch.int64):
        raise IndexError("index_select() argument index must be a dense vector of int32 or int64")
    dim = wrap_dim(dim, self.dim())
    size = self.size(dim)
    if bool(((index < -size) | (index >= size)).any()):
        raise IndexError(f"index_select(): an index is out of range for dimension {dim} with size {size}")
    return pack(_entries.index_select(unpack(self), dim, index.long() % max(size, 1)), self.layout)


@implements("cat")
def _cat(operator: Any, tensors: Sequence[Any], dim: int = 0) -> Tensor:
    first = tensors[0]
    dim = wrap_dim(dim, first.dim())
    if not all(isinstance(tensor, SparseTensor) for tensor in tensors):
        raise operators.refusal(operator, "together with dense ones")
    if len({(tensor.dim(), _without(tensor.shape, dim)) for tensor in tensors}) > 1:
        raise RuntimeError(f"Sizes of tensors must match except in dimension {dim}: {[t.shape for t in tensors]}")
    parts, size = [], 0
    for tensor in tensors:
        part = _entries.with_sparse_dim(unpack(tensor), max(first.sparse_dim(), dim + 1))
        indices = part.indices.clone()
        indices[dim] += size
        parts.append(part._replace(indices=indices))
        size += tensor.shape[dim]
    joined = _entries.concatenate(parts, (*first.shape[:dim], size, *first.shape[dim + 1 :]))
    return pack(_entries.with_sparse_dim(joined, first.sparse_dim()), first.layout)


@implements("stack")
def _stack(operator: Any, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)


def summed(entries: Entries, dim: int | Sequence[int] | None, keepdim: bool, dtype: Any) -> Entries | Tensor:
    """A sum over all the sparse dimensions is dense."""
    values, rank = entries.values, len(entries.shape)
    dims = sorted({wrap_dim(d, rank) for d in ([dim] if isinstance(dim, int) else dim or range(rank))} & {*range(rank)})
    is_integral = not (values.is_floating_point() or values.is_complex())
    result = _entries.sum_over(entries.with_values(values.to(dtype or (torch.int64 if is_integral else None))), dims)
    for d in dims if keepdim else ():
        result = _unsqueezed(result, d)
    return result if result.sparse_dim else _entries.to_dense(result)


@implements("sum")
def _sum(operator: Any, self: SparseTensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    if not dim and not keepdim:
        return self._contents.values.sum(dtype=dtype)
    result = summed(unpack(self), dim, keepdim, dtype)
    return result if isinstance(result, Tensor) else pack(result, torch.sparse_coo)


@implements("linalg_vector_norm")
def _norm(operator: Any, self: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if keepdim or ord < 0 or (dim and len(dim) < self.dim()):
        raise operators.refusal(operator, "but over all dimensions, with an order that is not negative")
    values = _entries.coalesce(unpack(self)).values
    return torch.linalg.vector_norm(values if values.numel() else values.new_zeros(1), ord, dtype=dtype)


@implements("_local_scalar_dense")
def _item(operator: Any, self: SparseTensor) -> Any:
    return _dense(self).item()


def check_product(a: Tensor, b: Tensor) -> None:
    for matrix in (a, b):
        if matrix.dim() != 2 or (isinstance(matrix, SparseTensor) and matrix.dense_dim() > 0):
            raise RuntimeError(f"a sparse product takes matrices of numbers, but got shapes {a.shape} and {b.shape}")
    if a.shape[1] != b.shape[0]:
        raise RuntimeError(
            f"mat1 and mat2 shapes cannot be multiplied ({a.shape[0]}x{a.shape[1]} and {b.shape[0]}x{b.shape[1]})"
        )
    if a.dtype != b.dtype:
        raise RuntimeError(f"expected mat1 and mat2 to have the same dtype, but got {a.dtype} and {b.dtype}")


@implements("mm")
def _mm(operator: Any, self: Any, mat2: Any) -> Tensor:
    check_product(self, mat2)
    if not isinstance(self, SparseTensor):
        return _mm(operator, mat2.t(), self.t()).t().contiguous()
    if isinstance(mat2, SparseTensor):
        return pack(_entries.times_sparse(unpack(self), unpack(mat2)), self.layout)
    return _entries.times_dense(unpack(self), mat2).to(mat2.dtype)


@implements("mv")
def _mv(operator: Any, self: Tensor, vec: Tensor) -> Tensor:
    return _mm(operator, self, _dense(vec).unsqueeze(1)).squeeze(1)


def scaled_sum(bias: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product.add(bias, alpha=beta)


@implements("addmm addmv")
def _addmm(operator: Any, self: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    product = a.mm(b) if name_of(operator) == "addmm" else a.mv(b)
    return scaled_sum(self, product, beta, alpha)


@implements("linear")
def _linear_layer(operator: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(input, SparseTensor):
        product = input.mm(weight.t())
    else:
        product = input.reshape(-1, input.shape[-1]).mm(weight.t()).view(*input.shape[:-1], weight.shape[0])
    return product if bias is None else product + bias
