"""Schemas, such as `add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`, and long-form entries."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

MAX_SCHEMA_LENGTH = 10_000
MAX_TYPE_NESTING = 8


class TableError(AssertionError):
    """A mistake in a schema or a table entry."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise TableError(message)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Makes an error say which entry it is about."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{error}\n  in {where}") from None


def parse_with(pattern: str, text: str, what: str) -> re.Match[str]:
    match = re.fullmatch(pattern, text.strip(), re.DOTALL)
    if match is None:
        raise TableError(f"cannot read {text!r:.300} as {what}")
    return match


def split_commas(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r""""[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


@dataclass(frozen=True)
class Annotation:
    """The `a!` of `Tensor(a!)`: which other values a tensor may alias, and whether it is written."""

    alias_set: tuple[str, ...]
    is_write: bool
    alias_set_after: tuple[str, ...] = ()

    @staticmethod
    def parse(text: str) -> Annotation:
        match = parse_with(r"([a-z]\w*(?:\|[a-z]\w*)*)(!?)(?: -> (\*|[a-z](?:\|[a-z])*))?", text, "an alias annotation")
        before, after = tuple(match[1].split("|")), tuple(match[3].split("|") if match[3] else ())
        require(not (match[2] and len(before) > 1), f"alias set larger than 1 is not mutable, got {text} instead.")
        require(
            len(before) == 1 or len(after) <= 1,
            f"before alias set and after alias set cannot be larger than 1 at the same time, got {text} instead.",
        )
        return Annotation(before, bool(match[2]), after)

    def __str__(self) -> str:
        after = f" -> {'|'.join(self.alias_set_after)}" if self.alias_set_after else ""
        return "|".join(self.alias_set) + "!" * self.is_write + after


@dataclass(frozen=True)
class Type:
    @staticmethod
    def parse(text: str) -> Type:
        require(text.count("?") + text.count("[") <= MAX_TYPE_NESTING, f"types nest at most {MAX_TYPE_NESTING} deep")
        if text.endswith("?"):
            return OptionalType(Type.parse(text[:-1]))
        if match := re.fullmatch(r"(.+)\[(\d{0,3})\]", text):
            return ListType(Type.parse(match[1]), int(match[2]) if match[2] else None)
        if text.startswith(CustomClassType.PREFIX):
            return CustomClassType(text.removeprefix(CustomClassType.PREFIX))
        require(text in BaseType.NAMES, f"unrecognized type {text}")
        return BaseType(text)

    @property
    def base_name(self) -> str:
        """`Tensor` for `Tensor?[]`."""
        return str(self).partition("[")[0].rstrip("?")

    def is_tensor_like(self) -> bool:
        return self.base_name == "Tensor"

    def is_list_like(self) -> bool:
        return "[" in str(self)

    def is_nullable(self) -> bool:
        return isinstance(self, OptionalType)


@dataclass(frozen=True)
class BaseType(Type):
    NAMES = frozenset(
        "Tensor Scalar int SymInt DeviceIndex float bool SymBool str "
        "ScalarType Device Layout MemoryFormat Generator Storage".split()
    )
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class OptionalType(Type):
    elem: Type

    def __str__(self) -> str:
        return f"{self.elem}?"


@dataclass(frozen=True)
class ListType(Type):
    elem: Type
    size: int | None

    def __str__(self) -> str:
        return f"{self.elem}[{self.size or ''}]"


@dataclass(frozen=True)
class CustomClassType(Type):
    PREFIX = "__torch__.torch.classes."
    class_name: str

    def __str__(self) -> str:
        return self.PREFIX + self.class_name


@dataclass(frozen=True)
class Argument:
    """An argument, or a return: that may have no name."""

    name: str
    type: Type
    annotation: Annotation | None = None
    default: str | None = None
    keyword_only: bool = False

    @staticmethod
    def parse(text: str, keyword_only: bool = False) -> Argument:
        match = parse_with(r"([\w.]+)(?:\(([^)]*)\))?([?\[\]\d]*)(?: +(\w+)(?:=(.+))?)?", text, "an argument")
        annotation = Annotation.parse(match[2]) if match[2] else None
        return Argument(match[4] or "", Type.parse(match[1] + match[3]), annotation, match[5], keyword_only)

    @property
    def is_write(self) -> bool:
        return self.annotation is not None and self.annotation.is_write

    def __str__(self) -> str:
        base = self.type.base_name
        annotated = str(self.type).replace(base, f"{base}({self.annotation})" if self.annotation else base, 1)
        return f"{annotated} {self.name}".rstrip() + ("" if self.default is None else f"={self.default}")


@dataclass(frozen=True)
class FunctionSchema:
    name: str
    overload: str
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]

    @staticmethod
    def parse(text: str) -> FunctionSchema:
        require(len(text) <= MAX_SCHEMA_LENGTH, f"a schema has at most {MAX_SCHEMA_LENGTH} characters")
        match = parse_with(r"(\w+)(?:\.(\w+))?\((.*)\) -> (\(.*\)|[^()]+(?:\([^()]*\)[^()]*)?)", text, "a schema")
        parts = split_commas(match[3])
        star = parts.index("*") if "*" in parts else len(parts)
        arguments = tuple(Argument.parse(part, i > star) for i, part in enumerate(parts) if i != star)
        names = [argument.name for argument in arguments]
        require(all(names) and len(set(names)) == len(names), "every argument needs a name of its own")
        returns = split_commas(match[4][1:-1]) if match[4].startswith("(") else [match[4]]
        return FunctionSchema(match[1], match[2] or "", arguments, tuple(map(Argument.parse, returns)))

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def returns_written(self) -> bool:
        return any(value.is_write for value in self.returns)

    @property
    def is_inplace(self) -> bool:
        return bool(self.arguments) and self.arguments[0].is_write

    @property
    def out_arguments(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.is_write and argument.keyword_only)

    @property
    def inputs(self) -> tuple[Argument, ...]:
        """The arguments that an overload has in common with its in-place and out variants."""
        return tuple(replace(each, annotation=None) for each in self.arguments if each not in self.out_arguments)

    @property
    def returns_named_tuple(self) -> bool:
        return len(self.returns) > 1 and all(value.name for value in self.returns)

    @property
    def returns_alias(self) -> bool:
        return any(value.annotation is not None and not value.is_write for value in self.returns)

    def position(self, name: str) -> int:
        names = [argument.name for argument in self.arguments]
        require(name in names, f"there is no argument named {name!r}")
        return names.index(name)

    def __str__(self) -> str:
        parts = [str(argument) for argument in self.arguments]
        positional = sum(not argument.keyword_only for argument in self.arguments)
        if positional < len(parts):
            parts.insert(positional, "*")
        returns = ", ".join(map(str, self.returns))
        return f"{self.full_name}({', '.join(parts)}) -> {returns if len(self.returns) == 1 else f'({returns})'}"


class DispatchKey(Enum):
    """What an entry of the long form may give a kernel for."""

    CPU = auto()
    CUDA = auto()
    CompositeExplicitAutograd = auto()
    CompositeImplicitAutograd = auto()


class UfuncKey(Enum):
    """The loops that an element-wise entry of the long form may name a formula for."""

    Generic = auto()
    ScalarOnly = auto()
    CPUScalar = auto()
    CPUVector = auto()
    CUDAFunctor = auto()
    CUDAFunctorOnSelf = auto()  # `other` is a number.
    CUDAFunctorOnOther = auto()  # `self` is a number.


@dataclass(frozen=True)
class UfuncInnerLoop:
    name: str
    kinds: tuple[str, ...]  # Of dtype: bool, integer, floating, complex.


@dataclass(frozen=True)
class NativeFunction:
    """An entry of the long form: one overload, with nothing derived."""

    func: FunctionSchema
    where: str
    variants: tuple[str, ...]
    structured: bool
    structured_delegate: str | None
    dispatch: dict[DispatchKey, str]
    ufunc_inner_loop: dict[UfuncKey, UfuncInnerLoop]
    shared_keys: dict[str, Any]  # Those that mean the same in both forms, such as `derivative`.


@dataclass(frozen=True)
class NativeFunctionsGroup:
    """A structured out variant, and the overloads that delegate to it."""

    functional: NativeFunction
    inplace: NativeFunction | None
    out: NativeFunction

    def functions(self) -> list[NativeFunction]:
        return [function for function in (self.functional, self.inplace, self.out) if function is not None]
