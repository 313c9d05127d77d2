"""The `rushlight` command."""

from __future__ import annotations

import os
import sys

from rushlight import compat, version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

USAGE = """\
usage: rushlight run [-n RANKS] [--profile] [PYTHON OPTIONS] (SCRIPT | -m MODULE | -c CODE | -) [ARGUMENTS]
       rushlight alias
       rushlight check PATH...
       rushlight show MODEL [--method NAME] [--picture FILE]
       rushlight info
       rushlight --version

run    Does what `python` does with the same arguments, except that `import torch` gives Rushlight,
       in the program and in the Python processes that it starts.
       With --profile, prints at exit which operators the time went to.
       With -n, starts that many ranks of a torch.distributed job. Under mpiexec or srun, joins theirs.
alias  Makes `torch` in this environment load Rushlight, for plain `python` and for pip.
check  Lists the `torch` names that the Python files under each PATH use and Rushlight lacks.
show   Prints the tensors and the graph of a model that torch.jit.save wrote.
       With --picture, also draws the graph in a .svg or .dot file.
info   Prints what a bug report needs: versions, instruction set, threads and back ends."""


def main(arguments: Sequence[str] | None = None, python_options: Sequence[str] = ()) -> int:
    """Returns the exit status. `run` does not return, because the program takes this process's place."""
    # Everything after `run` is Python's to parse, and importing argparse would delay every launch.
    match list(sys.argv[1:] if arguments is None else arguments):
        case ["-h" | "--help"] | [_, "-h" | "--help"]:
            print(USAGE)
            return 0
        case ["-V" | "--version"]:
            print(f"rushlight {version.rushlight} (PyTorch API {version.__version__})")
            return 0
        case ["run", "-n", count, *rest]:
            return _run_ranks(count, [*python_options], rest)
        case ["run", "--profile", "-n", count, *rest]:
            return _run_ranks(count, [*python_options], ["--profile", *rest])
        case ["run", "--profile", *python_arguments]:
            os.environ[compat.PROFILED_PROCESS] = str(os.getpid())
            return _run([*python_options, *python_arguments])
        case ["run", *python_arguments]:
            return _run([*python_options, *python_arguments])
        case ["alias"]:
            from rushlight.compat import alias

            return alias.main()
        case ["check", path, *paths]:
            from rushlight.compat import check

            return check.main([path, *paths])
        case ["show", *options]:
            from rushlight._ir import show

            return show.main(options)
        case ["info"]:
            from rushlight import __config__

            print(__config__.show())
            return 0
        case [unknown, *_] if unknown not in ("alias", "check", "info"):
            print(f"rushlight: unknown command {unknown!r}", file=sys.stderr)
    print(USAGE, file=sys.stderr)
    return 2


def options_before_module() -> list[str]:
    """The `-u` of `python -u -m rushlight`."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if options[-1:] == ["rushlight"]:
        options.pop()
    if not options:
        return []
    letters = options.pop().partition("m")[0]  # The -m may end a cluster, as in -um.
    return options if letters == "-" else [*options, letters]


def _run(python_arguments: list[str]) -> int:
    for letter in _option_letters(python_arguments):
        if letter in "EIS":
            print(f"rushlight: -{letter} would stop Python from loading the alias for `torch`", file=sys.stderr)
            return 2
    compat.reach_child_processes()
    if any(name in os.environ for name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")):
        from rushlight.distributed._environment import adopt_cluster_job

        adopt_cluster_job()
    # A fresh interpreter in the same process leaves no trace in tracebacks, `__main__`, signals or the exit status.
    return os.execv(sys.executable, [sys.executable, *python_arguments])


def _run_ranks(count: str, python_options: list[str], arguments: list[str]) -> int:
    if not count.isdecimal() or int(count) < 1 or not arguments:
        print("rushlight: -n takes a positive number and a program, as in `run -n 4 train.py`", file=sys.stderr)
        return 2
    from rushlight.distributed import _launcher

    command = [sys.executable, *python_options, "-m", "rushlight", "run", *arguments]
    return _launcher.exit_status(lambda: _launcher.run(_launcher.Launch(lambda _: command, int(count))))


def _option_letters(python_arguments: list[str]) -> str:
    """The one-letter switches that the interpreter takes for itself."""
    letters = ""
    remaining = iter(python_arguments)
    for argument in remaining:
        if argument in ("-", "--") or not argument.startswith("-"):
            break
        if argument == "--check-hash-based-pycs":
            next(remaining, None)
        if argument.startswith("--"):
            continue
        for end, letter in enumerate(argument[1:], start=2):
            if letter in "cm":
                return letters
            if letter in "WX":
                if end == len(argument):
                    next(remaining, None)
                break
            letters += letter
    return letters
