"""`FloatTensor` and its like: older names for a dtype on a device."""

from __future__ import annotations

import operator
from typing import Any

import rushlight as torch

_DTYPES = {
    "BFloat16": torch.bfloat16,
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "ComplexDouble": torch.complex128,
    "ComplexFloat": torch.complex64,
    "ComplexHalf": torch.complex32,
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Short": torch.int16,
    "UInt16": torch.uint16,
    "UInt32": torch.uint32,
    "UInt64": torch.uint64,
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def legacy_name(dtype: torch.dtype) -> str:
    return _NAMES.get(dtype) or str(dtype).removeprefix("torch.").capitalize()


class tensortype(type):
    """Calling one of these classes makes an ordinary tensor, and `isinstance` looks at the dtype, device and layout."""

    __module__ = "rushlight"
    dtype: torch.dtype
    is_cuda: bool
    is_sparse = False
    layout = torch.strided

    @property
    def _device_type(cls) -> str:
        return "cuda" if cls.is_cuda else "cpu"

    def __instancecheck__(cls, value: object) -> bool:
        if not isinstance(value, torch.Tensor):
            return False
        return (value.dtype, value.device.type, value.layout) == (cls.dtype, cls._device_type, cls.layout)

    def __call__(cls, *args: Any, device: Any = None, **named: Any) -> torch.Tensor:
        if device is not None and torch.device(device).type != cls._device_type:
            raise RuntimeError(
                f"legacy constructor expects device type: {cls._device_type} but device type: {device} was passed"
            )
        return construct(cls.dtype, cls._device_type if device is None else device, args, **named)


def define(name: str, module: str = "rushlight", kind: type[tensortype] = tensortype) -> tensortype:
    members = {"__module__": module, "dtype": _DTYPES[name.removesuffix("Tensor")], "is_cuda": module.endswith("cuda")}
    return kind(name, (), members)


def construct(
    dtype: torch.dtype, device: Any, args: tuple[Any, ...], size: Any = None, data: Any = None
) -> torch.Tensor:
    """Numbers are sizes, a sequence is data, and a tensor or a storage is shared."""
    device = "cpu" if device is None else device  # The default device does not apply.
    if size is not None or data is not None:
        if args or (size is not None and data is not None):
            raise TypeError("new(): expected either sizes or data")
        args = (data,) if size is None else (torch.Size(size),)
    if len(args) != 1 or isinstance(args[0], (int, torch.Size)):
        sizes = args[0] if args and isinstance(args[0], torch.Size) else args or (0,)
        return torch.empty(sizes, dtype=dtype, device=device)
    (source,) = args
    if isinstance(source, (torch.Tensor, torch.TypedStorage)) and source.dtype != dtype:
        raise TypeError(f"expected a {type(source).__name__} of {dtype}, but got one of {source.dtype}")
    if isinstance(source, torch.Tensor):
        return source.view(source.shape)
    if torch.is_storage(source):
        return source.untyped()._as_tensor(dtype)
    if hasattr(source, "__len__"):
        return torch.as_tensor(source, dtype=dtype, device=device)
    if hasattr(source, "__index__"):
        return torch.empty(operator.index(source), dtype=dtype, device=device)
    raise TypeError(f"new(): data must be a sequence (got {type(source).__name__})")


def new_tensor(*args: Any, device: Any = None, **named: Any) -> torch.Tensor:
    """`Tensor(...)`, which has the default dtype unless it is given a tensor."""
    shares = len(args) == 1 and isinstance(args[0], torch.Tensor)
    return construct(args[0].dtype if shares else torch.get_default_dtype(), device, args, **named)


def tensor_type(tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """`Tensor.type`: with no `dtype`, the legacy name; otherwise converts to a dtype, a legacy class or its name."""
    if dtype is None:
        place = "" if tensor.device.type == "cpu" else f"{tensor.device.type}."
        return f"torch.{place}{'sparse.' * tensor.is_sparse}{legacy_name(tensor.dtype)}Tensor"
    if isinstance(dtype, torch.dtype):
        return tensor.to(dtype, non_blocking=non_blocking)
    if dtype is torch.Tensor or dtype == "torch.Tensor":
        device_type, target = "cpu", torch.get_default_dtype()
    elif isinstance(dtype, tensortype):
        device_type, target = dtype._device_type, dtype.dtype
    elif isinstance(dtype, str):
        device_type, target = _parse(dtype)
    else:
        raise TypeError(f"dtype must be a type, str, or dtype object, not {type(dtype).__name__}")
    device = tensor.device if tensor.device.type == device_type else device_type
    return tensor.to(device, target, non_blocking=non_blocking)


def _parse(text: str) -> tuple[str, torch.dtype]:
    module, _, name = text.replace(".sparse.", ".").rpartition(".")
    dtype = _DTYPES.get(name.removesuffix("Tensor")) if name.endswith("Tensor") else None
    if dtype is None or module not in ("torch", "torch.cuda", "torch.meta"):
        raise ValueError(f"invalid type: {text!r}")
    return module.partition(".")[2] or "cpu", dtype


def typename(obj: object, /) -> str:
    """The legacy name of a tensor's type, or the dotted name of any other object's class."""
    from rushlight.compat.names import to_torch

    if isinstance(obj, torch.Tensor):
        return str(tensor_type(obj))
    named: Any = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return named.__qualname__ if module in (None, "builtins") else f"{to_torch(str(module))}.{named.__qualname__}"


BFloat16Tensor = define("BFloat16Tensor")
BoolTensor = define("BoolTensor")
ByteTensor = define("ByteTensor")
CharTensor = define("CharTensor")
DoubleTensor = define("DoubleTensor")
FloatTensor = define("FloatTensor")
HalfTensor = define("HalfTensor")
IntTensor = define("IntTensor")
LongTensor = define("LongTensor")
ShortTensor = define("ShortTensor")
