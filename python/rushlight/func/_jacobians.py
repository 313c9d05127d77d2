"""Whole Jacobians, as `vmap` over the unit vectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight.func._derivatives import Recording, flatten_tensors, jvp, select_arguments
from rushlight.func._vmap import vmap
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_map_only, tree_unflatten


def _check_real(name: str, kind: str, tensors: list[Tensor]) -> None:
    for tensor in tensors:
        if tensor.is_complex():
            raise RuntimeError(f"{name}: Expected all {kind} to be real but received complex tensor")


def _unit_vectors(tensors: list[Tensor], start: int, count: int) -> list[Tensor]:
    """`count` rows of the identity matrix over all elements of `tensors`, cut into a batch for each."""
    batches = []
    for tensor in tensors:
        rows = torch.zeros(count, tensor.numel(), dtype=tensor.dtype, device=tensor.device)
        rows.diagonal(start).fill_(1)
        batches.append(rows.view(count, *tensor.shape))
        start -= tensor.numel()
    return batches


def _count(tensors: list[Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _blocks(rows: Tensor, tensors: list[Tensor], dim: int) -> list[Tensor]:
    """Cuts the dimension that the unit vectors ran along into the shapes of `tensors`."""
    parts = rows.split([tensor.numel() for tensor in tensors], dim) if len(tensors) > 1 else [rows]
    before, after = rows.shape[:dim], rows.shape[dim + 1 :]
    return [part.reshape((*before, *tensor.shape, *after)) for part, tensor in zip(parts, tensors, strict=True)]


def _nest(blocks: Any, output_spec: TreeSpec, input_spec: TreeSpec, argnums: Any) -> Any:
    """A tree like the output, each of whose leaves is a tree like the arguments."""
    rows = [tree_unflatten(row, input_spec) for row in blocks]
    return tree_unflatten(rows if isinstance(argnums, tuple) else [row[0] for row in rows], output_spec)


def jacrev(
    func: Callable[..., Any],
    argnums: Any = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    _preallocate_and_copy: bool = False,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `func`, by rows: `chunk_size` of them at a time, or all."""
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError("jacrev: `chunk_size` should be greater than 0.")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        recording = Recording("jacrev", *select_arguments(func, argnums, args, kwargs), has_aux)
        outputs, total = recording.outputs, _count(recording.outputs)
        _check_real("jacrev", "inputs", recording.primals)
        _check_real("jacrev", "outputs", outputs)

        def rows_from(start: int) -> Any:
            vectors = _unit_vectors(outputs, start, min(chunk_size or total, total - start))
            if len(vectors[0]) == 1:  # Without vmap, a backward that it cannot batch works too.
                return [row.unsqueeze(0) for row in recording.pull_back([vector[0] for vector in vectors])]
            return vmap(recording.pull_back)(vectors)

        chunks = [rows_from(start) for start in range(0, total or 1, chunk_size or total or 1)]
        columns = [torch.cat(each) if len(each) > 1 else each[0] for each in zip(*chunks, strict=True)]
        blocks = zip(*(_blocks(column, outputs, 0) for column in columns), strict=True)
        result = _nest(blocks, recording.output_spec, recording.input_spec, argnums)
        return (result, recording.aux()) if has_aux else result

    return jacobian


def jacfwd(
    func: Callable[..., Any], argnums: Any = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """Like `jacrev`, by columns. One run of `func` serves them all, unless `randomness` is "different"."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, selected = select_arguments(func, argnums, args, kwargs)
        primals, input_spec = flatten_tensors(selected, "jacfwd: Expected every primal to be a Tensor")
        _check_real("jacfwd", "inputs", primals)
        vectors = _unit_vectors(primals, 0, _count(primals))
        if randomness == "different":
            push = vmap(lambda *tangents: jvp(partial, selected, tangents, has_aux=has_aux)[1:], randomness=randomness)
            pushed, *rest = push(*tree_unflatten(vectors, input_spec))
            rows, output_spec = tree_flatten(pushed)
            aux = tree_map_only(Tensor, lambda x: x[0], rest[0]) if has_aux else None
        else:
            recording = Recording("jacfwd", partial, selected, has_aux, is_forward=True)
            rows, output_spec = vmap(recording.push_forward, randomness=randomness)(vectors), recording.output_spec
            aux = recording.aux()
        _check_real("jacfwd", "outputs", rows)
        blocks = [_blocks(row.movedim(0, -1), primals, row.dim() - 1) for row in rows]
        result = _nest(blocks, output_spec, input_spec, argnums)
        return (result, aux) if has_aux else result

    return jacobian


def hessian(func: Callable[..., Any], argnums: Any = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `func`."""
    # Forward mode costs a backward pass more than reverse mode, and has nothing to gain on a square Jacobian.
    return jacrev(jacrev(func, argnums), argnums)
