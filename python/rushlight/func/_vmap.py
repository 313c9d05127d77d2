"""`vmap`: its arguments, its results and its chunks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import rushlight as torch
from rushlight._C import Tensor
from rushlight.func._levels import Level, batch_of, is_at, sample_of, within
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten


def per_leaf(dims: Any, spec: TreeSpec) -> list[Any] | None:
    """A dimension for each leaf of a tree, from `dims` that may stop short of the leaves. None if they do not fit."""
    if dims is None or isinstance(dims, int):
        return [dims] * spec.num_leaves
    if spec.is_leaf():
        return None
    shallow = TreeSpec(spec.type, spec.context, [tree_flatten(None)[1]] * spec.num_children)
    try:
        pairs = zip(shallow.flatten_up_to(dims), spec.children_specs, strict=True)
    except ValueError:
        return None
    parts = [per_leaf(part, child) for part, child in pairs]
    return None if None in parts else [dim for part in parts if part for dim in part]


def _batch_size(name: str, leaves: list[Any], dims: list[Any]) -> int:
    sizes = []
    for leaf, dim in zip(leaves, dims, strict=True):
        if dim is None:
            continue
        if not isinstance(leaf, Tensor):
            raise ValueError(
                f"{name}: Got in_dim={dim} for an input but the input is of type {type(leaf)}. We cannot vmap over "
                "non-Tensor arguments: give None as its in_dim"
            )
        if not -leaf.dim() <= dim < leaf.dim():
            raise ValueError(
                f"{name}: Got in_dim={dim} for some input, but that input is a Tensor of dimensionality {leaf.dim()}"
            )
        sizes.append(leaf.size(dim))
    if not sizes:
        raise ValueError(f"{name}: Expected at least one Tensor to vmap over")
    if len(set(sizes)) > 1:
        raise ValueError(f"vmap: Expected all tensors to have the same size in the mapped dimension, got sizes {sizes}")
    return sizes[0]


def _output(name: str, leaf: Any, dim: int | None, level: Level) -> Any:
    if dim is None:
        if is_at(leaf, level):
            raise ValueError(f"{name}: the function can not return a BatchedTensor when out_dim is None")
        return leaf
    if not isinstance(leaf, Tensor):
        raise ValueError(
            f"{name}: the function must only return Tensors, got type {type(leaf)}. Use None as its out_dim"
        )
    batch = batch_of(leaf, level)
    return batch.movedim(0, dim) if dim != 0 else batch


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that applies `func` to each slice of its arguments along `in_dims`, all at once.

    The results are stacked along `out_dims`. A dimension of None means one value for all slices, and so does passing
    an argument by keyword. `randomness` says whether slices draw the "same" random numbers or "different" ones.
    `chunk_size` limits how many are in memory at a time.
    """
    name = f"vmap({getattr(func, '__name__', type(func).__name__)}, ...)"
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"Only allowed values for randomness are 'error', 'different', or 'same'. Got {randomness}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0. (got {chunk_size})")

    def run(leaves: list[Any], dims: list[Any], spec: TreeSpec, kwargs: Any, size: int) -> tuple[Any, ...]:
        with within(level := Level(size, randomness)):
            pairs = zip(leaves, dims, strict=True)
            samples = [x if dim is None else sample_of(x.movedim(dim, 0) if dim else x, level) for x, dim in pairs]
            outputs, output_spec = tree_flatten(func(*tree_unflatten(samples, spec), **kwargs))
            is_boxed = output_spec.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
            places = per_leaf(out_dims[0] if is_boxed else out_dims, output_spec)
            if places is None:
                raise ValueError(
                    f"{name}: out_dims is not compatible with the structure of `outputs`: {out_dims} and {output_spec}"
                )
            return [_output(name, *pair, level) for pair in zip(outputs, places, strict=True)], places, output_spec

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(in_dims, (int, tuple)):
            raise ValueError(f"{name}: expected `in_dims` to be int or a (potentially nested) tuple, got {in_dims}")
        if not all(dim is None or isinstance(dim, int) for dim in tree_leaves(out_dims)):
            raise ValueError(f"{name}: `out_dims` must be an int, None or a python collection of ints, got {out_dims}")
        if not args:
            raise ValueError(f"{name}: got no inputs")
        leaves, spec = tree_flatten(args)
        dims = per_leaf(in_dims, spec)
        if dims is None:
            raise ValueError(f"{name}: in_dims is not compatible with the structure of `inputs`: {in_dims} and {spec}")
        size = _batch_size(name, leaves, dims)
        if chunk_size is None or chunk_size >= size:
            outputs, _, output_spec = run(leaves, dims, spec, kwargs, size)
            return tree_unflatten(outputs, output_spec)
        chunks = []
        generator_state = torch.get_rng_state() if randomness == "same" else None
        for start in range(0, size, chunk_size):
            if generator_state is not None:
                torch.set_rng_state(generator_state)
            count = min(chunk_size, size - start)
            parts = [x if dim is None else x.narrow(dim, start, count) for x, dim in zip(leaves, dims, strict=True)]
            outputs, places, output_spec = run(parts, dims, spec, kwargs, count)
            chunks.append(outputs)
        columns = zip(zip(*chunks, strict=True), places, strict=True)
        return tree_unflatten([each[0] if dim is None else torch.cat(each, dim) for each, dim in columns], output_spec)

    return mapped
