"""Tensors that a module registers when they are assigned to one of its attributes."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeGuard

    _TensorMeta = type
else:
    _TensorMeta = type(Tensor)

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _ParameterMeta(_TensorMeta):
    def __instancecheck__(cls, instance: Any) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        return cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A trainable tensor, which shares the memory of `data`.

    Data of a Tensor subclass keeps its class, and is marked so that `isinstance(p, Parameter)` holds.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if data is None:
            data = torch.empty(0)
        if type(data) is Tensor or type(data) is Parameter:
            return Tensor._make_subclass(cls, data, requires_grad)
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter(): data must be a Tensor, not {type(data).__name__}")
        return _marked(data, requires_grad, _is_param=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.data.clone(), self.requires_grad)
        return memo[id(self)]

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()

    def __setstate__(self, state: Any) -> None:
        """Before PyTorch 0.4, a parameter was pickled as its data, gradient, hooks, `requires_grad` and `volatile`."""
        if isinstance(state, tuple) and len(state) == 5:
            self.requires_grad = False
            self.data, self.requires_grad = state[0], state[3]
        else:
            torch._utils._set_obj_state(self, state)

    def __reduce_ex__(self, protocol: Any) -> Any:
        from collections import OrderedDict

        from rushlight import _utils

        arguments: tuple[Any, ...] = (self.data, self.requires_grad, OrderedDict())
        if self.__dict__:
            return _utils._rebuild_parameter_with_state, (*arguments, self.__dict__)
        return _utils._rebuild_parameter, arguments


class _BufferMeta(_TensorMeta):
    def __instancecheck__(cls, instance: Any) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        return cls is Buffer and isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)


class Buffer(Tensor, metaclass=_BufferMeta):
    """Marks a tensor as a module's untrained state. Only a persistent one goes into the state dict."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if data is None:
            data = torch.empty(0)
        return _marked(data, data.requires_grad, persistent=persistent, _is_buffer=True)


def _marked(data: Tensor, requires_grad: bool, **marks: bool) -> Tensor:
    alias = data.detach().requires_grad_(requires_grad)
    if "_is_param" in marks and type(alias) is not type(data):
        raise RuntimeError(
            f"Creating a Parameter from an instance of type {type(data).__name__} requires that detach() returns an "
            f"instance of the same type, but it returned a {type(alias).__name__}"
        )
    alias.__dict__.update(marks)
    return alias


class UninitializedTensorMixin:
    """A tensor of unknown shape. It can be moved and converted, but not computed with, until `materialize`."""

    cls_to_become: type
    _ALLOWED = frozenset(
        "__get__ __set__ __hash__ size copy_ is_complex is_floating_point half float double bfloat16 char short int "
        "long cuda cpu to get_device requires_grad_".split()
    )

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Turns this very object into an ordinary parameter or buffer, with unset values."""
        old = self.data
        self.data = torch.empty(shape, device=old.device if device is None else device, dtype=dtype or old.dtype)
        self.__class__ = self.cls_to_become

    @property
    def shape(self) -> Any:
        raise RuntimeError(
            "Can't access the shape of an uninitialized parameter or buffer. Call the module once, or load a state "
            "dict into it, to fix its shapes."
        )

    def share_memory_(self) -> Any:
        raise RuntimeError("Can't share memory on an uninitialized parameter or buffer. Call the module once first.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return type(self), (self.requires_grad,)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.requires_grad, self.data.device, self.data.dtype)
        return memo[id(self)]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in cls._ALLOWED:
            raise ValueError(
                f"Attempted to use an uninitialized parameter in {func.__name__}. Call the lazy module once, with a "
                f"sample batch, before its {cls.__name__}s are used."
            )
        return torch._C._disabled_torch_function_impl(func, types, args, kwargs or {})


def is_lazy(param: Any) -> TypeGuard[UninitializedTensorMixin]:
    return isinstance(param, UninitializedTensorMixin)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter that gets its shape when its lazy module first runs."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return Tensor._make_subclass(cls, torch.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer that gets its shape when its lazy module first runs."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Any:
        buffer = Tensor._make_subclass(cls, torch.empty(0, device=device, dtype=dtype), requires_grad)
        buffer.__dict__.update(persistent=persistent, _is_buffer=True)
        return buffer
