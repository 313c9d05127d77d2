"""The methods of the IR's classes that are made of the extension's own. `_C/_graphs.pyi` has their types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import rushlight as torch
from rushlight._C._graphs import Block, Graph, Node, Type, Value, parse_type
from rushlight._ir.types import TensorType, TupleType


class Use(NamedTuple):
    user: Node
    offset: int

    def isAfter(self, other: Use) -> bool:
        return self.offset > other.offset if self.user is other.user else self.user.isAfter(other.user)


def _extends(cls: type) -> Callable[[type], None]:
    def add_members(members: type) -> None:
        for name, member in vars(members).items():
            if callable(member) or isinstance(member, property):
                setattr(cls, name, member)

    return add_members


@_extends(Type)
class _TypeMembers:
    annotation_str = property(repr)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _from_text, (self.str(),)


def _from_text(text: str) -> Type:
    return parse_type(text)


@_extends(Value)
class _ValueMembers:
    def __repr__(self: Any) -> str:
        return f"{self.debugName()} defined in ({self.node()})"

    def setTypeAs(self: Any, other: Value) -> Value:
        return self.setType(other.type())

    def inferTypeFrom(self: Any, tensor: torch.Tensor) -> None:
        self.setType(TensorType.create_from_tensor(tensor))

    def isCompleteTensor(self: Any) -> bool:
        type_ = self.type()
        return isinstance(type_, TensorType) and None not in (
            type_.dtype(),
            type_.device(),
            type_.sizes(),
            type_.strides(),
        )

    def requires_grad(self: Any) -> bool:
        return isinstance(self.type(), TensorType) and self.type().requires_grad()

    requiresGrad = requires_grad

    def hasDebugName(self: Any) -> bool:
        return self.debugName() != str(self.unique())

    def copyMetadata(self: Any, other: Value) -> Value:
        if other.hasDebugName():
            self.setDebugName(other.debugName())
        return self.setTypeAs(other)

    def uses(self: Any) -> list[Use]:
        return [Use(*use) for use in self._uses()]

    def replaceAllUsesAfterNodeWith(self: Any, node: Node, other: Value) -> None:
        for user, offset in self._uses():
            if user.owningBlock() is not None and user.isAfter(node):
                user.replaceInput(offset, other)


def _only(values: Iterator[Value], node: Node, what: str) -> Value:
    found = list(values)
    if len(found) != 1:
        raise RuntimeError(f"{node.kind()} has {len(found)} {what}s, not one")
    return found[0]


@_extends(Node)
class _NodeMembers:
    def sourceRange(self: Any) -> str:
        if self._location() is None:
            return ""
        file, line, _, text = self._location()
        return f'  File "{file}", line {line}\n{text}\n'

    def scopeName(self) -> str:
        return ""

    def mustBeNone(self: Any) -> bool:
        return self.kind() == "prim::Constant" and self.output().toIValue() is None

    def isAfter(self: Any, other: Node) -> bool:
        return other.isBefore(self)

    def input(self: Any) -> Value:
        return _only(self.inputs(), self, "input")

    def output(self: Any) -> Value:
        return self.outputsAt(0) if self.outputsSize() == 1 else _only(self.outputs(), self, "output")

    def addInput(self: Any, value: Value) -> Value:
        return self.insertInput(self.inputsSize(), value)

    def replaceInputWith(self: Any, old: Value, new: Value) -> None:
        for index, value in enumerate(self.inputs()):
            if value is old:
                self.replaceInput(index, new)

    def removeAllInputs(self: Any) -> None:
        for index in reversed(range(self.inputsSize())):
            self.removeInput(index)

    def hasMultipleOutputs(self: Any) -> bool:
        return self.outputsSize() > 1

    def hasUses(self: Any) -> bool:
        return any(value._uses() for value in self.outputs())

    def replaceAllUsesWith(self: Any, other: Node) -> None:
        if self.outputsSize() != other.outputsSize():
            raise RuntimeError(
                f"{self.kind()} has {self.outputsSize()} outputs, but the other has {other.outputsSize()}"
            )
        for old, new in zip(self.outputs(), other.outputs(), strict=True):
            old.replaceAllUsesWith(new)

    def findAllNodes(self: Any, kind: str, recurse: bool = True) -> list[Node]:
        return [node for block in self.blocks() for node in block.findAllNodes(kind, recurse)]

    def findNode(self: Any, kind: str, recurse: bool = True) -> Node | None:
        return next(iter(self.findAllNodes(kind, recurse)), None)

    def insertBefore(self: Any, other: Node) -> Node:
        self._place(other, False, False)
        return self

    def insertAfter(self: Any, other: Node) -> Node:
        self._place(other, True, False)
        return self

    def moveBefore(self: Any, other: Node) -> None:
        self._place(other, False, True)

    def moveAfter(self: Any, other: Node) -> None:
        self._place(other, True, True)

    def hasAttribute(self: Any, name: str) -> bool:
        return name in self.attributeNames()

    def hasAttributes(self: Any) -> bool:
        return bool(self.attributeNames())

    def copyAttributes(self: Any, other: Node) -> Node:
        attributes = {name: other.ival(name) for name in other.attributeNames()}
        for name in self.attributeNames():
            self.removeAttribute(name)
        for name, value in attributes.items():
            self.ival_(name, value)
        return self

    def copyMetadata(self: Any, other: Node) -> Node:
        self._copy_location(other)
        return self

    def kindOf(self: Any, name: str) -> str:
        value = self.ival(name)
        items, plural = (value, "s") if isinstance(value, list) else ([value], "")
        kinds = (letter for letter, cls in _ATTRIBUTE_CLASSES.items() if all(isinstance(item, cls) for item in items))
        return next((letter + plural for letter in kinds), "ival")

    def pyname(self: Any) -> str:
        return self.s("name") if self.hasAttribute("name") else self.pyobj().__name__

    def pyobj(self: Any) -> Any:
        return self.ival("function")


_ATTRIBUTE_CLASSES: dict[str, type] = {"i": int, "f": float, "c": complex, "s": str, "t": torch.Tensor, "ty": Type}


def _add_attribute_accessors(letter: str, cls: type) -> None:
    """`i`, `i_`, `is` and `is_`, and the like."""

    def convert(value: Any) -> Any:
        if cls is int:
            return int(operator.index(value))
        if cls in (float, complex) and isinstance(value, (int, float)):
            return cls(value)
        if not isinstance(value, cls):
            raise TypeError(f"expected {cls.__name__}, but got {type(value).__name__}")
        return value

    def getter(kind: str) -> Callable[[Node, str], Any]:
        def get(node: Node, name: str) -> Any:
            value = node.ival(name)
            if node.kindOf(name) != kind and not (kind != letter and isinstance(value, list) and not value):
                raise RuntimeError(f"required keyword attribute '{name}' has the wrong type")
            return convert(value) if kind == letter else [convert(item) for item in value]

        return get

    setattr(Node, letter, getter(letter))
    setattr(Node, f"{letter}s", getter(f"{letter}s"))
    setattr(Node, f"{letter}_", lambda node, name, value: node.ival_(name, convert(value)))
    setattr(Node, f"{letter}s_", lambda node, name, values: node.ival_(name, [convert(item) for item in values]))


for _letter, _cls in _ATTRIBUTE_CLASSES.items():
    _add_attribute_accessors(_letter, _cls)


@_extends(Block)
class _BlockMembers:
    findNode = Node.findNode

    def inputs(self: Any) -> Iterator[Value]:
        return self.paramNode().outputs()

    def outputs(self: Any) -> Iterator[Value]:
        return self.returnNode().inputs()

    def addInputToBlock(self: Any) -> Value:
        return self.paramNode().addOutput()

    def registerOutput(self: Any, value: Value) -> int:
        self.returnNode().addInput(value)
        return self.returnNode().inputsSize() - 1

    def addNode(self: Any, kind: str, inputs: Sequence[Value]) -> Node:
        return self.returnNode().owningGraph().create(kind, inputs).insertBefore(self.returnNode())


@_extends(Graph)
class _GraphMembers:
    findNode = Node.findNode

    def __repr__(self: Any) -> str:
        return self.str()

    def __deepcopy__(self: Any, memo: object) -> Graph:
        return self.copy()

    def nodes(self: Any) -> Iterator[Node]:
        return self.block().nodes()

    def inputs(self: Any) -> Iterator[Value]:
        return self.block().inputs()

    def outputs(self: Any) -> Iterator[Value]:
        return self.block().outputs()

    def param_node(self: Any) -> Node:
        return self.block().paramNode()

    def return_node(self: Any) -> Node:
        return self.block().returnNode()

    def findAllNodes(self: Any, kind: str, recurse: bool = True) -> list[Node]:
        return self.block().findAllNodes(kind, recurse)

    def addInput(self: Any, name: str = "") -> Value:
        return self.block().addInputToBlock().setDebugName(name)

    def eraseInput(self: Any, index: int) -> None:
        self.param_node().eraseOutput(index)

    def permuteInputs(self: Any, order: Sequence[int]) -> None:
        self.param_node()._permute_outputs([operator.index(index) for index in order])

    def registerOutput(self: Any, value: Value) -> int:
        return self.block().registerOutput(value)

    def eraseOutput(self: Any, index: int) -> None:
        self.return_node().removeInput(index)

    def makeMultiOutputIntoTuple(self: Any) -> None:
        outputs = list(self.outputs())
        if len(outputs) != 1:
            packed = self.appendNode(self.create("prim::TupleConstruct", outputs)).output()
            self.return_node().removeAllInputs()
            self.registerOutput(packed.setType(TupleType([value.type() for value in outputs])))

    def create(self: Any, kind: str, inputs: Sequence[Value] | int = (), outputs: int = 1) -> Node:
        return self._create(kind, (), inputs) if isinstance(inputs, int) else self._create(kind, inputs, outputs)

    def appendNode(self: Any, node: Node) -> Node:
        return node.insertBefore(self.return_node())

    def prependNode(self: Any, node: Node) -> Node:
        return node.insertAfter(self.param_node())

    def setInsertPoint(self: Any, place: Node | Block) -> None:
        self._set_insertion_point(place.returnNode() if isinstance(place, Block) else place)

    @contextmanager
    def insert_point_guard(self: Any, place: Node | Block) -> Iterator[None]:
        previous = self.insertPoint()
        self.setInsertPoint(place)
        try:
            yield
        finally:
            try:
                self.setInsertPoint(previous)
            except RuntimeError:  # It has been destroyed meanwhile.
                self.setInsertPoint(self.block())

    def insert_node(self: Any, kind: str, inputs: Sequence[Value], types: Sequence[Type], **attributes: Any) -> Node:
        node = self._create(kind, inputs, 0)
        for type_ in types:
            node.addOutput().setType(type_)
        for name, value in attributes.items():
            node.ival_(name, value)
        return self.insertNode(node)
