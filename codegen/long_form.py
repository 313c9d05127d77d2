"""Reads entries in the long form, which spells out every overload, and rewrites them in the short one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

import yaml

from .model import (
    DispatchKey,
    FunctionSchema,
    NativeFunction,
    NativeFunctionsGroup,
    UfuncInnerLoop,
    UfuncKey,
    located,
    parse_with,
    require,
    split_commas,
)

OWN_KEYS = {"func", "variants", "tags", "dispatch", "ufunc_inner_loop", "__line__"}
STRUCTURE_KEYS = {"structured", "structured_delegate", "structured_inherits"}
SHARED_KEYS = {"aliases", "check", "derivative", "differentiable", "doc", "numbers", "python_module"}
DTYPE_KINDS = {
    "Bool": ("bool",),
    **dict.fromkeys(("Integral", "Byte", "Char", "Short", "Int", "Long"), ("integer",)),
    **dict.fromkeys(("Floating", "Half", "BFloat16", "Float", "Double"), ("floating",)),
    **dict.fromkeys(("Complex", "ComplexHalf", "ComplexFloat", "ComplexDouble"), ("complex",)),
    "All": ("integer", "floating"),
    "AllAndComplex": ("integer", "floating", "complex"),
    "FloatingAndComplex": ("floating", "complex"),
}
CPU_LOOPS = (UfuncKey.CPUVector, UfuncKey.CPUScalar, UfuncKey.ScalarOnly, UfuncKey.Generic)

_Key = TypeVar("_Key", bound=Enum)


class LineLoader(yaml.SafeLoader):
    """Adds `__line__` to every mapping, so that an error can point at its entry."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {**super().construct_mapping(node, deep), "__line__": node.start_mark.line + 1}


@dataclass(frozen=True)
class BackendIndex:
    dispatch_key: DispatchKey
    kernels: dict[str, str]  # By overload.


@dataclass(frozen=True)
class ParsedYaml:
    native_functions: list[NativeFunction]
    backend_indices: dict[DispatchKey, BackendIndex]


def parse_native_yaml_struct(
    entries: Iterable[Mapping[str, Any]], valid_tags: set[str], path: str = "<stdin>"
) -> ParsedYaml:
    functions = []
    for keys in entries:
        with located(f"{path}:{keys.get('__line__')}: {keys.get('func')}"):
            functions.append(parse_function(keys, valid_tags, f"{path}:{keys.get('__line__')}"))
    structured = {function.func.full_name for function in functions if function.structured}
    for function in functions:
        with located(f"{function.where}: {function.func.full_name}"):
            delegate = function.structured_delegate
            require(delegate is None or delegate in structured, f"{delegate} is missing, or is not structured")
    indices = {
        key: BackendIndex(key, {f.func.full_name: f.dispatch[key] for f in functions if key in f.dispatch})
        for key in DispatchKey
    }
    return ParsedYaml(functions, indices)


def keyed_by(kind: type[_Key], mapping: object) -> dict[_Key, str]:
    """Reads a mapping such as `CPU, CUDA: kernel`."""
    require(isinstance(mapping, dict), f"expected a mapping from {kind.__name__} to a name, not {mapping!r}")
    result = {}
    for names, value in dict(mapping).items():  # type: ignore[call-overload]
        for name in split_commas(names) if names != "__line__" else ():
            require(name in kind.__members__, f"a {kind.__name__} is one of {', '.join(kind.__members__)}, not {name}")
            result[kind[name]] = str(value)
    return result


def parse_loop(text: str) -> UfuncInnerLoop:
    match = parse_with(r"(\w+) \((.+)\)", text, "a ufunc's name and its dtypes")
    dtypes = split_commas(match[2])
    require(set(dtypes) <= set(DTYPE_KINDS), f"a ufunc's dtypes are any of {', '.join(DTYPE_KINDS)}, not {match[2]}")
    return UfuncInnerLoop(match[1], tuple(dict.fromkeys(kind for name in dtypes for kind in DTYPE_KINDS[name])))


def parse_function(keys: Mapping[str, Any], valid_tags: set[str], where: str) -> NativeFunction:
    require("func" in keys, "an entry needs a `func`")
    unknown = set(keys) - OWN_KEYS - STRUCTURE_KEYS - SHARED_KEYS
    require(not unknown, f"an entry of the long form does not take {', '.join(sorted(unknown))}")
    tags = keys.get("tags", [])
    unknown = set([tags] if isinstance(tags, str) else tags) - valid_tags
    require(not unknown, f"illegal tag {', '.join(sorted(unknown))}")

    schema = FunctionSchema.parse(keys["func"])
    structured, delegate = str(keys.get("structured")).lower() == "true", keys.get("structured_delegate")
    dispatch = keyed_by(DispatchKey, keys.get("dispatch", {}))
    loops = {key: parse_loop(text) for key, text in keyed_by(UfuncKey, keys.get("ufunc_inner_loop", {})).items()}
    require(structured or not loops, "ufunc must be structured")
    require(structured or "structured_inherits" not in keys, "structured_inherits needs structured: True")
    require(not structured or schema.out_arguments, "structured: True belongs on the out variant")
    require(not (delegate and (structured or dispatch)), "an entry with a structured_delegate has no kernel of its own")
    for key in (DispatchKey.CPU, DispatchKey.CUDA) if loops else ():
        require(key not in dispatch, f"ufunc should not have explicit dispatch entry for {key.name}")
    require(not structured or loops or DispatchKey.CPU in dispatch, "a structured entry needs a kernel for the CPU")

    variants = tuple(split_commas(keys.get("variants", "function")))
    require(set(variants) <= {"function", "method"}, f"variants are function and method, not {', '.join(variants)}")
    shared = {key: without_lines(value) for key, value in keys.items() if key in SHARED_KEYS}
    return NativeFunction(schema, where, variants, structured, delegate, dispatch, loops, shared)


def without_lines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_lines(item) for key, item in value.items() if key != "__line__"}
    return str(value).lower() if isinstance(value, bool) else str(value)


def get_grouped_native_functions(functions: list[NativeFunction]) -> list[NativeFunction | NativeFunctionsGroup]:
    """Puts each structured entry together with the overloads that delegate to it."""
    grouped: list[NativeFunction | NativeFunctionsGroup] = []
    for function in functions:
        if function.structured:
            with located(f"{function.where}: {function.func.full_name}"):
                grouped.append(group_around(function, functions))
        elif function.structured_delegate is None:
            grouped.append(function)
    return grouped


def group_around(out: NativeFunction, functions: list[NativeFunction]) -> NativeFunctionsGroup:
    members = [function for function in functions if function.structured_delegate == out.func.full_name]
    functional = [member for member in members if not member.func.is_inplace]
    inplace = [member for member in members if member.func.is_inplace]
    require(len(functional) == 1, f"one functional overload must delegate to this entry, but {len(functional)} do")
    require(len(inplace) <= 1, "only one in-place overload may delegate to this entry")
    require(functional[0].func.name == out.func.name, f"{functional[0].func.full_name} has another name")
    for member in members:
        require(member.func.inputs == out.func.inputs, f"{member.func.full_name} has other arguments")
    return NativeFunctionsGroup(functional[0], inplace[0] if inplace else None, out)


def formula_name(ufunc_name: str) -> str:
    """`log_sigmoid` is `formulas::LogSigmoid`."""
    return "".join(word[:1].upper() + word[1:] for word in ufunc_name.split("_"))


def cpu_formula(group: NativeFunctionsGroup) -> str:
    """One formula serves scalars and vectors alike, so all the CPU's loops must agree on it."""
    loops = {key: group.out.ufunc_inner_loop[key] for key in CPU_LOOPS if key in group.out.ufunc_inner_loop}
    require(loops, "ufunc has no loop for the CPU")
    *others, last = loops
    for key in others:
        require(loops[key].name == loops[last].name, f"{key.name} and {last.name} must have same ufunc name")
    kinds = dict.fromkeys(kind for loop in loops.values() for kind in loop.kinds)
    return f"{formula_name(loops[last].name)} on {', '.join(kinds)}"


def shorten(item: NativeFunction | NativeFunctionsGroup) -> dict[str, Any]:
    """The keys of the short entry that means the same."""
    if isinstance(item, NativeFunction):
        keys = {"func": str(item.func), "variants": ", ".join(item.variants), **item.shared_keys}
        kinds = {DispatchKey.CPU: "cpu", DispatchKey.CompositeExplicitAutograd: "primitive"}
        kernels = {kinds.get(key, "composite"): name for key, name in item.dispatch.items() if key != DispatchKey.CUDA}
        return keys | (kernels if item.dispatch else {"composite": item.func.name})

    functional, out = item.functional, item.out.func
    keys = {key: value for function in item.functions() for key, value in function.shared_keys.items()}
    keys["func"] = str(functional.func)
    keys["variants"] = ", ".join([*functional.variants, *(["inplace"] if item.inplace else []), "out"])
    keys["out"] = f"{out.overload}({', '.join(argument.name for argument in out.out_arguments)})"
    if item.inplace:
        keys["inplace"] = item.inplace.func.full_name
    if item.out.ufunc_inner_loop:
        return keys | {"formula": cpu_formula(item)}
    return keys | {"shape": f"{out.name}_shape", "cpu": item.out.dispatch[DispatchKey.CPU]}
