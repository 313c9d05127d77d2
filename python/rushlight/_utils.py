"""The functions that pickled tensors name. Their names and arguments are part of the checkpoint format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rushlight as torch
from rushlight._lazy import lazy_exports


def _rebuild_tensor_v3(
    storage: torch.TypedStorage | torch.UntypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    backward_hooks: object,
    dtype: torch.dtype,
    metadata: Mapping[str, bool] | None = None,
) -> torch.Tensor:
    tensor = storage.untyped()._as_tensor(dtype, storage_offset, size, stride)
    if metadata and metadata.get("conj"):
        tensor = tensor.conj().detach()
    if metadata and metadata.get("neg"):
        tensor = torch._neg_view(tensor).detach()
    return tensor.requires_grad_() if requires_grad else tensor


def _rebuild_tensor_v2(
    storage: torch.TypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    backward_hooks: object,
    metadata: Mapping[str, bool] | None = None,
) -> torch.Tensor:
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, None, storage.dtype, metadata)


def _rebuild_tensor(
    storage: torch.TypedStorage, storage_offset: int, size: Sequence[int], stride: Sequence[int]
) -> torch.Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def _rebuild_meta_tensor_no_storage(
    dtype: torch.dtype, size: Sequence[int], stride: Sequence[int], requires_grad: bool
) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def _rebuild_wrapper_subclass(
    cls: type[torch.Tensor],
    dtype: torch.dtype,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int,
    layout: torch.layout,
    device: torch.device,
    requires_grad: bool,
) -> torch.Tensor:
    return torch.Tensor._make_wrapper_subclass(
        cls, size, stride, storage_offset, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def _rebuild_sparse_tensor(layout: torch.layout, data: Sequence[Any]) -> torch.Tensor:
    if layout is not torch.sparse_coo:
        return torch.sparse_compressed_tensor(*data, layout=layout)
    return torch.sparse_coo_tensor(*data[:3], is_coalesced=any(data[3:]))


def _rebuild_qtensor(
    storage: torch.TypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    quantizer_params: Sequence[Any],
    requires_grad: bool,
    backward_hooks: object,
) -> torch.Tensor:
    from rushlight._quantized import QuantizedTensor, make_quantizer

    quantizer = make_quantizer(size, storage.dtype, *quantizer_params[1:])
    return QuantizedTensor(
        storage.untyped()._as_tensor(quantizer.dtype.integer, storage_offset, size, stride), quantizer
    )


def _rebuild_parameter(data: torch.Tensor, requires_grad: bool, backward_hooks: object) -> torch.Tensor:
    return torch.nn.Parameter(data, requires_grad)


def _rebuild_parameter_with_state(
    data: torch.Tensor, requires_grad: bool, backward_hooks: object, state: Any
) -> torch.Tensor:
    return _set_obj_state(_rebuild_parameter(data, requires_grad, backward_hooks), state)


def _rebuild_from_type_v2(
    rebuild: Callable[..., torch.Tensor], cls: type[torch.Tensor], args: Sequence[Any], state: Any
) -> torch.Tensor:
    tensor = rebuild(*args)
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"a pickled tensor was rebuilt as {type(tensor).__name__}")
    if type(tensor) is not cls:
        tensor = torch.Tensor._make_subclass(cls, tensor, tensor.requires_grad)
    restore = getattr(cls, "__setstate__", None)
    if restore is None or restore is getattr(torch.Tensor, "__setstate__", None):
        return _set_obj_state(tensor, state)
    restore(tensor, state)
    return tensor


_rebuild_from_type_v2.__module__ = "rushlight._tensor"  # Where checkpoints look for it.


def _get_obj_state(obj: object) -> Any:
    """What pickle would save of an object's attributes: its `__dict__`, paired with its slots if it has any."""
    if hasattr(obj, "__getstate__"):
        return obj.__getstate__()
    import copyreg

    names = copyreg._slotnames(type(obj))  # type: ignore[attr-defined]
    slots = {name: getattr(obj, name) for name in names if hasattr(obj, name)}
    return (vars(obj), slots) if slots else vars(obj) or None


def _set_obj_state(tensor: torch.Tensor, state: Any) -> torch.Tensor:
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    vars(tensor).update(attributes or {})
    for name, value in (slots or {}).items():
        setattr(tensor, name, value)
    return tensor


def _element_size(dtype: torch.dtype) -> int:
    return dtype.itemsize


lazy_exports(
    globals(), {"rushlight.distributed.utils": ["_flatten_dense_tensors", "_take_tensors", "_unflatten_dense_tensors"]}
)
