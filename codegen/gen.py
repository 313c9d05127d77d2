"""Assembles the generated files."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from . import cpp
from .derivatives import emit_derivative
from .dest import compute_meta_function_declaration
from .kernels import emit_kernels
from .long_form import LineLoader, get_grouped_native_functions, parse_native_yaml_struct
from .registry import emit_operator, function_name, typed_function
from .source import FamilySource
from .table import Family

__all__ = [
    "Generator",
    "LineLoader",
    "compute_meta_function_declaration",
    "get_grouped_native_functions",
    "parse_native_yaml_struct",
    "write_changed",
]


def includes(paths: Iterable[str]) -> str:
    return "".join(f'#include "rush/{path}"\n' for path in paths)


def namespace(name: str, lines: Iterable[str]) -> str:
    return f"\nnamespace {name} {{\n\n" + "".join(f"{line}\n" for line in lines) + "\n}\n"


def header(paths: Iterable[str], body: str = "") -> str:
    return f"{cpp.BANNER}#pragma once\n\n{includes(paths)}{body}"


class Generator:
    def __init__(self, families: list[Family]) -> None:
        self.families = families
        self.functions: set[tuple[str, ...]] = set()
        self.node_counts: Counter[str] = Counter()
        self.homes: defaultdict[str, set[str]] = defaultdict(set)
        for family in families:
            for operator in family.operators:
                self.homes[function_name(operator.schema)].add(family.name)

    def emit_records(self, family: Family, source: FamilySource) -> dict[str, str]:
        """Defines the family's operators, and returns the name of each one's record."""
        records: dict[str, str] = {}
        for entry, operators in groupby(family.operators, key=lambda operator: operator.entry):
            with entry.located():
                kernels, derivative = emit_kernels(source, entry), None
                if entry.implementation != "composite":
                    derivative = emit_derivative(source, entry, self.node_counts[entry.schema.name])
                    self.node_counts[entry.schema.name] += 1
                for operator in operators:
                    origin = records[operator.origin.schema.full_name] if operator.origin else None
                    records[operator.schema.full_name] = emit_operator(source, operator, kernels, derivative, origin)
        return records

    def family_files(self, family: Family) -> dict[str, str]:
        name, source = family.name, FamilySource(family.name)
        records = self.emit_records(family, source)
        declarations, definitions = [], []
        for operator in family.operators:
            record = records[operator.schema.full_name]
            identity, declaration, definition = typed_function(operator.schema, record, self.functions)
            # Names such as __and__ are reserved in C++, and two overloads may look the same there.
            if not operator.schema.name.startswith("__") and identity not in self.functions:
                self.functions.add(identity)
                declarations.append(declaration)
                definitions.append(definition)

        # Including only the families that are called keeps a change to one table from rebuilding them all.
        called = {
            home for function in cpp.called_functions(" ".join(source.expressions)) for home in self.homes[function]
        }
        listed = ", ".join(f"&{record}" for record in records.values())
        loops = f"const ElementwiseLoops {name}_loops[{len(source.loops) or 1}]"
        own_headers = [f"api/{other}.h" for other in sorted(called | {name})] + [
            f"impl/{name}.h",
            "ops/table_support.h",
        ]
        gradients = f"ops/gradients/{name}.h"
        table = (
            f"{cpp.BANNER}{includes(own_headers)}"
            + f'#if __has_include("rush/{gradients}")\n{includes([gradients])}#endif\n'
            + namespace("rush::cpu", [f"RUSH_DECLARE_PER_ISA(extern {loops};)"])
            + namespace(
                "rush",
                [
                    namespace("", ["using namespace gradients;", *source.definitions]),
                    f"constexpr const Operator* k_operators[] = {{{listed}}};",
                    f"extern const Span<const Operator*> {name}_operators = k_operators;",
                    *definitions,
                ],
            )
        )
        loop_table = f"extern {loops} = {{\n    " + ",\n    ".join(source.loops or ["{}"]) + "};"
        return {
            f"rush/api/{name}.h": header(["core/tensor.h"], namespace("rush", ["class Generator;", *declarations])),
            f"rush/impl/{name}.h": header(
                ["dispatch/value.h", "ops/tensor_spec.h"],
                "".join(namespace(f"rush::{space}", lines) for space, lines in source.declarations.items()),
            ),
            f"tables/{name}.cpp": table,
            f"loops/{name}.cpp": cpp.BANNER
            + includes(["cpu/simd/elementwise.h", f"ops/formulas/{name}.h"])
            + namespace("rush::cpu::RUSH_ISA", [loop_table]),
        }

    def files(self) -> dict[str, str]:
        names = [family.name for family in self.families]
        listed = ", ".join(f"{name}_operators" for name in names)
        registry = [
            *(f"extern const Span<const Operator*> {name}_operators;" for name in names),
            "Span<Span<const Operator*>> operator_families() {",
            f"  static const Span<const Operator*> families[] = {{{listed}}};",
            "  return families;",
            "}",
        ]
        files = {
            "rush/api.h": header(f"api/{name}.h" for name in names),
            "registry.cpp": cpp.BANNER + includes(["dispatch/operator.h"]) + namespace("rush", registry),
        }
        for family in self.families:
            files |= self.family_files(family)
        return files


def write_changed(folder: Path, files: dict[str, str]) -> None:
    """Leaves a file's time stamp alone if its text is the same, so that the build can skip it."""
    for name, text in files.items():
        path = folder / name
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
