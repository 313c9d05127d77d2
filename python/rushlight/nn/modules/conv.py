"""Convolutions. One base holds the parameters; the classes differ in rank and direction."""

from __future__ import annotations

import rushlight as torch
from rushlight.nn import functional as F
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.linear import _make_lazy, _parameter, _reset_affine
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _changed_settings, _repeat, _reverse_repeat_tuple, _settings
from rushlight.nn.parameter import Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from rushlight import Tensor
    from rushlight.nn.common_types import _size_any_t

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups <= 0:
            raise ValueError(f"groups must be a positive integer, but got {groups}")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got padding_mode='{padding_mode}'")
        if transposed and padding_mode != "zeros":
            raise ValueError(f'Only "zeros" padding mode is supported for {type(self).__name__}')
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = kernel_size, stride, padding, dilation
        self.transposed, self.output_padding, self.padding_mode = transposed, output_padding, padding_mode
        self._reversed_padding_repeated_twice = self._explicit_padding()
        self.weight = Parameter(torch.empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter("bias", _parameter(bias, out_channels, device=device, dtype=dtype))
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        for name in ("in_channels", "out_channels"):
            if getattr(self, name) % self.groups:
                raise ValueError(f"{name} must be divisible by groups, but {_settings(self, name, 'groups')}")
        if self.transposed:
            return self.in_channels, self.out_channels // self.groups, *self.kernel_size
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def _explicit_padding(self) -> Sequence[int]:
        """The padding as `F.pad` takes it."""
        if not isinstance(self.padding, str):
            return _reverse_repeat_tuple(self.padding, 2)
        if self.padding == "valid":
            return [0, 0] * len(self.kernel_size)
        if self.padding != "same":
            raise ValueError(f"Invalid padding string {self.padding!r}, should be 'same' or 'valid'")
        if any(step != 1 for step in self.stride):
            raise ValueError("padding='same' is not supported for strided convolutions")
        totals = [gap * (size - 1) for gap, size in zip(self.dilation, self.kernel_size, strict=False)]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def reset_parameters(self) -> None:
        _reset_affine(self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        return (
            f"{self.in_channels}, {self.out_channels}, {_settings(self, 'kernel_size', 'stride')}"
            + _changed_settings(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + _changed_settings(self, padding_mode="zeros")
        )


class _Conv(_ConvNd):
    _function: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t | str = 0,
        dilation: _size_any_t = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        kernel, steps, gaps, zeros = (_repeat(value, self._rank) for value in (kernel_size, stride, dilation, 0))
        margins = padding if isinstance(padding, str) else _repeat(padding, self._rank)
        geometry = kernel, steps, margins, gaps, False, zeros
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, mode=self.padding_mode), 0
        return getattr(F, self._function)(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Convolves (N, C, L) or (C, L) inputs."""

    _rank, _function = 1, "conv1d"


class Conv2d(_Conv):
    """Convolves (N, C, H, W) or (C, H, W) inputs."""

    _rank, _function = 2, "conv2d"


class Conv3d(_Conv):
    """Convolves (N, C, D, H, W) or (C, D, H, W) inputs."""

    _rank, _function = 3, "conv3d"


class _ConvTransposeNd(_ConvNd):
    """The gradient of a convolution with respect to its input, as a layer that enlarges."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t = 0,
        output_padding: _size_any_t = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _size_any_t = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = kernel_size, stride, padding, dilation, output_padding
        kernel, steps, margins, gaps, extra = (_repeat(value, self._rank) for value in sizes)
        geometry = kernel, steps, margins, gaps, True, extra
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        """The output padding that gives `output_size`."""
        if output_size is None:
            return self.output_padding
        rank, gaps = num_spatial_dims, dilation or (1,) * num_spatial_dims
        if len(output_size) not in (rank, input.dim()):
            raise ValueError(f"output_size must have {rank} or {input.dim()} elements (got {len(output_size)})")
        spans = [gaps[i] * (kernel_size[i] - 1) + 1 for i in range(rank)]
        least = [(input.size(i - rank) - 1) * stride[i] - 2 * padding[i] + spans[i] for i in range(rank)]
        most = [least[i] + stride[i] - 1 for i in range(rank)]
        if not all(least[i] <= output_size[i - rank] <= most[i] for i in range(rank)):
            raise ValueError(f"requested an output size of {output_size}, but valid sizes range from {least} to {most}")
        return [output_size[i - rank] - least[i] for i in range(rank)]

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        stride, padding, dilation = self.stride, self.padding, self.dilation
        extra = self._output_padding(input, output_size, stride, padding, self.kernel_size, self._rank, dilation)
        convolve = getattr(F, f"conv_transpose{self._rank}d")
        return convolve(input, self.weight, self.bias, stride, padding, extra, self.groups, dilation)


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of `Conv1d`, which enlarges sequences by its stride."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of `Conv2d`, which enlarges images by its stride."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of `Conv3d`, which enlarges volumes by its stride."""

    _rank = 3


class _LazyConvXdMixin(LazyModuleMixin):
    """Takes the arguments of the class that it becomes, less `in_channels`, which its first input gives."""

    def __init__(self: Any, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, 0, *args, **kwargs)  # With no channels, nothing is drawn.
        self.out_channels = out_channels
        _make_lazy(self, self.weight.device, self.weight.dtype, self.bias is not None)

    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if input.dim() - self._rank not in (1, 2):
            expected = f"Expected {self._rank + 1}D (unbatched) or {self._rank + 2}D (batched) input"
            raise RuntimeError(f"{expected} to {type(self).__name__}, but got input of size: {input.shape}")
        self.in_channels = input.size(-self._rank - 1)
        if self.has_uninitialized_params():
            self.weight.materialize(self._weight_shape())
            if self.bias is not None:
                self.bias.materialize((self.out_channels,))
            self.reset_parameters()


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """A `Conv1d` that takes its number of channels from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """A `Conv2d` that takes its number of channels from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """A `Conv3d` that takes its number of channels from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """A `ConvTranspose1d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """A `ConvTranspose2d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """A `ConvTranspose3d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose3d
