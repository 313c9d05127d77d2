"""Quantized tensors: integers q that stand for `(q - zero_point) * scale`, with one such pair or one per channel."""

from __future__ import annotations

import copy
import functools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import Tensor, _printing, _utils
from rushlight._quantized_types import QuantizedDType, per_channel_affine, per_tensor_affine, qscheme
from rushlight._wrappers import OperatorTable, Wrapper, name_of

operators = OperatorTable("quantized", "dequantize")
implements = operators.implements


class Quantizer(NamedTuple):
    dtype: QuantizedDType
    scale: Any  # A number, or with an axis a vector. So is the zero point.
    zero_point: Any
    axis: int | None = None

    def broadcast(self, rank: int) -> tuple[Tensor, Any]:
        if self.axis is None:
            return torch.tensor(self.scale, dtype=torch.float32, device="cpu"), self.zero_point
        sizes = [-1 if dim == self.axis else 1 for dim in range(rank)]
        return self.scale.float().view(sizes), self.zero_point.view(sizes)

    def quantize(self, values: Tensor) -> Tensor:
        scale, zero_point = self.broadcast(values.dim())
        limits = torch.iinfo(self.dtype.integer)
        steps = (values.detach() * scale.reciprocal()).round_().double() + zero_point
        return steps.nan_to_num_(limits.max).clamp_(limits.min, limits.max).to(self.dtype.integer)

    def dequantize(self, integers: Tensor) -> Tensor:
        scale, zero_point = self.broadcast(integers.dim())
        return (integers.to(torch.int32 if self.dtype.itemsize == 1 else torch.int64) - zero_point).float() * scale


class QuantizedTensor(Wrapper):
    _operators = operators
    _integers: Tensor
    _quantizer: Quantizer
    is_quantized = True

    def __new__(cls, integers: Tensor, quantizer: Quantizer) -> QuantizedTensor:
        tensor: QuantizedTensor = Tensor._make_wrapper_subclass(
            cls,
            integers.shape,
            strides=integers.stride(),
            storage_offset=integers.storage_offset(),
            dtype=integers.dtype,
            device=integers.device,
        )
        tensor._integers, tensor._quantizer = integers, quantizer
        return tensor

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        return self._quantizer.dtype

    def data_ptr(self) -> int:
        return int(self._integers.data_ptr())

    def untyped_storage(self) -> Any:
        return self._integers.untyped_storage()

    def tolist(self) -> Any:
        return self.dequantize().tolist()

    def dequantize(self) -> Tensor:
        """The float32 values that the integers stand for."""
        return self._quantizer.dequantize(self._integers)

    def int_repr(self) -> Tensor:
        """A copy of the integers."""
        return self._integers.clone()

    def qscheme(self) -> qscheme:
        return per_tensor_affine if self._quantizer.axis is None else per_channel_affine

    def _quantizer_of(self, scheme: Any) -> Quantizer:
        if self.qscheme() is not scheme:
            raise RuntimeError(f"Expected a tensor quantized with {scheme}, but got {self.qscheme()}")
        return self._quantizer

    def q_scale(self) -> float:
        return float(self._quantizer_of(per_tensor_affine).scale)

    def q_zero_point(self) -> int:
        return int(self._quantizer_of(per_tensor_affine).zero_point)

    def q_per_channel_scales(self) -> Tensor:
        return self._quantizer_of(per_channel_affine).scale.clone()

    def q_per_channel_zero_points(self) -> Tensor:
        return self._quantizer_of(per_channel_affine).zero_point.clone()

    def q_per_channel_axis(self) -> int | None:
        return self._quantizer_of(per_channel_affine).axis

    def __repr__(self, *, tensor_contents: str | None = None) -> str:
        _, scale, zero_point, axis = self._quantizer
        keywords = [f"size={tuple(self.shape)}", f"dtype={self.dtype}", f"quantization_scheme={self.qscheme()}"]
        keywords += [f"scale={scale}", f"zero_point={zero_point}", *([] if axis is None else [f"axis={axis}"])]
        return self._text(_printing.contents(self.dequantize(), len("tensor(")), keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        integers = self._integers if min(self.stride(), default=0) >= 0 else self._integers.contiguous()
        storage = torch.TypedStorage(wrap_storage=integers.untyped_storage(), dtype=self.dtype)
        parameters = (self.qscheme(), *(part for part in self._quantizer[1:] if part is not None))
        view = (integers.storage_offset(), tuple(self.shape), integers.stride())
        return _utils._rebuild_qtensor, (storage, *view, parameters, False, OrderedDict())

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return QuantizedTensor(copy.deepcopy(self._integers, memo), self._quantizer)


def make_quantizer(shape: Sequence[int], dtype: Any, scale: Any, zero_point: Any, axis: int | None = None) -> Quantizer:
    if not isinstance(dtype, QuantizedDType):
        raise RuntimeError(f"ScalarType {dtype} is not supported: expected torch.quint8, torch.qint8 or torch.qint32")
    if axis is None:
        scale, zero_point = float(scale), int(zero_point)
        zero_points = [zero_point]
    else:
        if not 0 <= axis < len(shape):
            raise RuntimeError(f"Channel axis out of range: got {axis} for a tensor of {len(shape)} dimensions")
        if scale.shape != (shape[axis],) or zero_point.shape != (shape[axis],):
            raise RuntimeError(
                f"length of scales and zero points must equal to channel, expected {shape[axis]}, "
                f"but got shapes {list(scale.shape)} and {list(zero_point.shape)}"
            )
        if zero_point.is_floating_point():
            raise NotImplementedError("Rushlight's zero points are integers")
        scale, zero_point = scale.detach().to(torch.float64, copy=True), zero_point.to(torch.int64, copy=True)
        zero_points = zero_point.tolist()
    limits = torch.iinfo(dtype.integer)
    for point in zero_points:
        if not limits.min <= point <= limits.max:
            raise RuntimeError(f"zero_point {point} is outside the range of {dtype}, {limits.min} to {limits.max}")
    return Quantizer(dtype, scale, zero_point, axis)


def _quantize(input: Tensor, *parameters: Any) -> Tensor:
    if input.dtype != torch.float32:
        raise RuntimeError(f"Quantize only works on Float Tensor, got {input.dtype}")
    quantizer = make_quantizer(input.shape, *parameters)
    return QuantizedTensor(quantizer.quantize(input), quantizer)


def quantize_per_tensor(input: Tensor, scale: float | Tensor, zero_point: int | Tensor, dtype: Any) -> Tensor:
    """Rounds `input / scale` to the nearest integer, ties to even, adds `zero_point`, and clamps to `dtype`."""
    return _quantize(input, dtype, scale, zero_point)


def quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: Any) -> Tensor:
    """Like `quantize_per_tensor`, with a scale and a zero point for each position along `axis`."""
    return _quantize(input, dtype, scales, zero_points, axis)


def dequantize(tensors: Tensor | Sequence[Tensor]) -> Any:
    """The float32 values of a tensor, or of each of several."""
    return tensors.dequantize() if isinstance(tensors, Tensor) else tuple(map(dequantize, tensors))


def _as_function(method: Callable[[QuantizedTensor], Any]) -> Callable[[Tensor], Any]:
    @functools.wraps(method)
    def function(input: Tensor) -> Any:
        if not isinstance(input, QuantizedTensor):
            raise NotImplementedError(f"{method.__name__}() takes a quantized tensor, but got one of {input.dtype}")
        return method(input)

    return function


int_repr = _as_function(QuantizedTensor.int_repr)
q_scale = _as_function(QuantizedTensor.q_scale)
q_zero_point = _as_function(QuantizedTensor.q_zero_point)
q_per_channel_scales = _as_function(QuantizedTensor.q_per_channel_scales)
q_per_channel_zero_points = _as_function(QuantizedTensor.q_per_channel_zero_points)
q_per_channel_axis = _as_function(QuantizedTensor.q_per_channel_axis)


class _StraightThrough(torch.autograd.Function):
    """Gives `rounded`, with the gradient of the identity wherever `is_inside`."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, rounded: Tensor, is_inside: Tensor) -> Tensor:
        ctx.save_for_backward(is_inside)
        return rounded.to(input.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad * ctx.saved_tensors[0], None, None


def fake_quantize_per_tensor_affine(
    input: Tensor, scale: float | Tensor, zero_point: int | Tensor, quant_min: int, quant_max: int
) -> Tensor:
    """Quantizes to [quant_min, quant_max] and back. The gradient passes unchanged wherever nothing was clamped."""
    steps_below_zero = torch.as_tensor(zero_point).detach() - quant_min
    if quant_min > quant_max or bool(((steps_below_zero < 0) | (steps_below_zero > quant_max - quant_min)).any()):
        raise RuntimeError(f"`zero_point` must be between `quant_min` and `quant_max`, {quant_min} and {quant_max}")
    values = input.detach().to(torch.promote_types(input.dtype, torch.float32))
    step = torch.as_tensor(scale, dtype=torch.float32).detach()
    levels = (values * step.reciprocal()).round_() + steps_below_zero
    clamped = levels.clamp(0, quant_max - quant_min)
    result: Tensor = _StraightThrough.apply(input, (clamped - steps_below_zero) * step, clamped == levels)
    return result


def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """Like `fake_quantize_per_tensor_affine`, with a scale and a zero point for each position along `axis`."""
    sizes = [1] * input.dim()
    sizes[axis] = input.size(axis)
    return fake_quantize_per_tensor_affine(input, scale.view(sizes), zero_point.view(sizes), quant_min, quant_max)


def _empty_affine_quantized(
    size: Sequence[int], *, scale: float = 1, zero_point: int = 0, dtype: Any = None, **options: Any
) -> Tensor:
    quantizer = make_quantizer(size, dtype, scale, zero_point)
    return QuantizedTensor(torch.empty(size, dtype=dtype.integer, **options), quantizer)


def _make_per_tensor_quantized_tensor(input: Tensor, scale: float, zero_point: int) -> Tensor:
    return QuantizedTensor(input.clone(), make_quantizer(input.shape, QuantizedDType.over(input), scale, zero_point))


def _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    quantizer = make_quantizer(input.shape, QuantizedDType.over(input), scale, zero_point, axis)
    return QuantizedTensor(input.clone(), quantizer)


def _channels_after(operator: Any, self: QuantizedTensor, args: Any, kwargs: Any) -> Quantizer:
    """Follows the channels through a view, by taking the same view of their numbers."""
    dtype, scales, zero_points, axis = self._quantizer
    sizes = [-1 if dim == axis else 1 for dim in range(self.dim())]
    numbers = torch.arange(len(scales), device=scales.device).view(sizes).expand(self.shape)
    try:
        numbers = operator(numbers, *args, **kwargs)
    except RuntimeError:
        raise operators.refusal(operator, "to merge the channels with another dimension") from None
    varying = [dim for dim in range(numbers.dim()) if numbers.shape[dim] > 1 and numbers.stride(dim) != 0]
    if len(varying) > 1:
        raise operators.refusal(operator, "to spread the channels over several dimensions")
    if numbers.numel() == 0:
        return Quantizer(dtype, 1.0, 0)
    numbers = numbers[tuple(slice(None) if dim in varying else 0 for dim in range(numbers.dim()))]
    if not varying:
        return Quantizer(dtype, float(scales[numbers]), int(zero_points[numbers]))
    return Quantizer(dtype, scales[numbers], zero_points[numbers], varying[0])


@implements("alias detach expand permute select slice squeeze t transpose unsqueeze view _unsafe_view _reshape_alias")
def _view(operator: Any, self: QuantizedTensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and isinstance(args[0], torch.dtype):
        raise operators.refusal(operator)
    integers = operator(self._integers, *args, **kwargs)
    keeps_channels = self._quantizer.axis is None or name_of(operator) in ("alias", "detach")
    return QuantizedTensor(
        integers, self._quantizer if keeps_channels else _channels_after(operator, self, args, kwargs)
    )


@implements("split split_with_sizes unbind as_strided diagonal unfold flip gather index index_select repeat")
def _rearrange(operator: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(self, QuantizedTensor) or self._quantizer.axis is not None:
        raise operators.refusal(operator, "but those with one scale, as its first argument")
    result = operator(self._integers, *args, **kwargs)
    if isinstance(result, Tensor):
        return QuantizedTensor(result, self._quantizer)
    return [QuantizedTensor(part, self._quantizer) for part in result]


@implements("clone _to_copy")
def _copy(operator: Any, self: QuantizedTensor, *, dtype: Any = None, **options: Any) -> Tensor:
    if dtype not in (None, self._integers.dtype):
        raise operators.refusal(operator, "to change their dtype")
    integers, quantizer = operator(self._integers, **options), self._quantizer
    if quantizer.axis is not None:
        scale, zero_point = quantizer.scale.to(integers.device), quantizer.zero_point.to(integers.device)
        quantizer = quantizer._replace(scale=scale, zero_point=zero_point)
    return QuantizedTensor(integers, quantizer)


@implements("copy_ fill_")
def _assign(operator: Any, self: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    """The target keeps its scale, which its views share."""
    if not isinstance(self, QuantizedTensor):
        raise operators.refusal(operator, "to copy them into others")
    values = torch.as_tensor(source, device=self.device).dequantize().expand(self.shape)
    self._integers.copy_(self._quantizer.quantize(values))
    return self


@implements("eq ne lt le gt ge equal _local_scalar_dense")
def _on_values(operator: Any, *operands: Any) -> Any:
    return operator(
        *(operand.dequantize() if isinstance(operand, QuantizedTensor) else operand for operand in operands)
    )
