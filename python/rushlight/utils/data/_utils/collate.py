"""Turning a list of samples into a batch of tensors with the samples' structure."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor

CollateMap = dict[Any, Callable[..., Any]]

default_collate_err_msg_format = (
    "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {}"
)
np_str_obj_array_pattern = re.compile("[SaUO]")  # Copies of `default_collate` import it with the message.


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")  # If nobody has imported it, there are no arrays.
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.number, numpy.bool_))


def _rebuilt(like: Any, contents: Any) -> Any:
    """A container of the type of `like`, with the dict or list `contents`. Plain tuples become lists."""
    if isinstance(like, tuple):
        return type(like)(*contents) if hasattr(like, "_fields") else contents
    try:
        if not isinstance(like, (MutableMapping, MutableSequence)):
            return type(like)(contents)
        clone: Any = copy.copy(like)  # Keeps any attributes.
        for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
            clone[key] = value
        return clone
    except TypeError:
        return contents


def _map_leaves(function: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: _map_leaves(function, data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _rebuilt(data, [_map_leaves(function, item) for item in data])
    return function(data)


def default_convert(data: Any) -> Any:
    """One sample, with its numeric NumPy arrays as tensors."""
    return _map_leaves(lambda x: torch.as_tensor(x) if _is_numpy(x) and x.dtype.kind not in "SUO" else x, data)


def collate_tensor_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return torch.stack(batch)


def collate_numpy_array_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    if batch[0].dtype.kind in "SUO":
        raise TypeError(default_collate_err_msg_format.format(batch[0].dtype))
    return collate([torch.as_tensor(array) for array in batch], collate_fn_map=collate_fn_map)


def collate_float_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return torch.tensor(batch, dtype=torch.float64)


def collate_int_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return torch.tensor(batch)


def collate_str_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    return batch


default_collate_fn_map: CollateMap = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def collate(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    """Walks the samples' structure, and gives each list of leaves to the function that the map has for their type."""
    first, functions = batch[0], collate_fn_map or {}
    kind = type(first) if type(first) in functions else next((k for k in functions if isinstance(first, k)), None)
    if kind is not None:
        return functions[kind](batch, collate_fn_map=collate_fn_map)
    if _is_numpy(first):
        return collate_numpy_array_fn(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: collate([x[key] for x in batch], collate_fn_map=collate_fn_map) for key in first})
    if not isinstance(first, Sequence) or isinstance(first, str):
        raise TypeError(default_collate_err_msg_format.format(type(first)))
    if any(len(sample) != len(first) for sample in batch):
        raise RuntimeError("each element in list of batch should be of equal size")
    return _rebuilt(first, [collate(column, collate_fn_map=collate_fn_map) for column in zip(*batch, strict=True)])


def default_collate(batch: Any) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension. Strings stay as they are."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
