"""Copying many tensors, or a module's whole state, from one rank to the others."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight import distributed as dist


def _take_tensors(tensors: Iterable[Tensor], size_limit: int) -> Iterator[list[Tensor]]:
    """Tensors of one dtype and device, which together stay within `size_limit` bytes unless there is only one."""
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        kind = tensor.dtype, tensor.device
        batch, size = filling.get(kind) or ([], 0)
        if batch and size + tensor.nbytes > size_limit:
            yield batch
            batch, size = [], 0
        batch.append(tensor)
        filling[kind] = batch, size + tensor.nbytes
    for batch, _ in filling.values():
        yield batch


def _flatten_dense_tensors(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Views of `flat`, with the shapes of `tensors`."""
    parts = flat.split([tensor.numel() for tensor in tensors])
    return tuple(part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True))


# Packing saves a collective and costs two copies, which beyond this size take longer.
_LARGEST_PACKED = 256 << 10


def _broadcast_coalesced(process_group: Any, tensors: Iterable[Tensor], buffer_size: int, src: int = 0) -> None:
    """Broadcasts from the group's rank `src`, packing small tensors together."""
    small = []
    for tensor in tensors:
        data = tensor.data
        if not data.is_contiguous():  # An expanded buffer, such as position ids, is written through its source.
            for dim, (size, stride) in enumerate(zip(data.shape, data.stride(), strict=True)):
                data = data.narrow(dim, 0, 1) if stride == 0 and size > 1 else data
        if data.nbytes > _LARGEST_PACKED:
            dist.broadcast(data, group=process_group, group_src=src)
        else:
            small.append(data)
    is_source = dist.get_rank(process_group) == src
    with torch.inference_mode():  # In which any tensor may be written.
        for batch in _take_tensors(small, buffer_size):
            flat = _flatten_dense_tensors(batch) if is_source else batch[0].new_empty(sum(map(Tensor.numel, batch)))
            dist.broadcast(flat, group=process_group, group_src=src)
            if not is_source:
                for data, part in zip(batch, _unflatten_dense_tensors(flat, batch), strict=True):
                    data.copy_(part)


def _sync_module_states(
    module: Any,
    process_group: Any,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    tensors = [tensor for name, tensor in named if name not in params_and_buffers_to_ignore]
    _broadcast_coalesced(process_group, tensors, broadcast_bucket_size, src)
