"""Docstrings and signatures for the extension's callables, read from its type stubs when they are asked for."""

from __future__ import annotations

import os
import sys

from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from inspect import Parameter, Signature
    from typing import Any

_METHOD_STUBS = ("_methods", "__init__")
_FUNCTION_STUBS = ("_VariableFunctions", "_nn", "_linalg", "_special", "_fft", "__init__")


def docstring(function: Any) -> str | None:
    """A Python function's own, or else the summary of the operator of its name. A built-in's forms are listed too."""
    function = _target(function)
    is_python = hasattr(function, "__code__")
    if is_python and function.__doc__:
        return str(function.__doc__)
    import ast

    forms = _declarations(function)
    summary = next(filter(None, map(ast.get_docstring, forms)), None)
    if is_python:
        return summary
    usage = "\n".join(f"{form.name}({_shown(form.args)}) -> {_shown(form.returns)}" for form in forms)
    return "\n\n".join(filter(None, [summary, usage])) or None


def signature(function: Any) -> Signature:
    """For several overloads, it has the parameters that they all start with, and then takes anything."""
    from inspect import Parameter, Signature, signature

    function = _target(function)
    if hasattr(function, "__code__"):
        return signature(function)
    declarations = _declarations(function)
    forms = [_parameters(form.args) for form in declarations]
    results = {_shown(form.returns) for form in declarations}
    parameters = forms[0] if len(forms) == 1 else _merged(forms)
    if parameters is None:
        shared = _shared_start(forms)
        parameters = [*shared, Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
    return Signature(parameters, return_annotation=results.pop() if len(results) == 1 else Signature.empty)


def _target(function: Any) -> Any:
    """What a method that imports its implementation on first use stands for."""
    if home := getattr(function, "_implementation", None):
        __import__(home[0])
        return getattr(sys.modules[home[0]], home[1])
    return function


def _declarations(function: Any) -> list[ast.FunctionDef]:
    import ast
    import re

    is_method = "." in function.__qualname__
    # Parsing a whole file would take a tenth of a second, and functools.wraps asks for docstrings too.
    start = f"\n{'    ' * is_method}def {function.__name__}("
    declaration = re.compile(r'def .*?(?:: \.\.\.|""")$', re.DOTALL | re.MULTILINE)
    for stub in _METHOD_STUBS if is_method else _FUNCTION_STUBS:
        with open(os.path.join(os.path.dirname(_C.__file__), "_C", f"{stub}.pyi"), encoding="utf-8") as file:
            pieces = file.read().split(start)[1:]
        if matches := [declaration.match(start.lstrip() + piece) for piece in pieces]:
            nodes = [ast.parse(match[0]).body[0] for match in matches if match]
            return [node for node in nodes if isinstance(node, ast.FunctionDef)]
    return []


def _shown(node: Any) -> str:
    """Without the private names that the stubs give to types."""
    import ast
    import re

    text = re.sub(r"\b_Result_", "return_types.", ast.unparse(node))
    return re.sub(r"\b_(bool|int|float|str|dtype|layout|memory_format|Number|DeviceLike)\b", r"\1", text)


def _parameters(declared: ast.arguments) -> list[Parameter]:
    import ast
    from inspect import Parameter

    positional = [*declared.posonlyargs, *declared.args]
    defaults = dict(zip(positional[::-1], declared.defaults[::-1], strict=False))
    named = dict(zip(declared.kwonlyargs, declared.kw_defaults, strict=True))
    groups: dict[Any, list[Any]] = {
        Parameter.POSITIONAL_ONLY: declared.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: declared.args,
        Parameter.VAR_POSITIONAL: [declared.vararg],
        Parameter.KEYWORD_ONLY: declared.kwonlyargs,
        Parameter.VAR_KEYWORD: [declared.kwarg],
    }
    return [
        Parameter(
            argument.arg,
            kind,
            default=ast.literal_eval(value)
            if (value := defaults.get(argument, named.get(argument)))
            else Parameter.empty,
            annotation=_shown(argument.annotation) if argument.annotation else Parameter.empty,
        )
        for kind, arguments in groups.items()
        for argument in filter(None, arguments)
    ]


def _by_position(form: list[Parameter]) -> list[tuple[str, Any]]:
    return [(parameter.name, parameter.kind) for parameter in form if parameter.kind is not parameter.KEYWORD_ONLY]


def _combined(name: str, forms: list[list[Parameter]]) -> Parameter:
    """The parameter of this name, which is optional if any form can do without it."""
    found = [parameter for form in forms for parameter in form if parameter.name == name]
    first = min(found, key=lambda parameter: parameter.kind)
    defaults = [parameter.default for parameter in found if parameter.default is not first.empty]
    kinds = dict.fromkeys(
        kind for each in found if each.annotation is not each.empty for kind in each.annotation.split(" | ")
    )
    default = defaults[0] if defaults else ... if len(found) < len(forms) else first.empty
    return first.replace(default=default, annotation=" | ".join(kinds) or first.empty)


def _merged(forms: list[list[Parameter]]) -> list[Parameter] | None:
    """One list for all the forms, if they never give a position different names."""
    longest = max(map(_by_position, forms), key=len, default=None)
    if longest is None or any(_by_position(form) != longest[: len(_by_position(form))] for form in forms):
        return None
    names = dict.fromkeys([*(name for name, _ in longest), *(parameter.name for form in forms for parameter in form)])
    return [_combined(name, forms) for name in names]


def _shared_start(forms: list[list[Parameter]]) -> list[Parameter]:
    shared = []
    for column in zip(*map(_by_position, forms), strict=False):
        if len(set(column)) > 1:
            break
        shared.append(_combined(column[0][0], forms))
    return shared
