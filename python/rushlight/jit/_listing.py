"""Spells a graph as Python, for people to read. Nothing parses it."""

from __future__ import annotations

import re
from collections.abc import Iterable

import rushlight as torch
from rushlight import _ir

_INLINE = {"prim::Constant", "prim::GetAttr", "prim::ListConstruct", "prim::TupleConstruct", "prim::unchecked_cast"}


class _Listing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.texts: dict[int, str] = {}

    def text(self, value: _ir.Value) -> str:
        name = re.sub(r"\W", "_", value.debugName())
        return self.texts.get(value.unique(), name if name.isidentifier() else f"_{name}")

    def joined(self, values: Iterable[_ir.Value]) -> str:
        return ", ".join(map(self.text, values))

    def assign(self, indent: str, targets: Iterable[_ir.Value], source: str) -> None:
        names = self.joined(targets)
        if source:
            self.lines.append(f"{indent}{names} = {source}" if names else indent + source)

    def expression(self, node: _ir.Node) -> str:
        kind, arguments = node.kind(), self.joined(node.inputs())
        if kind == "prim::Constant":
            value = node.output().toIValue()
            return f"<tensor {list(value.shape)}>" if isinstance(value, torch.Tensor) else repr(value)
        if kind == "prim::GetAttr":
            return f"{arguments}.{node.s('name')}"
        if kind == "prim::ListConstruct":
            return f"[{arguments}]"
        if kind == "prim::TupleConstruct":
            return f"({arguments}{',' * (node.inputsSize() == 1)})"
        if kind in ("prim::ListUnpack", "prim::TupleUnpack", "prim::unchecked_cast"):
            return arguments
        space, _, name = kind.partition("::")
        return f"{'torch' if space == 'aten' else 'ops.' + space}.{name}({arguments})"

    def block(self, block: _ir.Block, indent: str) -> None:
        for node in block.nodes():
            kind = node.kind()
            if kind == "prim::If":
                self.lines.append(f"{indent}if {self.text(node.input())}:")
                for position, arm in enumerate(node.blocks()):
                    self.lines += [f"{indent}else:"] * position
                    self.body(arm, indent + "  ", node.outputs())
            elif kind == "prim::Loop":
                self.loop(node, indent)
            elif kind == "prim::SetAttr":
                self.lines.append(
                    f"{indent}{self.text(node.inputsAt(0))}.{node.s('name')} = {self.text(node.inputsAt(1))}"
                )
            elif kind == "prim::Constant" or (kind in _INLINE and not node.output().hasDebugName()):
                self.texts[node.output().unique()] = self.expression(node)
            else:
                self.assign(indent, node.outputs(), self.expression(node))

    def loop(self, node: _ir.Node, indent: str) -> None:
        (body,), (trips, first, *initial) = node.blocks(), node.inputs()
        (trip, *carried), (goes_on, *updated) = body.inputs(), body.outputs()
        self.assign(indent, carried, self.joined(initial))
        count = self.text(trips) if first.toIValue() is True else f"{self.text(trips)} if {self.text(first)} else 0"
        self.lines.append(f"{indent}for {self.text(trip)} in range({count}):")
        length = len(self.lines)
        self.block(body, indent + "  ")
        self.assign(indent + "  ", carried, self.joined(updated))
        if goes_on.toIValue() is not True or len(self.lines) == length:
            self.lines.append(f"{indent}  if not {self.text(goes_on)}: break")
        self.texts |= {output.unique(): self.text(value) for output, value in zip(node.outputs(), carried, strict=True)}

    def body(self, block: _ir.Block, indent: str, results: Iterable[_ir.Value]) -> None:
        count = len(self.lines)
        self.block(block, indent)
        self.assign(indent, results, self.joined(block.outputs()))
        self.lines += [indent + "pass"] * (len(self.lines) == count)


def as_python(function: _ir.Function) -> str:
    listing, graph = _Listing(), function.graph
    parameters = ", ".join(
        "self" if value.debugName() == "self" else f"{listing.text(value)}: {value.type().annotation_str}"
        for value in graph.inputs()
    )
    results = ", ".join(value.type().annotation_str for value in graph.outputs())
    listing.block(graph.block(), "  ")
    lines = [f"def {function.name}({parameters}) -> {results}:", *listing.lines]
    return "\n".join([*lines, f"  return {listing.joined(graph.outputs())}", ""])
