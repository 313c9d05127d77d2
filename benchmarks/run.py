"""Measures Rushlight beside PyTorch and beside the machine's limits. A ratio above 1 means that Rushlight is ahead."""

from __future__ import annotations

import argparse
import os

from groups import GROUPS
from harness import Options, Row
from machine import measure_machine
from report import cells, print_line, publish, summary


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; `operators` for all of that name")
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to run")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=5, help="how often each side is timed")
    parser.add_argument("--publish", action="store_true", help="rewrite the tables and the chart in docs/")
    arguments = parser.parse_args()
    if arguments.publish and arguments.only:
        parser.error("--publish needs whole groups, so it does not go with --only")
    names = [] if arguments.groups else [name for name, group in GROUPS.items() if group.runs_by_default]
    for wanted in arguments.groups:
        found = [name for name in GROUPS if wanted in (name, name.partition("-")[0])]
        if not found:
            parser.error(f"there is no group {wanted!r}")
        names += found

    options = Options(arguments.only, arguments.threads, arguments.turns)
    machine = measure_machine(options.threads)
    print(machine)
    results: dict[str, list[Row]] = {}
    for name in names:
        print_line(f"\n{name:52}", GROUPS[name].peer, "Rushlight", "ratio")
        for row in GROUPS[name].measure(options):
            results.setdefault(name, []).append(row)
            print_line(*cells(row, machine))
        print(summary(results[name]) if name in results else "No row matches.")
    if arguments.publish:
        publish(results, machine)


if __name__ == "__main__":
    main()
