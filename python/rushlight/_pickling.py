"""`Tensor.__reduce_ex__` and `Tensor.__deepcopy__`."""

from __future__ import annotations

import copy
from collections import OrderedDict
from typing import Any

import rushlight as torch
from rushlight import _utils
from rushlight.storage import LEGACY_CLASSES, TypedStorage


def reduce_tensor(tensor: torch.Tensor, protocol: int) -> tuple[Any, ...]:
    rebuild, args = _reduce_values(tensor)
    state = _utils._get_obj_state(tensor)
    if type(tensor) is torch.Tensor and not state:
        return rebuild, args
    return _utils._rebuild_from_type_v2, (rebuild, type(tensor), args, state)


def _reduce_values(tensor: torch.Tensor) -> tuple[Any, tuple[Any, ...]]:
    requires_grad, dtype = tensor.requires_grad, tensor.dtype
    if _is_wrapper(tensor):
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.layout
        return _utils._rebuild_wrapper_subclass, (type(tensor), dtype, *layout, tensor.device, requires_grad)
    if any(stride < 0 for stride in tensor.stride()):  # The format has no place for these.
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    size, stride = tuple(tensor.shape), tensor.stride()
    if tensor.device.type == "meta":
        return _utils._rebuild_meta_tensor_no_storage, (dtype, size, stride, requires_grad)

    storage = tensor.untyped_storage()
    view: tuple[Any, ...] = (tensor.storage_offset(), size, stride, requires_grad, OrderedDict())
    bits = _lazy_bits(tensor)
    metadata = (bits,) if bits else ()
    if dtype in LEGACY_CLASSES:
        return _utils._rebuild_tensor_v2, (TypedStorage(wrap_storage=storage, dtype=dtype), *view, *metadata)
    return _utils._rebuild_tensor_v3, (storage, *view, dtype, *metadata)


def _is_wrapper(tensor: torch.Tensor) -> bool:
    """A subclass whose values are in its attributes."""
    return bool(torch._C._has_torch_dispatch(tensor)) and tensor.untyped_storage().nbytes() == 0


def _lazy_bits(tensor: torch.Tensor) -> dict[str, bool]:
    return {name: True for name, is_set in (("conj", tensor.is_conj()), ("neg", tensor.is_neg())) if is_set}


def deepcopy_tensor(tensor: torch.Tensor, memo: dict[Any, Any]) -> torch.Tensor:
    """Copies the whole storage, once for all the tensors in one `deepcopy` that share it."""
    if not tensor.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol at the moment; "
            f"this one is the result of {tensor.grad_fn.name()}. Copy `tensor.detach()` instead."
        )
    if id(tensor) in memo:
        known: torch.Tensor = memo[id(tensor)]
        return known
    if _is_wrapper(tensor):
        rebuild, args = _reduce_values(tensor)
        result: torch.Tensor = rebuild(*args)
    else:
        storage = tensor.untyped_storage().__deepcopy__(memo)
        view = tensor.storage_offset(), tensor.shape, tensor.stride()
        result = _utils._rebuild_tensor_v3(storage, *view, tensor.requires_grad, None, tensor.dtype, _lazy_bits(tensor))
    if type(result) is not type(tensor):
        result = torch.Tensor._make_subclass(type(tensor), result, tensor.requires_grad)
    memo[id(tensor)] = result
    if tensor.grad is not None:
        result.grad = copy.deepcopy(tensor.grad, memo)
    return _utils._set_obj_state(result, copy.deepcopy(_utils._get_obj_state(tensor), memo))
