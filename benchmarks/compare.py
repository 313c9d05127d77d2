"""Times the rows of cases.py on Rushlight and on PyTorch, in alternating processes, and prints the ratios."""

import argparse
import json
import re
import subprocess
import sys
import timeit
from statistics import geometric_mean


def measure(pattern: str) -> dict[str, float]:
    """The best time of each row, on whichever library `torch` is."""
    from cases import CASES

    seconds = {}
    for name, build in CASES.items():
        if re.search(pattern, name):
            timer = timeit.Timer(build())
            calls = max(1, round(0.02 / min(timer.repeat(3, 1))))
            seconds[name] = min(timer.repeat(5, calls)) / calls
    return seconds


def print_row(name: str, theirs: float, ours: float, *, scale: float, unit: str) -> None:
    print(f"{name:44}{theirs * scale:10.2f} {unit:3}{ours * scale:10.2f} {unit:3}{theirs / ours:8.2f}")


def report_start_up(rounds: int) -> None:
    """From the start of a process to its first gradient."""
    program = (
        "import {} as torch; torch.nn.Linear(3, 2)(torch.ones(3)).sum().backward();"
        "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    )
    runs: dict[str, list[tuple[float, int]]] = {"torch": [], "rushlight": []}
    for _ in range(rounds):
        for module, own in runs.items():
            start = timeit.default_timer()
            peak = int(subprocess.check_output([sys.executable, "-c", program.format(module)]))
            own.append((timeit.default_timer() - start, peak))
    times, peaks = zip(*map(min, runs.values()), strict=True)
    print_row("start-up: time", *times, scale=1e3, unit="ms")
    print_row("start-up: peak memory", *peaks, scale=1 / 1024, unit="MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.pattern)))
        return

    launchers = {"PyTorch": [sys.executable], "Rushlight": [sys.executable, "-m", "rushlight", "run"]}
    best: dict[str, dict[str, float]] = {}
    for _ in range(options.rounds):
        for library, launcher in launchers.items():
            output = subprocess.check_output([*launcher, __file__, options.pattern, "--worker"])
            for name, seconds in json.loads(output).items():
                row = best.setdefault(name, {})
                row[library] = min(seconds, row.get(library, seconds))
    if not best:
        sys.exit(f"no row matches {options.pattern!r}")
    print(f"{'':44}{'PyTorch':>14}{'Rushlight':>14}{'ratio':>8}")
    for name, row in best.items():
        print_row(name, row["PyTorch"], row["Rushlight"], scale=1e6, unit="us")
    print(f"geometric mean: {geometric_mean(row['PyTorch'] / row['Rushlight'] for row in best.values()):.2f}")
    if not options.pattern:
        report_start_up(options.rounds)


if __name__ == "__main__":
    main()
