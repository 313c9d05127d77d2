"""Draws ratios as bars on a logarithmic axis, in SVG."""

from __future__ import annotations

import math
from collections.abc import Callable
from html import escape

from harness import Row

WIDTH, LINE, MARGIN = 820, 19, 16
NAMES_END, AXIS_START, AXIS_END = 250, 262, 620
INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#d8dee4", "#d9730d", "#6e7781"


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" fill="{fill}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def rectangle(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{fill}"/>'


def draw_chart(sections: dict[str, list[Row]], caption: str, quantity: Callable[[float, str], str]) -> str:
    doublings = [math.log2(row.ratio) for rows in sections.values() for row in rows]
    lowest, highest = math.floor(min([0, *doublings])), math.ceil(max([1, *doublings]))

    def x_of(ratio: float) -> float:
        return AXIS_START + (AXIS_END - AXIS_START) * (math.log2(ratio) - lowest) / (highest - lowest)

    ticks = [2.0**power for power in range(lowest, highest + 1)]
    y = MARGIN + 12
    shapes = [text(MARGIN, y, "How many times faster, or smaller, Rushlight is", weight="bold")]
    shapes.append(text(WIDTH - MARGIN, y, caption, "end", FAINT))
    for title, rows in sections.items():
        y += LINE + 10
        shapes.append(text(MARGIN, y, title, weight="bold"))
        shapes += [
            rectangle(x_of(tick) - 0.5, y + 6, 1, LINE * len(rows), INK if tick == 1 else GRID) for tick in ticks
        ]
        for row in rows:
            y += LINE
            left, right = sorted((x_of(1), x_of(row.ratio)))
            shapes += [
                text(NAMES_END, y, row.name, "end"),
                rectangle(left, y - 10, right - left, 12, FASTER if row.ratio >= 1 else SLOWER),
                text(
                    right + 5,
                    y,
                    f"{row.ratio:.{0 if row.ratio >= 10 else 1 if row.ratio >= 1 else 2}f}x",
                    weight="bold",
                ),
                text(WIDTH - MARGIN - 76, y, quantity(row.peer, row.unit), "end", FAINT),
                text(WIDTH - MARGIN - 64, y, "→", "middle", FAINT),
                text(WIDTH - MARGIN, y, quantity(row.ours, row.unit), "end"),
            ]
    y += LINE + 2
    shapes += [text(x_of(tick), y, f"{tick:g}x", "middle", FAINT) for tick in ticks]
    height = y + MARGIN
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif" font-size="12">'
    )
    return "\n".join([opening, rectangle(0, 0, WIDTH, height, "white"), *shapes, "</svg>\n"])
