"""Draws a graph, as SVG or in Graphviz's DOT. Constants and attributes appear in the labels of their users."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape

import rushlight as torch
from rushlight._ir import Block, Graph, Node, TensorType, Value

_LONGEST_LABEL = 110
_CHARACTER_WIDTH, _BOX_HEIGHT, _ROW_HEIGHT, _INDENT, _MARGIN, _WIDEST_ARC = 7.3, 36, 52, 24, 12, 160


def printable(text: str) -> str:
    """Shows control characters as escapes, so that a name cannot steer a terminal or end a label."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _shortened(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def _type_label(value: Value) -> str:
    type_ = value.type()
    if isinstance(type_, TensorType) and type_.varyingSizes() is not None:
        return f"{type_.scalarType() or 'Tensor'}{type_.varyingSizes()}"
    return type_.annotation_str


@dataclass
class _Box:
    title: str
    detail: str
    level: int
    sources: list[int] = field(default_factory=list)
    is_structure: bool = False


class _Outline:
    """A box for each node, in the order in which they run."""

    def __init__(self, graph: Graph) -> None:
        self.boxes: list[_Box] = []
        self._makers: dict[Value, int] = {}
        self._labels: dict[Value, str] = {}
        for value in graph.inputs():
            self._add("input", [], [value], 0, is_structure=True)
        self._add_nodes(graph.block(), 0)
        self._add("return", list(graph.outputs()), [], 0, is_structure=True)

    def _add(self, title: str, inputs: list[Value], outputs: list[Value], level: int, is_structure: bool) -> None:
        if inputs:
            title += f"({', '.join(self._labels.get(value, f'%{value.debugName()}') for value in inputs)})"
        detail = ", ".join(f"%{value.debugName()} : {_type_label(value)}" for value in outputs)
        sources = sorted({self._makers[value] for value in inputs if value in self._makers})
        self._makers |= dict.fromkeys(outputs, len(self.boxes))
        self.boxes.append(_Box(_shortened(title), _shortened(detail), level, sources, is_structure))

    def _inline_label(self, node: Node) -> str | None:
        if node.kind() == "prim::GetAttr":
            return f"{self._labels.get(node.input(), node.input().debugNameBase())}.{node.s('name')}"
        if node.kind() == "prim::ListConstruct" and all(value in self._labels for value in node.inputs()):
            return f"[{', '.join(self._labels[value] for value in node.inputs())}]"
        if node.kind() != "prim::Constant":
            return None
        constant = node.output().toIValue()
        return f"tensor{list(constant.shape)}" if isinstance(constant, torch.Tensor) else repr(constant)

    def _add_nodes(self, block: Block, level: int) -> None:
        for node in block.nodes():
            if (label := self._inline_label(node)) is not None:
                self._labels[node.output()] = _shortened(label)
                continue
            blocks = list(node.blocks())
            title = (
                f"{node.kind()} {node.s('name')}"
                if node.kind() in ("prim::SetAttr", "prim::CallMethod")
                else node.kind()
            )
            self._add(title, list(node.inputs()), [] if blocks else list(node.outputs()), level, bool(blocks))
            ends = []
            for name, inner in zip(["then", "else"] if len(blocks) == 2 else ["each trip"], blocks, strict=False):
                self._add(name, [], list(inner.inputs()), level + 1, is_structure=True)
                self._add_nodes(inner, level + 1)
                self._add("yield", list(inner.outputs()), [], level + 1, is_structure=True)
                ends.append(len(self.boxes) - 1)
            if blocks:
                self._add("end", [], list(node.outputs()), level, is_structure=True)
                self.boxes[-1].sources = ends


def to_dot(graph: Graph) -> str:
    lines = ["digraph {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for index, box in enumerate(_Outline(graph).boxes):
        # Graphviz reads both backslash escapes and entities in a label.
        label = "\\n".join(escape(text).replace("\\", "\\\\") for text in (box.title, box.detail) if text)
        lines.append(f'  n{index} [label="{label}", fillcolor="{_colour(box)}"];')
        lines += [f"  n{source} -> n{index};" for source in box.sources]
    return "\n".join([*lines, "}\n"])


def _colour(box: _Box) -> str:
    return "#eeeeee" if box.is_structure else "#dbe9f8"


def to_svg(graph: Graph) -> str:
    """One row for each node. A value that skips rows arcs past them on the left."""
    boxes = _Outline(graph).boxes
    lefts = [_MARGIN + _WIDEST_ARC + _INDENT * box.level for box in boxes]
    widths = [round(_CHARACTER_WIDTH * max(len(box.title), len(box.detail))) + 16 for box in boxes]
    shapes = []
    for index, (box, left, width) in enumerate(zip(boxes, lefts, widths, strict=True)):
        top = _MARGIN + _ROW_HEIGHT * index
        for source in box.sources:
            start = top - _ROW_HEIGHT * (index - source)
            if source == index - 1:
                path = f"M{max(left, lefts[source]) + 20},{start + _BOX_HEIGHT} V{top}"
            else:
                bend = min(left, lefts[source]) - min(_WIDEST_ARC, 16 + 10 * (index - source))
                path = f"M{lefts[source]},{start + 26} C{bend},{start + 26} {bend},{top + 12} {left},{top + 12}"
            shapes.append(f'<path d="{path}" fill="none" stroke="#667" marker-end="url(#head)"/>')
        shapes.append(
            f'<rect x="{left}" y="{top}" width="{width}" height="{_BOX_HEIGHT}" rx="6" fill="{_colour(box)}"/>'
            f'<text x="{left + 8}" y="{top + (15 if box.detail else 22)}">{escape(box.title)}</text>'
            f'<text x="{left + 8}" y="{top + 30}" fill="#556">{escape(box.detail)}</text>'
        )
    width = max(map(sum, zip(lefts, widths, strict=True))) + _MARGIN
    height = _ROW_HEIGHT * len(boxes) + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
            'font-family="monospace" font-size="12">',
            '<marker id="head" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">'
            '<path d="M0,0 L6,3 L0,6 z" fill="#667"/></marker>',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
