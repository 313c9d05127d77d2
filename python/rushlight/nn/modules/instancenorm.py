"""Instance normalization: each channel of each sample on its own."""

from __future__ import annotations

from rushlight.nn import functional as F
from rushlight.nn.modules.batchnorm import _LazyNormBase, _NormBase
from rushlight.nn.modules.utils import _warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rushlight import Tensor


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _channel_dim(self) -> int:
        return -self._input_ranks[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if (channels := input.size(self._channel_dim())) != self.num_features:
            message = f"expected input's channels to match num_features ({self.num_features}), but got: {channels}."
            if self.affine:
                raise ValueError(message)
            _warn(message)
        batched = input.dim() == self._input_ranks[1]
        tensors = input if batched else input.unsqueeze(0), self.running_mean, self.running_var, self.weight, self.bias
        use_input = self.training or not self.track_running_stats
        result = F.instance_norm(*tensors, use_input, self.momentum or 0.0, self.eps)
        return result if batched else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sequence."""

    _input_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image."""

    _input_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each volume."""

    _input_ranks = (4, 5)


class LazyInstanceNorm1d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm1d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = InstanceNorm1d, (2, 3)


class LazyInstanceNorm2d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm2d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = InstanceNorm2d, (3, 4)


class LazyInstanceNorm3d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm3d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = InstanceNorm3d, (4, 5)
