"""Writes the type stubs of the operators. They go beside the hand-written `rushlight/_C/__init__.pyi`."""

from __future__ import annotations

import argparse
import ast
import keyword
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import cpp
from .gen import write_changed
from .model import Argument, FunctionSchema
from .table import Operator, read_table

MODULES = {"torch": "_VariableFunctions", "nn": "_nn", "linalg": "_linalg", "special": "_special", "fft": "_fft"}
# Operators hide builtins and each other's types, so every annotation uses a private name.
PREAMBLE = """\
# Generated from the operator table. Do not edit.
# mypy: ignore-errors
from builtins import bool as _bool, complex as _complex, float as _float, int as _int, str as _str
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from rushlight._C import Generator, Tensor, _DeviceLike, _Number
from rushlight._C import dtype as _dtype, layout as _layout, memory_format as _memory_format
"""
TYPES = {
    "Tensor": "Tensor",
    "Scalar": "_Number | Tensor",
    "Int": "_int",
    "Float": "_float",
    "Bool": "_bool",
    "String": "_str",
    "DType": "_dtype",
    "Device": "_DeviceLike",
    "Layout": "_layout",
    "MemoryFormat": "_memory_format",
    "Generator": "Generator",
    "Storage": "Any",
}

CASTS = "bfloat16 bool byte cdouble cfloat chalf char double float half int long short"
ARITHMETIC = "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor"
CONSTANTS = {
    "_dtype": """bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex32
        complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
        float4_e2m1fn_x2""",
    "_layout": "strided sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc jagged",
    "_memory_format": "contiguous_format preserve_format channels_last channels_last_3d",
}


def element_type(argument: Argument) -> str:
    return TYPES[cpp.TYPES[argument.type.base_name][1]]


def annotation(argument: Argument, takes_numbers: bool) -> str:
    text = element_type(argument)
    if argument.type.is_list_like():
        items = f"Sequence[{text}{' | None' * ('?[' in str(argument.type))}]"
        text = f"{text} | {items}" if cpp.list_size(argument) else items
    elif takes_numbers and text == "Tensor" and not argument.is_write:
        text += " | _Number"
    return text + " | None" * argument.type.is_nullable()


def default(argument: Argument) -> str:
    if argument.default is None:
        return ""
    return (
        " = ..."
        if argument.default.isidentifier() and not keyword.iskeyword(argument.default)
        else f" = {argument.default}"
    )


def result_type(schema: FunctionSchema) -> str:
    if schema.returns_named_tuple:
        return f"_Result_{schema.name}"
    types = [
        "tuple[Tensor, ...]" if value.type.is_list_like() else element_type(value).replace("_Number | Tensor", "Any")
        for value in schema.returns
    ]
    return f"tuple[{', '.join(types)}]" if len(types) > 1 else types[0] if types else "None"


def signatures(operator: Operator, is_method: bool, takes_out: bool) -> list[str]:
    schema, takes_numbers = operator.schema, operator.entry.flag("numbers")
    arguments = [a for a in schema.arguments if a not in schema.out_arguments and not (is_method and a.name == "self")]
    positional: list[str] = []
    keywords: list[str] = []
    for argument in arguments:
        name = "input" if argument.name == "self" else argument.name + "_" * keyword.iskeyword(argument.name)
        follows_default = not argument.keyword_only and any(" = " in earlier for earlier in positional)
        parameter = f"{name}: {annotation(argument, takes_numbers)}{default(argument) or ' = ...' * follows_default}"
        (keywords if argument.keyword_only else positional).append(parameter)
    if cpp.options_position(schema) is not None:
        keywords.append("requires_grad: _bool = False")
    if takes_out:
        keywords.append(f"out: {'Tensor' if len(schema.returns) == 1 else 'Sequence[Tensor]'} | None = None")

    forms = [[*positional, *["*"] * bool(keywords), *keywords]]
    if len(positional) == 1 and cpp.argument_type(arguments[0]) == "IntList":
        forms.append([f"*{arguments[0].name}: _int", *keywords])
    return [f"({', '.join(['self'] * is_method + form)}) -> {result_type(schema)}:" for form in forms]


def docstring(operator: Operator, summaries: dict[str, str]) -> str | None:
    original = operator.origin.schema.name if operator.is_alias and operator.origin else operator.schema.name
    summary = summaries.get(operator.entry.schema.name)
    is_derived = original != operator.entry.schema.name and operator.schema.is_inplace
    return f"`{operator.entry.schema.name}` in place. {summary}" if summary and is_derived else summary


def definitions(operators: list[Operator], summaries: dict[str, str], is_method: bool) -> list[str]:
    """An out variant is shown as an argument of the overload that it belongs to."""
    with_out = {(o.schema.name, o.schema.inputs) for o in operators if o.schema.out_arguments}
    by_name: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for operator in operators:
        forms = signatures(operator, is_method, (operator.schema.name, operator.schema.inputs) in with_out)
        by_name[operator.schema.name] |= dict.fromkeys(forms, docstring(operator, summaries))
    lines = []
    for name, overloads in sorted(by_name.items()):
        for signature, summary in overloads.items():
            lines += ["@overload"] * (len(overloads) > 1)
            lines += [f"def {name}{signature}", f'    """{summary}"""'] if summary else [f"def {name}{signature} ..."]
    return lines


def cast(name: str) -> list[str]:
    dtype = {"byte": "uint8", "char": "int8"}.get(name, name)
    summary = f"The tensor as `torch.{dtype}`, copied only if need be."
    return [f"def {name}(self, memory_format: _memory_format = ...) -> Tensor:", f'    """{summary}"""']


def regular_methods() -> list[str]:
    """Methods that the bindings define by hand, and that differ only in name."""
    binary = ["ge", "gt", "le", "lt", *(side + name for name in ARITHMETIC.split() for side in ("", "r", "i"))]
    return [
        *(line for name in CASTS.split() for line in cast(name)),
        *(f"def __{name}__(self) -> Tensor: ..." for name in ("abs", "invert", "neg", "pos")),
        *(f"def __{name}__(self, other: Tensor | _Number, /) -> Tensor: ..." for name in binary if name != "imatmul"),
    ]


def result_classes(operators: list[Operator]) -> list[str]:
    schemas = {operator.schema.name: operator.schema for operator in operators if operator.schema.returns_named_tuple}
    return [
        f"class _Result_{name}(NamedTuple):" + "".join(f"\n    {value.name}: Tensor" for value in schema.returns)
        for name, schema in schemas.items()
    ]


def text(lines: Iterable[str]) -> str:
    return PREAMBLE + "".join(f"{line}\n" for line in lines)


def constants_of(module: Path, wanted: set[str]) -> dict[str, Any]:
    """Runs just the assignments that lead to these names. The module cannot be imported before it is built."""
    statements: list[ast.stmt] = []
    for node in reversed(ast.parse(module.read_text(encoding="utf-8")).body):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in wanted:
            statements.insert(0, node)
            wanted = wanted | {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    values: dict[str, Any] = {}
    exec(compile(ast.Module(statements, []), module, "exec"), values)
    return values


def package_exports(package: Path, operators: list[Operator]) -> list[str]:
    """The names that `rushlight/__init__.py` adds to itself as it runs."""
    tables = constants_of(package / "__init__.py", {"_DTYPE_ALIASES", "_LAZY_NAMES", "_SUBMODULES"})
    homes = {
        operator.schema.name: "_C._VariableFunctions" for operator in operators if operator.schema.name[:2] != "__"
    }
    homes |= {name: module for module, names in tables["_LAZY_NAMES"].items() for name in names if "*" not in name}
    imports = [f"from rushlight.{module} import {name} as {name}" for name, module in homes.items()]
    submodules = [f"from rushlight import {name} as {name}" for name in tables["_SUBMODULES"] if name not in homes]
    constants = {name: kind for kind, names in CONSTANTS.items() for name in names.split()}
    constants |= dict.fromkeys(tables["_DTYPE_ALIASES"], "_dtype")
    declared = [f"{name}: {kind}" for name, kind in constants.items()]
    return [*imports, *submodules, *declared, f"__all__ = {[*homes, *tables['_SUBMODULES'], *constants]}"]


def stub_files(table: Path, package: Path) -> dict[str, str]:
    operators = [operator for family in read_table(table) for operator in family.operators]
    exposed = {place: [o for o in operators if place in o.exposure] for place in (*MODULES, "method")}
    summaries = {o.entry.schema.name: o.entry.keys["doc"] for o in operators if "doc" in o.entry.keys}
    files = {
        f"{module}.pyi": text(
            [*result_classes(exposed[place]), *definitions(exposed[place], summaries, is_method=False)]
        )
        for place, module in MODULES.items()
    }
    files["_nn.pyi"] += "def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]: ...\n"
    for place in ("linalg", "special", "fft"):
        names = sorted({operator.schema.name for operator in exposed[place]})
        short = [f"{name.removeprefix(f'{place}_')} = _functions.{name}" for name in names]
        files[f"_{place}_exports.pyi"] = text([f"from rushlight._C import {MODULES[place]} as _functions", *short])
    methods = [operator for operator in exposed["method"] if not operator.schema.name.startswith("__")]
    body = (f"    {line}" for line in (*definitions(methods, summaries, is_method=True), *regular_methods()))
    files["_methods.pyi"] = text([*result_classes(methods), "class OperatorMethods:", *body])
    files["_exports.pyi"] = text(package_exports(package, exposed["torch"]))
    return files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m codegen.stubs", description=__doc__)
    parser.add_argument("table", type=Path, help="the folder of YAML files")
    parser.add_argument("package", type=Path, help="the folder of the package's Python source")
    parser.add_argument("output", type=Path, help="the folder to write to")
    options = parser.parse_args()
    write_changed(options.output, stub_files(options.table, options.package))


if __name__ == "__main__":
    main()
