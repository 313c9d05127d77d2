"""`torch.ops`: operators as objects. A namespace holds packets, and a packet the overloads of one name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rushlight import _C, overrides
from rushlight._C import Tensor
from rushlight._switches import no_dispatch
from rushlight.utils import _python_dispatch

if TYPE_CHECKING:
    from rushlight._schema import FunctionSchema

Kernel = Callable[..., Any]

# Operators in PyTorch that are plain methods here, and so never reach a mode. Tools still name them, and call them.
_SIZE = [("", "(Tensor self) -> int[]", lambda x: list(x.shape)), ("int", "(Tensor self, int dim) -> int", Tensor.size)]
_STRIDE = [
    ("", "(Tensor self) -> int[]", lambda x: list(x.stride())),
    ("int", "(Tensor self, int dim) -> int", Tensor.stride),
]
_METHOD_OPERATORS: dict[str, list[Any]] = {
    "size": _SIZE,
    "sym_size": _SIZE,
    "stride": _STRIDE,
    "sym_stride": _STRIDE,
    **{
        name: [("", "(Tensor self) -> int", getattr(Tensor, name.removeprefix("sym_")))]
        for name in ("dim", "numel", "storage_offset", "sym_numel", "sym_storage_offset")
    },
    "is_contiguous": [
        ("", "(Tensor self) -> bool", Tensor.is_contiguous),
        ("memory_format", "(Tensor self, MemoryFormat memory_format) -> bool", Tensor.is_contiguous),
    ],
    "detach_": [("", "(Tensor(a!) self) -> Tensor(a!)", Tensor.detach_)],
    "lift_fresh": [("", "(Tensor(a) self) -> Tensor(a)", lambda x: x)],
}


class _Singleton:
    """There is one object for each operator, so a copy or a pickle leads back to it."""

    def __deepcopy__(self, memo: object = None) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (str(self),)


class OpOverload(_Singleton):
    """One schema of an operator, such as `aten.add.Tensor`."""

    is_view = False
    _is_transparent = False  # Autograd follows the operators that its kernel calls.

    def __init__(self, packet: OpOverloadPacket, overload: str, schema: str) -> None:
        self.overloadpacket = self._overloadpacket = packet
        self.namespace = packet._namespace
        self._opname = packet.__name__
        self._overloadname = overload or "default"
        self._schema_text = schema
        self._kernels: dict[str, Kernel] = {}  # Registered through `library`, by dispatch key.
        self._dispatch_rules: dict[type, Kernel] = {}  # They stand in for a class's `__torch_dispatch__`.
        self.__name__ = f"{packet.__name__}.{self._overloadname}"
        self.__qualname__ = self._name = self.name()
        self.__module__ = packet.__module__

    @functools.cached_property
    def _schema(self) -> FunctionSchema:
        from rushlight._schema import FunctionSchema

        return FunctionSchema(self.namespace, self._schema_text)

    def name(self) -> str:
        return f"{self.namespace}::{self.__name__.removesuffix('.default')}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if overrides.has_torch_function(overrides._each_argument(args, kwargs)):
            return overrides._dispatch(self, args, kwargs)
        return self._call(args, kwargs)

    def decompose(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the operator as the others that it is made of, which modes and subclasses see; else NotImplemented."""
        composite = self._composite_form()
        return NotImplemented if composite is None else composite(*args, **kwargs)

    def _can_decompose(self) -> bool:
        return self._composite_form() is not None

    def has_kernel_for_dispatch_key(self, key: Any) -> bool:
        name = getattr(key, "name", key)
        if self._can_decompose():
            return name == "CompositeImplicitAutograd" or name in self._kernels
        return name in self._kernels or (name == "CPU" and isinstance(self, _TableOverload))

    @functools.cached_property
    def tags(self) -> list[Any]:
        """An operator that a program defines is given its own."""
        from rushlight._tags import tags_of_builtin

        return tags_of_builtin(self)

    def _composite_form(self) -> Kernel | None:
        return self._kernels.get("CompositeImplicitAutograd")

    def _device_kernel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Kernel | None]:
        """The call's device as a dispatch key, and the kernel that was registered for it."""
        values = list(overrides._each_argument(args, kwargs))
        devices = [value.device for value in values if isinstance(value, Tensor)]
        devices = devices or [value for value in values if isinstance(value, _C.device)]
        device_type = next((device.type for device in devices if device.type != "cpu"), "cpu")
        key = "Meta" if device_type == "meta" else device_type.upper()
        return key, self._kernels.get(key) or self._kernels.get("CompositeExplicitAutograd")

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _run_kernel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What is left to do once no mode or subclass wants the call."""
        raise NotImplementedError

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"


class _TableOverload(OpOverload):
    """An overload from the operator table."""

    def __init__(self, packet: OpOverloadPacket, overload: str, record: tuple[Any, ...]) -> None:
        self._record, schema, self._is_composite, self.is_view, self._is_elementwise = record
        super().__init__(packet, overload, schema)

    def _composite_form(self) -> Kernel | None:
        if not self._is_composite:
            return super()._composite_form()
        return lambda *args, **kwargs: _C._call_overload(self._record, args, kwargs, True)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _C._call_overload(self._record, args, kwargs, False)

    def _run_kernel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._kernels and (kernel := self._device_kernel(args, kwargs)[1]):
            return kernel(*args, **kwargs)
        with no_dispatch():
            return self._call(args, kwargs)


class OpOverloadPacket(_Singleton):
    """The overloads of one name. Calling it picks the first that takes the arguments."""

    def __init__(self, namespace: str, name: str) -> None:
        self._namespace = namespace
        self._overloads: dict[str, OpOverload] = {}
        self._qualified_op_name = self.__qualname__ = f"{namespace}::{name}"
        self.__name__ = name
        self.__module__ = f"torch._ops.{namespace}"

    @property
    def op(self) -> OpOverloadPacket:
        return self

    def overloads(self) -> list[str]:
        return list(self._overloads)

    def __iter__(self) -> Iterator[str]:
        return iter(self._overloads)

    def __getattr__(self, name: str) -> OpOverload:
        if name.startswith("__") or name not in self._overloads:
            raise AttributeError(f"The underlying op of '{self}' has no overload name '{name}'")
        return self._overloads[name]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if overrides.has_torch_function(overrides._each_argument(args, kwargs)):
            return overrides._dispatch(self, args, kwargs)
        if all(isinstance(overload, _TableOverload) for overload in self._overloads.values()) and self._overloads:
            return _C._call_packet(self.__name__, args, kwargs)
        problems = []
        for overload in self._overloads.values():
            try:
                overload._schema.bind(args, kwargs)
            except RuntimeError as problem:
                problems.append(str(problem))
            else:
                return overload._call(args, kwargs)
        raise RuntimeError("\n".join(problems) or f"operator {self._qualified_op_name} is no longer defined")

    def __str__(self) -> str:
        return f"{self._namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


class _OpNamespace(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(f"torch.ops.{name}")
        self.name = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        records = _C._overloads(name) if self.name == "aten" else {}
        if self.name == "aten" and not records and name in _METHOD_OPERATORS:
            return self._define_method_operator(name)
        if not records:
            raise AttributeError(f"'_OpNamespace' '{self.name}' object has no attribute '{name}'")
        packet = OpOverloadPacket(self.name, name)
        for overload, record in records.items():
            packet._overloads[overload or "default"] = _TableOverload(packet, overload, record)
        known: OpOverloadPacket = vars(self).setdefault(name, packet)
        return known

    def _define_method_operator(self, name: str) -> OpOverloadPacket:
        from rushlight.library._overload import CustomOverload

        packet = OpOverloadPacket(self.name, name)
        for overload, signature, kernel in _METHOD_OPERATORS[name]:
            op = CustomOverload(packet, overload, f"{name}{'.' * bool(overload)}{overload}{signature}")
            op._kernels["CompositeImplicitAutograd"] = kernel
            packet._overloads[op._overloadname] = op
        known: OpOverloadPacket = vars(self).setdefault(name, packet)
        return known

    def __iter__(self) -> Iterator[str]:
        defined = {name for name, value in vars(self).items() if isinstance(value, OpOverloadPacket)}
        return iter(sorted(defined | _C._operator_names() if self.name == "aten" else defined))

    def __dir__(self) -> list[str]:
        return list(self)


class _Ops(ModuleType):
    def __getattr__(self, name: str) -> _OpNamespace:
        if name.startswith("__"):
            raise AttributeError(f"module 'torch.ops' has no attribute '{name}'")
        known: _OpNamespace = vars(self).setdefault(name, _OpNamespace(name))
        return known

    def load_library(self, path: str) -> None:
        raise OSError(f"Could not load this library: {path}. Extensions that link to libtorch cannot run on Rushlight")


ops = _Ops("torch.ops")


def _find(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), ops)


def _dispatch_builtin(name: str, overload: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _python_dispatch._dispatch(getattr(ops.aten, name)._overloads[overload or "default"], args, kwargs)
