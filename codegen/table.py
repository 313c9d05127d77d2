"""Reads the operator table, checks it, and derives each entry's variants and aliases."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from .long_form import get_grouped_native_functions, parse_native_yaml_struct, shorten
from .model import (
    Annotation,
    Argument,
    FunctionSchema,
    NativeFunctionsGroup,
    located,
    parse_with,
    require,
    split_commas,
)

IMPLEMENTATIONS = ("formula", "composite", "primitive", "python", "cpu")
COMMON_KEYS = {"func", "doc", "variants", "python_module", "aliases", "inplace", "out", "numbers", "check"}
OPAQUE_KEYS = {"derivative", "differentiable", "node", "accepts", "writes"}
KEYS = {
    "formula": OPAQUE_KEYS | {"choose"},
    "composite": {"widen", "dtypes", "whole"},
    "primitive": OPAQUE_KEYS | {"widen", "dtypes"},
    "python": OPAQUE_KEYS | {"dtypes", "widen"},
    "cpu": OPAQUE_KEYS | {"widen", "dtypes", "shape", "contiguous", "updates", "defers", "cuda"},
}
MODULES = ("torch", "nn", "linalg", "special", "fft")
MAX_ARGUMENTS = 24


@dataclass
class Entry:
    schema: FunctionSchema
    keys: dict[str, Any]
    where: str

    @property
    def implementation(self) -> str:
        return next(key for key in IMPLEMENTATIONS if key in self.keys)

    @property
    def is_view(self) -> bool:
        return self.schema.returns_alias and self.implementation == "primitive"

    @property
    def fills(self) -> bool:
        """Its kernel writes to outputs that the driver provides."""
        return "shape" in self.keys or self.flag("updates")

    def flag(self, key: str) -> bool:
        return self.words(key, allowed=("true", "false")) == ["true"]

    def words(self, key: str, default: str = "", allowed: tuple[str, ...] | None = None) -> list[str]:
        words = split_commas(self.keys.get(key, default))
        for word in words:
            require(allowed is None or word in allowed, f"`{key}` takes {', '.join(allowed or ())}, not {word!r}")
        return words

    def located(self) -> AbstractContextManager[None]:
        return located(f"{self.where}: {self.schema.full_name}")


@dataclass
class Operator:
    """One overload: an entry itself, one of its variants, or an alias of either."""

    schema: FunctionSchema
    entry: Entry
    exposure: frozenset[str]  # Modules, and "method".
    origin: Operator | None = None
    is_alias: bool = False


@dataclass
class Family:
    name: str
    entries: list[Entry] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)


def inplace_name(name: str) -> str:
    return f"__i{name[2:]}" if name.startswith("__") else f"{name}_"


def inplace_schema(entry: Entry) -> FunctionSchema:
    schema = entry.schema
    require(len(schema.returns) == 1 and str(schema.arguments[0].type) == "Tensor", "this cannot be done in place")
    name, _, overload = entry.keys.get("inplace", f"{inplace_name(schema.name)}.{schema.overload}").partition(".")
    target = replace(schema.arguments[0], annotation=Annotation(("a",), True))
    return FunctionSchema(name, overload, (target, *schema.arguments[1:]), (replace(target, name=""),))


def out_schema(entry: Entry) -> FunctionSchema:
    schema = entry.schema
    require(all(str(value.type) == "Tensor" for value in schema.returns), "an out variant needs Tensor results")
    default = "out" if schema.overload in ("", "Tensor") else f"{schema.overload}_out"
    match = parse_with(r"(\w+)(?:\((.*)\))?", entry.keys.get("out", default), "an out overload")
    names = [value.name or f"out{i}" for i, value in enumerate(schema.returns)] if len(schema.returns) > 1 else ["out"]
    names = split_commas(match[2]) if match[2] else names
    require(len(names) == len(schema.returns), "`out` must name one argument for each result")
    returns = tuple(
        replace(value, annotation=Annotation((chr(ord("a") + i),), True)) for i, value in enumerate(schema.returns)
    )
    inputs = [argument if argument.is_write else replace(argument, annotation=None) for argument in schema.arguments]
    taken = {argument.name for argument in inputs}
    outputs = [
        Argument(f"out_{name}" if name in taken else name, value.type, value.annotation, keyword_only=True)
        for name, value in zip(names, returns, strict=True)
    ]
    return FunctionSchema(schema.name, match[1], (*inputs, *outputs), returns)


def module_of(name: str) -> str | None:
    prefix = name.partition("_")[0]
    return prefix if prefix in ("linalg", "special", "fft") else None


def derive_operators(entry: Entry) -> list[Operator]:
    variants = entry.words("variants", "function", ("function", "method", "inplace", "out", "none"))
    modules = entry.words("python_module", module_of(entry.schema.name) or "torch", MODULES)
    is_function = "function" in variants or "python_module" in entry.keys
    functions = frozenset(modules if is_function else ())
    exposure = functions | ({"method"} & set(variants))

    itself = Operator(entry.schema, entry, exposure)
    operators = [itself]
    if "inplace" in variants:
        operators.append(Operator(inplace_schema(entry), entry, exposure, itself))
    if "out" in variants:
        operators.append(Operator(out_schema(entry), entry, functions, itself))

    aliases = []
    for name in entry.words("aliases"):
        module = module_of(name)
        for operator in operators:
            is_inplace = operator is not itself and operator.schema.is_inplace
            if module and is_inplace:
                continue
            places = frozenset("torch" if module_of(f"{place}_") else place for place in operator.exposure)
            schema = replace(operator.schema, name=inplace_name(name) if is_inplace else name)
            aliases.append(Operator(schema, entry, frozenset([module]) if module else places, operator, is_alias=True))
    return operators + aliases


def check_entry(entry: Entry) -> None:
    present = [key for key in IMPLEMENTATIONS if key in entry.keys]
    require(len(present) == 1, f"an entry needs exactly one of {', '.join(IMPLEMENTATIONS)}")
    unknown = set(entry.keys) - COMMON_KEYS - KEYS[present[0]] - set(present)
    require(not unknown, f"a `{present[0]}` entry does not take {', '.join(sorted(unknown))}")
    count = len(entry.schema.arguments) + len(entry.schema.returns)
    require(count <= MAX_ARGUMENTS, f"an operator has at most {MAX_ARGUMENTS} arguments and results")


def plain(node: yaml.Node) -> Any:
    """The node's content with every scalar left as text, since most are C++."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [plain(item) for item in node.value]
    return node.value.strip()


def read_entries(path: Path) -> Iterator[Entry]:
    """The short entries, and then the long ones: those that name none of the implementations."""
    with path.open(encoding="utf-8") as file:
        root = yaml.compose(file, Loader=yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader)
    long_entries = []
    for node in root.value if root else ():
        keys, line = plain(node), node.start_mark.line + 1
        with located(f"{path.name}:{line}"):
            require(isinstance(keys, dict) and "func" in keys, "an entry needs a `func`")
            schema = FunctionSchema.parse(keys["func"])
        if keys.keys() & set(IMPLEMENTATIONS):
            yield Entry(schema, keys, f"{path.name}:{line}")
        else:
            long_entries.append({**keys, "__line__": line})
    functions = parse_native_yaml_struct(long_entries, set(), path.name).native_functions
    for item in get_grouped_native_functions(functions):
        function = item.functional if isinstance(item, NativeFunctionsGroup) else item
        with located(f"{function.where}: {function.func.full_name}"):
            keys = shorten(item)
        yield Entry(function.func, keys, function.where)


def read_family(path: Path) -> Family:
    family = Family(path.stem)
    for entry in read_entries(path):
        with entry.located():
            check_entry(entry)
            family.operators += derive_operators(entry)
        family.entries.append(entry)
    return family


def read_table(folder: Path) -> list[Family]:
    families = [read_family(path) for path in sorted(folder.glob("*.yaml"))]
    first_seen: dict[str, str] = {}
    for operator in (operator for family in families for operator in family.operators):
        name = operator.schema.full_name
        with operator.entry.located():
            require(name not in first_seen, f"{name} is already defined in {first_seen.get(name)}")
        first_seen[name] = operator.entry.where
    return families
