"""Finds the source of a function, and reports what the compiler cannot take."""

from __future__ import annotations

import ast
import linecache
import os
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

__all__ = ["FrontendError", "NotSupportedError", "UnsupportedNodeError"]

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
Definition = ast.FunctionDef | ast.Lambda


class FrontendError(RuntimeError):
    """Code that cannot be compiled. The message quotes the line, and the calls that led to it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.places: list[str] = []  # The innermost comes first.
        self.modules: list[Any] = []  # Those whose methods were being compiled, in the same order.

    def __str__(self) -> str:
        return "\n".join([self.args[0] + ":" * bool(self.places), "\nwhich is called from:\n".join(self.places)])


class NotSupportedError(FrontendError):
    """Valid Python that has no meaning in a graph."""


class UnsupportedNodeError(NotSupportedError):
    """A kind of statement or expression that has none."""


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    lines: tuple[str, ...]
    definitions: dict[int, list[Definition]]  # By the first line, which is a decorator's if there is one.

    @property
    def is_ours(self) -> bool:
        return self.name.startswith(PACKAGE_FOLDER)

    def quote(self, node: Any) -> str:
        """The node's first line, underlined."""
        line = self.lines[node.lineno - 1].rstrip().encode()  # Columns count bytes.
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else len(line)
        marks = " " * len(line[:start].decode()) + "~" * len(line[start:end].decode())
        return f'  File "{self.name}", line {node.lineno}\n{line.decode()}\n{marks} <--- HERE'


@lru_cache(maxsize=64)
def _parse(name: str, lines: tuple[str, ...]) -> SourceFile:
    definitions: dict[int, list[Definition]] = {}
    for node in ast.walk(ast.parse("".join(lines), name)):
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            first = [*getattr(node, "decorator_list", ()), node][0]
            definitions.setdefault(first.lineno, []).append(node)
    return SourceFile(name, lines, definitions)


def _is_source_of(code: CodeType, node: Definition) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    names = tuple(argument.arg for argument in (*node.args.posonlyargs, *node.args.args))
    return code.co_name == "<lambda>" and names == code.co_varnames[: code.co_argcount]


def find_definition(function: Any) -> tuple[SourceFile, Definition]:
    code = function.__code__
    file = _parse(code.co_filename, tuple(linecache.getlines(code.co_filename, function.__globals__)))
    found = [node for node in file.definitions.get(code.co_firstlineno, ()) if _is_source_of(code, node)]
    if len(found) != 1:
        problem = "shares its line with a similar lambda" if found else "has no source that can be read"
        raise NotSupportedError(
            f"'{function.__qualname__}' {problem} ({code.co_filename}, line {code.co_firstlineno}). "
            "Define it in a file with def, or use jit.trace"
        )
    return file, found[0]
