"""The types of the graph IR, under PyTorch's names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight._C._graphs import Type, parse_type


class _PlainType(Type):
    def __init__(self) -> None:
        super().__init__(type(self).__name__)

    @classmethod
    def get(cls) -> Any:
        return cls()


class AnyType(_PlainType): ...


class NoneType(_PlainType): ...


class BoolType(_PlainType): ...


class IntType(_PlainType): ...


class FloatType(_PlainType): ...


class ComplexType(_PlainType): ...


class NumberType(_PlainType):
    """An int, a float or a complex: `Scalar` in a schema."""


class StringType(_PlainType): ...


class DeviceObjType(_PlainType): ...


class ScalarTypeType(_PlainType):
    """A dtype. Like a layout and a memory format, it is also an int, with the number that PyTorch gives it."""


class LayoutType(_PlainType): ...


class MemoryFormatType(_PlainType): ...


class FunctionType(_PlainType): ...


class PyObjectType(_PlainType):
    """Any Python object, which a graph can only pass on to Python."""


class TensorType(_PlainType):
    """It may know facts about its tensors. They describe, as an example does, and running a graph checks none."""

    @classmethod
    def getInferred(cls) -> TensorType:
        return cls()

    @classmethod
    def create_from_tensor(cls, tensor: torch.Tensor) -> TensorType:
        return cls()._with(
            dtype=tensor.dtype,
            sizes=tensor.shape,
            strides=tensor.stride(),
            device=tensor.device,
            requires_grad=tensor.requires_grad,
        )

    def _with(self, **facts: Any) -> Any:
        return self._with_facts(self._facts() | facts)

    def dtype(self) -> torch.dtype | None:
        return self._facts()["dtype"]

    def scalarType(self) -> str | None:
        return None if self.dtype() is None else TensorType()._with(dtype=self.dtype()).str()

    def device(self) -> torch.device | None:
        return self._facts()["device"]

    def requires_grad(self) -> bool:
        return self._facts()["requires_grad"] is not False

    def varyingSizes(self) -> list[int | None] | None:
        return self._facts()["sizes"]

    def dim(self) -> int | None:
        sizes = self.varyingSizes()
        return None if sizes is None else len(sizes)

    def sizes(self) -> list[int] | None:
        sizes = self._facts()["sizes"]
        return None if sizes is None or None in sizes else sizes

    def symbolic_sizes(self) -> list[int] | None:
        sizes = self.varyingSizes()
        return None if sizes is None else [-1 if size is None else size for size in sizes]

    def strides(self) -> list[int] | None:
        return self._facts()["strides"]

    def with_dtype(self, dtype: torch.dtype | None) -> TensorType:
        return self._with(dtype=dtype)

    def with_device(self, device: torch.device | None) -> TensorType:
        return self._with(device=device)

    def with_sizes(self, sizes: Sequence[int | None] | None) -> TensorType:
        return self._with(sizes=sizes, strides=None)

    def contiguous(self) -> TensorType:
        sizes = self.sizes()
        if sizes is None:
            raise RuntimeError(f"the sizes of {self} are not known")
        return self._with(strides=torch.empty(sizes, device="meta").stride())


class _Container(Type):
    def __init__(self, element: Type) -> None:
        super().__init__(type(self).__name__, [element])

    def getElementType(self) -> Type:
        return self.containedTypes()[0]


def _named_constructor(text: str) -> Any:
    return staticmethod(lambda: parse_type(text))


class ListType(_Container):
    ofBools = _named_constructor("bool[]")
    ofComplexDoubles = _named_constructor("complex[]")
    ofFloats = _named_constructor("float[]")
    ofInts = _named_constructor("int[]")
    ofStrings = _named_constructor("str[]")
    ofTensors = _named_constructor("Tensor[]")


class OptionalType(_Container):
    ofTensor = _named_constructor("Tensor?")


class UnionType(Type):
    def __init__(self, members: Sequence[Type]) -> None:
        super().__init__("UnionType", members)


class DictType(Type):
    def __init__(self, key: Type, value: Type) -> None:
        super().__init__("DictType", [key, value])

    def getKeyType(self) -> Type:
        return self.containedTypes()[0]

    def getValueType(self) -> Type:
        return self.containedTypes()[1]


class TupleType(Type):
    """`TupleType(types)`, or `TupleType(name, fields, types)` for a named tuple."""

    def __init__(self, name: str | Sequence[Type], fields: Sequence[str] = (), types: Sequence[Type] = ()) -> None:
        if isinstance(name, str):
            super().__init__("TupleType", types, name, fields)
        else:
            super().__init__("TupleType", name)

    def elements(self) -> list[Type]:
        return self.containedTypes()

    def name(self) -> str | None:
        return self._name() or None

    def names(self) -> list[str]:
        return self._fields()


class ClassType(Type):
    """The type of an `Object`. It is only a name: slots and methods belong to each object."""

    def __init__(self, qualified_name: str) -> None:
        super().__init__("ClassType", name=qualified_name)

    def qualified_name(self) -> str:
        return self._name()

    def name(self) -> str:
        return self._name().rpartition(".")[2]
