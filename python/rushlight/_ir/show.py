"""`rushlight show`: what a saved model holds."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import rushlight as torch
from rushlight import _ir
from rushlight._ir.picture import printable, to_dot, to_svg

_PAINTERS = {".svg": to_svg, ".dot": to_dot, ".gv": to_dot}


def _tensors(name: str, value: Any, seen: set[Any]) -> Iterator[tuple[str, torch.Tensor]]:
    """Those that `value` holds, with the paths to them."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, (list, tuple, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(f"{name}[{key!r}]", item, seen)
    elif isinstance(value, _ir.Object) and value not in seen:
        seen.add(value)
        members = {slot: value.get(slot) for slot, _, _ in value.slots()} | value.methods()
        for member, held in members.items():
            yield from _tensors(f"{name}.{member}" if name else member, held, seen)
    elif isinstance(value, _ir.Function) and value not in seen:
        seen.add(value)
        for node in value.graph.findAllNodes("prim::Constant"):
            yield from _tensors(f"{name or value.name}: %{node.output().debugName()}", node.output().toIValue(), seen)


def _size_text(nbytes: float) -> str:
    for unit in ("B", "kB", "MB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:.2f} GB"


def _size_table(model: _ir.Object | _ir.Function) -> list[str]:
    owners: dict[int, str] = {}
    rows, elements, total = [], 0, 0
    for name, tensor in _tensors("", model, set()):
        storage = tensor.untyped_storage()
        if storage._cdata in owners:
            size = f"shares {owners[storage._cdata]}"
        else:
            owners[storage._cdata] = printable(name)
            size = _size_text(storage.nbytes())
            elements += storage.nbytes() // tensor.itemsize
            total += storage.nbytes()
        rows.append((printable(name), str(tensor.dtype).rpartition(".")[2], str(list(tensor.shape)), size))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [f"{len(rows)} tensors: {elements:,} elements in {_size_text(total)}", *lines]


def _inlined_graph(model: _ir.Object | _ir.Function, method: str) -> _ir.Graph:
    function = model if isinstance(model, _ir.Function) else model.methods().get(method)
    if function is None:
        raise ValueError(f"the model has no method {method!r}; name one with --method")
    graph = function.graph.copy()
    _ir.inline_calls(graph, model if isinstance(model, _ir.Object) else None)
    return graph


def _show(options: argparse.Namespace) -> None:
    if options.picture and options.picture.suffix.lower() not in _PAINTERS:
        raise ValueError(f"a picture's name must end with {' or '.join(_PAINTERS)}")
    model, extra_files = _ir.load(options.model, "cpu", mmap=True)
    if isinstance(model, _ir.Object):
        print(printable(f"module {model.type.annotation_str}, with methods: {', '.join(model.methods())}"))
    else:
        print(printable(f"function {model.name}"))
    for name, contents in extra_files.items():
        print(printable(f"extra file {name}: {_size_text(len(contents))}"))
    print(*_size_table(model), "", sep="\n")
    graph = _inlined_graph(model, options.method)
    if options.picture:
        picture = _PAINTERS[options.picture.suffix.lower()](graph)
        if options.picture.exists() and options.picture.samefile(options.model):
            raise ValueError("the picture would overwrite the model")
        options.picture.write_text(picture, encoding="utf-8")
    print(graph, end="", flush=True)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("rushlight show", description="Prints a saved model's tensors and graph.")
    parser.add_argument("model", metavar="MODEL", help="a file written by torch.jit.save")
    parser.add_argument("--method", default="forward", metavar="NAME", help="the graph to show, instead of forward")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="also draw the graph, as .svg or .dot")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _show(parser.parse_args(arguments))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, RuntimeError, ValueError) as error:
        print(f"rushlight: {error}", file=sys.stderr)
        return 1
    return 0
