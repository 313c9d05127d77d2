"""Prints results, and writes them into docs/performance.md between each group's two markers."""

from __future__ import annotations

import json
import re
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from chart import draw_chart
from groups import GROUPS, Group
from harness import Row
from machine import Machine

DOCS = Path(__file__).parents[1] / "docs"
CHARTED_ROWS = Path(__file__).with_name("charted.json")  # Lets one group be measured again without the others.
LISTED_LOSSES = 4


def quantity(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 2**20:.0f} MiB"
    scale, prefix = next((each for each in ((1, ""), (1e-3, "m"), (1e-6, "µ")) if value >= each[0]), (1e-9, "n"))
    return f"{float(f'{value / scale:.3g}'):g} {prefix}s"


def cells(row: Row, machine: Machine) -> list[str]:
    return [
        row.name,
        quantity(row.peer, row.unit),
        quantity(row.ours, row.unit),
        f"{row.ratio:.2f}",
        machine.share(row),
    ]


def print_line(name: str, peer: str, ours: str, ratio: str, share: str = "") -> None:
    print(f"{name:52} {peer:>12} {ours:>10} {ratio:>7}  {share}".rstrip(), flush=True)


def summary(rows: list[Row]) -> str:
    ratios = [row.ratio for row in rows]
    return f"Geometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}."


def table(group: Group, rows: list[Row], machine: Machine) -> str:
    lines = [["", group.peer, "Rushlight", "Ratio", "Rushlight's share"], ["---", *["---:"] * 4]]
    lines += [cells(row, machine) for row in rows]
    columns = 5 if any(map(machine.share, rows)) else 4
    body = "\n".join(f"| {' | '.join(line[:columns])} |" for line in lines)
    return f"\n\n{body}\n\n{summary(rows)}\n\n"


def summary_cells(rows: list[Row]) -> str:
    losses = sorted((row for row in rows if row.ratio < 0.5), key=lambda row: row.ratio)
    worst: dict[str, float] = {}
    for row in losses:
        worst.setdefault(row.name.split()[0], row.ratio)
    listed = ", ".join(f"`{name}` {ratio:.2f}" for name, ratio in list(worst.items())[:LISTED_LOSSES])
    mean, faster = geometric_mean(row.ratio for row in rows), sum(row.ratio > 1 for row in rows) / len(rows)
    return f" {len(rows)} | {mean:.2f} | {faster:.0%} | {len(losses)} | {listed} "


def replace_section(page: str, name: str, text: str) -> str:
    page, count = re.subn(
        f"(<!-- {name} -->).*?(<!-- end -->)", lambda found: found[1] + text + found[2], page, flags=re.S
    )
    if count == 0:
        print(f"docs/performance.md has no `<!-- {name} --><!-- end -->` to hold that group")
    return page


def publish(results: dict[str, list[Row]], machine: Machine) -> None:
    path = DOCS / "performance.md"
    page = path.read_text()
    # The limits move from run to run, and the page's must be those that its shares are of.
    if any(machine.share(row) for rows in results.values() for row in rows):
        page = replace_section(page, "machine", str(machine))
    for name, rows in results.items():
        group = GROUPS[name]
        page = replace_section(page, name, summary_cells(rows) if group.is_summarised else table(group, rows, machine))
    path.write_text(page)

    stored = json.loads(CHARTED_ROWS.read_text()) if CHARTED_ROWS.exists() else {}
    stored |= {name: list(map(asdict, rows)) for name, rows in results.items()}
    charted = {name: stored[name] for name, group in GROUPS.items() if group.is_charted and name in stored}
    CHARTED_ROWS.write_text(json.dumps(charted, indent=1) + "\n")
    sections = {
        f"{GROUPS[name].title}, beside {GROUPS[name].peer}": [Row(**row) for row in rows]
        for name, rows in charted.items()
    }
    caption = f"{machine.processor}, {machine.threads} threads"
    (DOCS / "performance.svg").write_text(draw_chart(sections, caption, quantity))
