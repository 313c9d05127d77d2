"""Batch normalization, and the base that instance normalization shares."""

from __future__ import annotations

import rushlight as torch
from rushlight.nn import functional as F
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import _add_scale_and_shift, _reset_scale_and_shift
from rushlight.nn.modules.utils import _settings
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rushlight import Tensor


class _NormBase(Module):
    _version = 2
    _input_ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        _add_scale_and_shift(self, num_features, affine, bias, device, dtype)
        for name, shape, kind in (
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), torch.int64),
        ):
            self.register_buffer(name, torch.zeros(shape, device=device, dtype=kind) if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        _reset_scale_and_shift(self)

    def _channel_dim(self) -> int:
        return 1

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._input_ranks:
            expected = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(f"expected {expected} input (got {input.dim()}D input)")

    def extra_repr(self) -> str:
        settings, tracking = _settings(self, "eps", "momentum", "affine"), _settings(self, "track_running_stats")
        return f"{self.num_features}, {settings}, bias={self.bias is not None}, {tracking}"

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        # Version 1 had no counter, and a state dict without metadata may be that old.
        if self.track_running_stats and (local_metadata.get("version") or 1) < 2:
            count = self.num_batches_tracked
            known = count is not None and not count.is_meta
            state_dict.setdefault(prefix + "num_batches_tracked", count if known else torch.tensor(0))
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)


class _BatchNorm(_NormBase):
    """Normalizes each channel over the batch. `momentum=None` makes the running statistics plain averages."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            momentum = 1 / float(count) if momentum is None else momentum
        use_batch = self.training or (mean is None and variance is None)
        return F.batch_norm(input, mean, variance, self.weight, self.bias, use_batch, momentum or 0.0, self.eps)


class BatchNorm1d(_BatchNorm):
    """Normalises each channel over a batch of vectors or sequences."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel over a batch of images."""

    _input_ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel over a batch of volumes."""

    _input_ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalization that trains on the statistics of all the ranks of `process_group`, on any device."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")

    def forward(self, input: Tensor) -> Tensor:
        dist = torch.distributed
        if not (self.training and dist.is_initialized() and dist.get_world_size(self.process_group) > 1):
            return super().forward(input)
        from rushlight.nn.parallel._batch_norm import synchronized_batch_norm

        self._check_input_dim(input)
        mean, variance, momentum = None, None, self.momentum
        if self.track_running_stats and self.num_batches_tracked is not None:
            mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked.add_(1)
            momentum = 1 / float(count) if momentum is None else momentum
        return synchronized_batch_norm(
            input, mean, variance, self.weight, self.bias, momentum or 0.0, self.eps, self.process_group
        )

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """`module`, with each batch normalization replaced by one of this class that shares its tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats
            result = cls(*settings, process_group).train(module.training)
            result._parameters.update(module._parameters)
            result._buffers.update(module._buffers)
        for name, child in module.named_children():
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result


class _LazyNormBase(LazyModuleMixin, _NormBase):
    """Takes `num_features` from its first input."""

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name, tensor in self._persistent_tensors():
            if tensor.dim():
                lazy = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, lazy(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        self.num_features = input.size(self._channel_dim())
        if self.has_uninitialized_params():
            for _, tensor in self._persistent_tensors():
                if is_lazy(tensor):
                    tensor.materialize((self.num_features,))
            self.reset_parameters()


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = BatchNorm1d, (2, 3)


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = BatchNorm2d, (4,)


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes its number of channels from its first input."""

    cls_to_become, _input_ranks = BatchNorm3d, (5,)
