"""`DataParallel`, for programs that wrap their model in it whatever the machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight import Tensor
from rushlight.nn.modules.module import Module


def as_device(device: Any) -> torch.device:
    return torch.device("cuda", device) if isinstance(device, int) else torch.device(device)


def moved_to(device: torch.device, arguments: Any) -> Any:
    from rushlight.utils._pytree import tree_map_only

    return tree_map_only(Tensor, lambda tensor: tensor.to(device), arguments)


class DataParallel(Module):
    """Runs `module` on the first of `device_ids`, or as it is where there is no GPU. It does not split the batch."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids = list(device_ids or range(torch.cuda.device_count())) if torch.cuda.is_available() else []
        if not self.device_ids:
            return
        self.src_device_obj = as_device(self.device_ids[0])
        self.output_device = self.device_ids[0] if output_device is None else output_device
        module.to(self.src_device_obj)
        if len(self.device_ids) > 1:
            import warnings

            warnings.warn("DataParallel uses only its first GPU here; DistributedDataParallel uses all", stacklevel=2)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        inputs, kwargs = moved_to(self.src_device_obj, (inputs, kwargs))
        return moved_to(as_device(self.output_device), self.module(*inputs, **kwargs))
